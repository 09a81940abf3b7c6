"""A small drawn world in GQA's formats, at any size."""
