"""The source `regions`: the heads classify the regions of GQA's object features."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from gqa_data import DataFolder, Regions

from gqa_detect.data.boxes import best_match
from gqa_detect.data.feature_statistics import FeatureStatistics
from gqa_detect.data.proposals import Proposals
from gqa_detect.engine.batches import FeatureFile, Sample
from gqa_detect.engine.train import TrainingJob
from gqa_detect.errors import DetectError
from gqa_detect.modeling.heads import HeadInputs
from gqa_detect.sources.base import Estimate, Stored
from gqa_detect.sources.heads import HeadsSource, estimate_heads

_THRESHOLD_IMAGES = 1000


class RegionsSource(HeadsSource[Proposals]):
    needs, out_of_fold = "features", True
    head_inputs = HeadInputs(dim=0, unnamed=True)

    @classmethod
    def estimate(cls, job: TrainingJob) -> Estimate:
        with job.data.object_features() as features:
            regions = sum(map(features.count, job.image_ids)) / len(job.image_ids)
            return estimate_heads(job, regions, features.dim, job.settings.folds)

    @classmethod
    def train(cls, job: TrainingJob, work: Path, stored: Stored) -> None:
        def samples(file: FeatureFile) -> Iterator[Sample]:
            for image_id, regions in _read(job.data, job.image_ids):
                boxes, target = Proposals(image_id, regions).boxes, job.targets[image_id]
                start = file.append(image_id, regions.features)
                yield Sample(target, boxes, best_match(boxes, target.boxes), start)

        cls.fit_heads(job, stored, samples, job.settings.folds)
        cls(stored, job.hardware, job.precision).fit_thresholds(
            job, job.shuffled[:_THRESHOLD_IMAGES]
        )
        statistics = FeatureStatistics.fit(r.features for _, r in _read(job.data, job.shuffled))
        stored.meta["statistics"] = msgspec.to_builtins(statistics)

    def propose(self, data: DataFolder, image_ids: Sequence[str]) -> Iterator[Proposals]:
        # Format version 1 has no statistics, so it can check only the width.
        width_only = {"pattern": [0] * self.stored.meta["dim"], "limits": []}
        known = msgspec.convert(self.stored.meta.get("statistics", width_only), FeatureStatistics)
        return (Proposals(*image) for image in known.checked(_read(data, image_ids)))


def _read(data: DataFolder, image_ids: Sequence[str]) -> Iterator[tuple[str, Regions]]:
    with data.object_features() as features:
        if missing := [image_id for image_id in image_ids if image_id not in features]:
            raise DetectError(
                f"{data.root} has no object features for {len(missing)} of {len(image_ids)} "
                f"images, such as {missing[0]}"
            )
        yield from ((image_id, features[image_id]) for image_id in image_ids)
