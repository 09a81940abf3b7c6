"""Streams from scene graphs, true or detected."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import count

import numpy as np
from gqa_data import SceneGraph, SceneObject
from gqa_vocab import Vocabulary
from numpy.typing import NDArray

from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.graph_rows import Row, RowLimits, RowMaker
from gqa_knowledge.streams import STREAMS, Knowledge, Stream, offsets_of, sort_strings

_DEFAULT_LIMITS = RowLimits()


def graph_knowledge(
    graphs: Iterable[tuple[str, SceneGraph]],
    vocabulary: Vocabulary,
    limits: RowLimits = _DEFAULT_LIMITS,
    *,
    source: str = "ground-truth",
) -> Knowledge:
    """Rows of (name), (attribute, owner's name) and (subject, predicate, object) for each image.

    Graphs are read one at a time, and an image's rows depend on its own graph alone. Rows come
    best first, with hypernyms after own labels and left/right edges after all others, and a
    stream that passes its limit is cut at the end.
    """
    maker = RowMaker(vocabulary, limits)
    label_ids: defaultdict[str, int] = defaultdict(count().__next__)
    tables = (_Table(slots=1, k=1), _Table(slots=2, k=1), _Table(slots=3, k=2))
    image_ids, object_counts, corners = [], [], array("f")
    for image_id, graph in graphs:
        try:
            objects, streams = maker.rows(graph)
            corners.frombytes(_boxes(objects, graph.width, graph.height).tobytes())
        except KnowledgeError as error:
            raise KnowledgeError(f"scene graph of image {image_id!r}: {error}") from None
        image_ids.append(image_id)
        object_counts.append(len(objects))
        for table, rows in zip(tables, streams, strict=True):
            table.add(list(rows), label_ids)

    labels, relabel = sort_strings(list(label_ids))
    boxes = np.asarray(corners, np.float32).reshape(-1, 4)
    first_object = offsets_of(object_counts)[:-1]
    finished = [table.finish(relabel, boxes, first_object) for table in tables]
    meta = {"limits": asdict(limits)}
    return Knowledge(source, image_ids, labels, dict(zip(STREAMS, finished, strict=True)), meta)


def row_boxes(
    graph: SceneGraph, vocabulary: Vocabulary, limits: RowLimits = _DEFAULT_LIMITS
) -> dict[str, list[NDArray[np.float32]]]:
    """For each row that `graph_knowledge` makes, the boxes of all that it stands for, by stream.

    With `limits.distinct`, three dogs are one row, and `Stream.boxes` has only the first dog's box.
    Here a row has an array (matches, k, 4), whose first entry is its entry in `Stream.boxes`.
    """
    maker = RowMaker(vocabulary, limits)
    objects, candidates = maker.candidates(graph)
    boxes = _boxes(objects, graph.width, graph.height)
    result = {}
    for name, rows, stream in zip(STREAMS, maker.rows(graph).streams, candidates, strict=True):
        matches = defaultdict(list)
        for labels, indices in dict.fromkeys(stream):
            matches[labels].append(indices)
        result[name] = [
            boxes[np.array(matches[labels] if limits.distinct else [indices])]
            for labels, indices in rows
        ]
    return result


def _boxes(objects: Sequence[SceneObject], width: float, height: float) -> NDArray[np.float32]:
    """(objects, 4): x1, y1, x2, y2 as fractions of the image's size, clipped to [0, 1]."""
    if objects and not (width > 0 and height > 0):
        raise KnowledgeError(f"its size is {width} x {height}, so its boxes cannot be scaled")
    corners: list[float] = []
    for item in objects:
        x1, y1, x2, y2 = item.xyxy
        corners += (x1 / width, y1 / height, max(x1, x2) / width, max(y1, y2) / height)
    return np.array(corners, np.float32).reshape(-1, 4).clip(0, 1)


class _Table:
    """A stream while it grows, at four bytes a value."""

    def __init__(self, slots: int, k: int) -> None:
        self._slots, self._k = slots, k
        self._counts: list[int] = []
        self._labels, self._objects = array("i"), array("i")

    def add(self, rows: list[Row], label_ids: defaultdict[str, int]) -> None:
        self._counts.append(len(rows))
        self._labels.extend([label_ids[label] for labels, _ in rows for label in labels])
        self._objects.extend([index for _, objects in rows for index in objects])

    def finish(
        self,
        relabel: NDArray[np.int32],
        boxes: NDArray[np.float32],
        first_object: NDArray[np.int64],
    ) -> Stream:
        """`boxes` holds every image's objects in turn; image i's start at `first_object[i]`."""
        counts = np.array(self._counts, np.int64)
        labels = relabel[np.asarray(self._labels, np.int32)].reshape(-1, self._slots)
        objects = np.asarray(self._objects, np.int32).reshape(-1, self._k)
        own_boxes = boxes[objects + np.repeat(first_object, counts)[:, None]]
        return Stream(offsets_of(counts), labels, objects, own_boxes)
