"""The package's error type."""


class VocabError(ValueError):
    """A word list, table, vocabulary or GloVe file cannot be used; the message is one line."""
