"""The package's error type."""


class DetectError(ValueError):
    """A detector cannot be trained, loaded or run; the message names the cause in one line."""
