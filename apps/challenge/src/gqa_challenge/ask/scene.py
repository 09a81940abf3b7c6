"""One image, as a run sees it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gqa_data import Regions, SceneGraph, read_photo
from gqa_knowledge import Knowledge, graph_knowledge
from numpy.typing import NDArray

from gqa_challenge.run import Run


@dataclass(frozen=True, eq=False)
class Scene:
    """It serves any number of questions, so a photo goes through the detector once."""

    image_id: str
    knowledge: Knowledge | None = None  # may cover other images too
    regions: Regions | None = None
    graph: SceneGraph | None = None  # what the knowledge was made from
    photo: Path | None = None
    upright: bool = False  # EXIF rotation: right for a user's photo, wrong for an annotated one

    def pixels(self) -> NDArray[np.uint8] | None:
        """The photo, turned as the boxes are."""
        return read_photo(self.photo, upright=self.upright) if self.photo else None

    @property
    def size(self) -> tuple[int, int] | None:
        """Width and height, where the run reads anything that has boxes."""
        sized = self.graph or self.regions
        return (sized.width, sized.height) if sized and min(sized.width, sized.height) > 0 else None


def knowledge_of(run: Run, image_id: str, graph: SceneGraph) -> Knowledge:
    limits, source = run.plan.recipe.limits, run.plan.sight.knowledge
    return graph_knowledge([(image_id, graph)], run.vocabulary, limits, source=source)
