"""The package's error type."""

from gqa_data import GqaError


class ParserError(GqaError):
    """Settings, training data or a stored model cannot be used."""
