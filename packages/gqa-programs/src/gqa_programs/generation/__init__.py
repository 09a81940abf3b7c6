"""Writes questions about scene graphs: samples a program, executes it, and words it."""
