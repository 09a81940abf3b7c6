"""The package's one error type."""


class ToyError(ValueError):
    """A world or photo cannot be written as asked. The message says what to do."""
