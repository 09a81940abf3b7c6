"""A local page for browsing a run's answers and attention."""
