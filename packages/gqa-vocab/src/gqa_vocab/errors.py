"""The package's error type."""

from gqa_data import GqaError


class VocabError(GqaError):
    """A word list, table, vocabulary or GloVe file cannot be used; the message is one line."""
