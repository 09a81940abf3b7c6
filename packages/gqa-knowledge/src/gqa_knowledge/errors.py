"""The package's error type."""

from gqa_data import GqaError


class KnowledgeError(GqaError):
    """Knowledge cannot be built, stored or read; the message names the cause."""
