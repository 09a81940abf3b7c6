"""The source `boxes`: RelDN's semantic and spatial modules, trained on graphs alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from gqa_data import DataFolder, Regions

from gqa_detect.data.proposals import Proposals
from gqa_detect.engine.batches import Sample
from gqa_detect.engine.train import TrainingJob
from gqa_detect.errors import DetectError
from gqa_detect.sources.base import Estimate, Stored
from gqa_detect.sources.heads import HeadsSource, estimate_heads


class BoxesSource(HeadsSource[Proposals]):
    """It detects nothing, so no image needs heads that left it out: one set trains on all."""

    needs, detects = "graphs", False

    @classmethod
    def estimate(cls, job: TrainingJob) -> Estimate:
        return estimate_heads(job, regions=0, dim=0, folds=1)

    @classmethod
    def train(cls, job: TrainingJob, work: Path, stored: Stored) -> None:
        if not job.labels.predicates:
            raise DetectError("the graphs have no relations, which are all that boxes can teach")
        samples = [Sample(t, t.boxes, np.arange(len(t.names))) for t in job.targets.values()]
        cls.fit_heads(job, stored, lambda _: samples, folds=1)

    def propose(self, data: DataFolder, image_ids: Sequence[str]) -> Iterator[Proposals]:
        nothing = Regions(np.zeros((0, 0), np.float32), np.zeros((0, 4), np.float32), 1, 1)
        return (Proposals(image_id, nothing) for image_id in image_ids)
