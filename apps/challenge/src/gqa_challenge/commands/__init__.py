"""The commands of `gqa`, one module each."""
