"""The settings of every command. Nothing here imports torch, so that `gqa --help` is quick."""
