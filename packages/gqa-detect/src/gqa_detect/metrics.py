"""The measures of detection, each fed one image at a time. Results are percentages."""

import contextlib
import io
from collections import defaultdict
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gqa_detect.boxes import MATCH_IOU, Bools, Floats, Ints
from gqa_detect.facts import Facts
from gqa_detect.inference import Objects, Triples
from gqa_detect.matching import match_objects, match_rows

RANKS = (20, 50, 100)


def percent(part: float, whole: float) -> float | None:
    return 100 * float(part) / whole if whole else None


class ObjectPrecision:
    """COCO's mean average precision at an IoU of 0.5, over the names that are true somewhere."""

    def __init__(self) -> None:
        # Rows of image, name, x1, y1, x2, y2, score.
        self._found: list[Floats] = []
        self._true: list[Floats] = []

    def add(self, boxes: Floats, names: Ints, scores: Floats, truth: Facts) -> None:
        image = len(self._true)
        self._found.append(np.column_stack([np.full(len(names), image), names, boxes, scores]))
        ones = np.ones(len(truth.names))
        self._true.append(np.column_stack([image * ones, truth.names, truth.boxes, ones]))

    def result(self) -> float | None:
        found, true = np.concatenate(self._found), np.concatenate(self._true)
        # A name at a time: COCOeval would otherwise visit every name in every image.
        with contextlib.redirect_stdout(io.StringIO()):
            each = [
                _average_precision(found[found[:, 1] == name], true[true[:, 1] == name])
                for name in np.unique(true[:, 1])
            ]
        return percent(sum(each), len(each))


def _average_precision(found: Floats, true: Floats) -> float:
    images = [{"id": int(image)} for image in np.union1d(found[:, 0], true[:, 0])]

    def coco(rows: Floats) -> Any:
        annotations = [
            {"id": i, "image_id": int(image), "category_id": 1, "iscrowd": 0, "score": score}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1}
            for i, (image, _, x1, y1, x2, y2, score) in enumerate(rows.tolist(), start=1)
        ]
        api = COCO()
        api.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
        api.createIndex()
        return api

    evaluation = COCOeval(coco(true), coco(found), "bbox")
    evaluation.params.iouThrs = np.array([MATCH_IOU])
    evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
    evaluation.evaluate()
    evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


class AttributePrecision:
    """Mean over the attributes that some object has, of the average precision among objects.

    Probabilities are counted by their half-precision value, so memory is fixed and equal scores
    share one precision, as a frequency prior's many ties must.
    """

    _LEVELS = int(np.float16(1).view(np.uint16)) + 1

    def __init__(self, attributes: int) -> None:
        self._all = np.zeros((attributes, self._LEVELS), np.int32)
        self._true = np.zeros_like(self._all)
        self._unknown: set[int] = set()

    def add(self, probabilities: Floats, rows: Ints) -> None:
        """`probabilities` is (objects, attributes), and `rows` the true (object, attribute)."""
        levels = probabilities.astype(np.float16).view(np.uint16)
        known = rows[:, 1] < len(self._all)
        self._unknown.update(rows[~known, 1].tolist())
        owners, attributes = rows[known].T
        np.add.at(self._all, (np.arange(len(self._all)), levels), 1)
        np.add.at(self._true, (attributes, levels[owners, attributes]), 1)

    def result(self) -> float | None:
        each = [0.0] * len(self._unknown)
        for true, every in zip(self._true[:, ::-1], self._all[:, ::-1], strict=True):
            if true.any():
                each.append(true @ (true.cumsum() / every.cumsum().clip(1)) / true.sum())
        return percent(sum(each), len(each))


class TripleRecall:
    """R@K and mR@K with one predicate a pair. Predicates below `first` are left out altogether.

    R@K is averaged over the images that have a true triple. mR@K takes that average for each
    predicate, and then the mean over the predicates that occur.
    """

    def __init__(self, first: int = 0) -> None:
        self._first = first
        self._images: list[Floats] = []
        self._predicates: dict[int, list[Floats]] = defaultdict(list)

    def add(self, objects: Objects, triples: Triples, truth: Facts) -> None:
        true = truth.edges[truth.edges[:, 2] >= self._first]
        if not len(true):
            return
        scores = np.where(triples.edges[:, :, 2] >= self._first, triples.scores, 0)
        best = scores.max(1)
        pairs = np.argsort(-best, kind="stable")[: min(RANKS[-1], np.count_nonzero(best))]
        ranked = triples.edges[pairs, scores[pairs].argmax(1)]
        matches = match_rows(ranked, true, match_objects(objects.boxes, objects.names, truth))
        recalled: Bools = np.stack([matches[:rank].any(0) for rank in RANKS], axis=1)
        self._images.append(recalled.mean(0))
        for predicate in np.unique(true[:, 2]).tolist():
            self._predicates[predicate].append(recalled[true[:, 2] == predicate].mean(0))

    def result(self) -> dict[str, float] | None:
        if not self._images:
            return None
        means = [np.mean(images, axis=0) for images in self._predicates.values()]
        return {
            f"{name}@{rank}": 100 * float(value)
            for name, values in (("R", self._images), ("mR", means))
            for rank, value in zip(RANKS, np.mean(values, axis=0), strict=True)
        }
