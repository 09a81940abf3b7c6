"""The package's one error type."""

from gqa_data import GqaError


class ToyError(GqaError):
    """A world or photo cannot be written as asked. The message says what to do."""
