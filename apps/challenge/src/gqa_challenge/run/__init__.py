"""A run: its plan, its prepared data, its folder and its scores."""
