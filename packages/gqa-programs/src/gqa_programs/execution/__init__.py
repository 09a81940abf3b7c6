"""Runs programs on scene graphs: exactly on annotated ones, by inference on detected ones."""
