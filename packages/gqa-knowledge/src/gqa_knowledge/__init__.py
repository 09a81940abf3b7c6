"""Streams of knowledge from scene graphs, questions and region features."""
