"""One question about one photo, scene graph or image of a data folder."""
