"""Boxes, labels, scene graphs and regions as NumPy arrays."""
