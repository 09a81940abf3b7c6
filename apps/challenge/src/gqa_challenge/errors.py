"""The app's error type."""


class RunError(ValueError):
    """Something the user can put right; the message is one line that says how."""
