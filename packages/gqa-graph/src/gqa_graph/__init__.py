"""A reasoner that follows a question through a whole scene graph."""
