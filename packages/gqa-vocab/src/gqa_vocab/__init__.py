"""Tokens, GloVe and WordNet categories for GQA's labels."""
