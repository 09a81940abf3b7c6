"""The package's error type."""

from gqa_data import GqaError


class DetectError(GqaError):
    """A detector cannot be trained, loaded or run; the message names the cause in one line."""
