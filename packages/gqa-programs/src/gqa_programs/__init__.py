"""GQA's functional programs."""
