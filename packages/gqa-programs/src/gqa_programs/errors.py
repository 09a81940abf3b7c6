"""The package's error type."""

from gqa_data import GqaError


class ProgramError(GqaError):
    """A program, or a request to run or generate programs, cannot be used."""
