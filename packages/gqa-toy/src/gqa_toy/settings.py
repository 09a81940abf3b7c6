"""What decides a world's content."""

from dataclasses import dataclass

# Bump whenever the same settings would give other files: worlds on disk are reused by it.
WORLD_VERSION = 3


@dataclass(frozen=True)
class ToySettings:
    """The same settings always give the same world."""

    images: int = 1200
    """Train images. The other splits grow with it; each image has about 190 questions."""
    seed: int = 0
    """Another seed gives other scenes."""
    questions_only: bool = False
    """For scale tests: no photos, graphs or features, and GQA's own proportions between files.
    Scenes repeat under new ids. 75300 images give GQA's size."""
