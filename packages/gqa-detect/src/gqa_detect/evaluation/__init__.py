"""Scores of predicted scene graphs against true ones."""
