"""Training images made ready for the heads: targets in memory, features in a file."""

from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gqa_detect.boxes import Floats, Ints, all_pairs, best_match
from gqa_detect.errors import DetectError
from gqa_detect.facts import Facts
from gqa_detect.sights import Sight


class PairSample(NamedTuple):
    """Ordered pairs of an image's regions, each region standing for a different true object."""

    regions: Ints  # (pairs, 2)
    weights: Floats  # (pairs,): how many pairs each stands for


@dataclass(frozen=True, slots=True)
class Sample:
    """One training image."""

    truth: Facts
    boxes: Floats  # (regions, 4)
    match: Ints  # (regions,): the true object that each shows, or -1
    start: int = 0  # its first row in the feature file
    pairs: PairSample | None = None  # drawn once if their union features follow the regions'


class FeatureFile:
    """Rows of half-precision features in a scratch file, so that memory does not hold them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._rows = 0
        self.dim = 0

    def append(self, image_id: str, features: Floats) -> int:
        """Adds rows, and returns the index of the first."""
        if np.abs(features).max(initial=0) > np.finfo(np.float16).max:
            raise DetectError(f"image {image_id}'s features exceed the range of half precision")
        self.dim = features.shape[1]
        self._file.write(features.astype(np.float16).tobytes())
        self._rows += len(features)
        return self._rows - len(features)

    def read(self, start: int, rows: int) -> NDArray[np.float16]:
        self._file.seek(2 * start * self.dim)
        data = self._file.read(2 * rows * self.dim)
        return np.frombuffer(data, np.float16).reshape(rows, self.dim)


def draw_pairs(
    truth: Facts, match: Ints, left_right: int, limit: int, rng: np.random.Generator
) -> PairSample:
    """Every pair related by more than left or right, and about `limit` of the others.

    Pairs count whether or not they overlap. The weights undo the sampling, which keeps the
    predicted probabilities those of all pairs.
    """
    shuffled = rng.permutation(np.flatnonzero(match >= 0))
    objects, first = np.unique(match[shuffled], return_index=True)
    pairs = all_pairs(len(objects))
    rates = np.full((len(truth.names),) * 2, min(1, limit / max(len(pairs), 1)), np.float32)
    rare = truth.edges[truth.edges[:, 2] >= left_right]
    rates[rare[:, 0], rare[:, 1]] = 1
    rate = rates[objects[pairs[:, 0]], objects[pairs[:, 1]]]
    drawn = rng.random(len(pairs)) < rate
    return PairSample(shuffled[first][pairs[drawn]], 1 / rate[drawn])


def box_sample(truth: Facts) -> Sample:
    """With graphs alone, the regions are the true boxes."""
    return Sample(truth, truth.boxes, np.arange(len(truth.names)))


def region_sample(truth: Facts, sight: Sight, file: FeatureFile) -> Sample:
    """A provided region's target is the true object it overlaps most, at an IoU of 0.5 or more."""
    start = file.append(sight.image_id, sight.regions.features)
    return Sample(truth, sight.boxes, best_match(sight.boxes, truth.boxes), start)


def photo_sample(
    truth: Facts,
    sight: Sight,
    file: FeatureFile,
    left_right: int,
    limit: int,
    rng: np.random.Generator,
) -> Sample:
    """The regions of a photo are its true boxes and the detections that match them."""
    found = best_match(sight.boxes, truth.boxes)
    boxes = np.concatenate([truth.boxes, sight.boxes[found >= 0]])
    match = np.concatenate([np.arange(len(truth.names)), found[found >= 0]])
    pairs = draw_pairs(truth, match, left_right, limit, rng)
    rows = np.concatenate([sight.features_at(boxes), sight.union_features(boxes, pairs.regions)])
    return Sample(truth, boxes, match, file.append(sight.image_id, rows), pairs)
