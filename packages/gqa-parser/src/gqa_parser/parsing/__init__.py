"""From a question to its programs."""
