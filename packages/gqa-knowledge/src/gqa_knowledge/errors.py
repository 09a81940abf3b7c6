"""The package's error type."""


class KnowledgeError(ValueError):
    """Knowledge cannot be built, stored or read; the message names the cause."""
