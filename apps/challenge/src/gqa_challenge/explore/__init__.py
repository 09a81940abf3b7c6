"""A local page for browsing a run's answers, attention and programs."""
