"""Training the heads, running them, and choosing which predictions enter a graph."""
