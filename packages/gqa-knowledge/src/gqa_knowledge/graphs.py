"""Streams from scene graphs, true or detected."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import islice

import numpy as np
from gqa_data import SceneGraph
from gqa_vocab import Vocabulary
from numpy.typing import NDArray

from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.graph_columns import GraphColumns
from gqa_knowledge.graph_rows import GraphRows
from gqa_knowledge.limits import RowLimits
from gqa_knowledge.merging import merge
from gqa_knowledge.streams import STREAMS, Knowledge, Stream, offsets_of, sort_strings

_DEFAULT_LIMITS = RowLimits()
_CHUNK = 512  # graphs whose rows are made together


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
    remaining = iter(graphs)
    parts: list[Knowledge] = []
    while not parts or len(parts[-1].image_ids) == _CHUNK:
        parts.append(_chunk(islice(remaining, _CHUNK), vocabulary, limits, source))
    image_ids = [image_id for part in parts for image_id in part.image_ids]
    return replace(merge(parts), image_ids=image_ids, meta={"limits": asdict(limits)})


def row_boxes(
    graph: SceneGraph, vocabulary: Vocabulary, limits: RowLimits = _DEFAULT_LIMITS
) -> dict[str, list[NDArray[np.float32]]]:
    """For each row that `graph_knowledge` makes, the boxes of all that it stands for, by stream.

    With `limits.distinct`, three dogs are one row, and `Stream.boxes` has only the first dog's box.
    Here a row has an array (matches, k, 4), whose first entry is its entry in `Stream.boxes`.
    """
    columns = GraphColumns(vocabulary, limits)
    columns.add(graph)
    maker, boxes, result = GraphRows(columns, vocabulary, limits), _boxes(columns), {}
    for name, candidates in zip(STREAMS, maker.candidates(), strict=True):
        matches = defaultdict(list)
        for labels, objects in zip(candidates.labels, candidates.objects, strict=True):
            matches[labels.tobytes()].append(objects)
        rows = maker.cut(candidates, getattr(limits, name))
        result[name] = [
            boxes[np.array(matches[labels.tobytes()] if limits.distinct else [objects])]
            for labels, objects in zip(rows.labels, rows.objects, strict=True)
        ]
    return result


def _chunk(
    graphs: Iterable[tuple[str, SceneGraph]], vocabulary: Vocabulary, limits: RowLimits, source: str
) -> Knowledge:
    columns, image_ids = GraphColumns(vocabulary, limits), []
    for image_id, graph in graphs:
        try:
            columns.add(graph)
        except KnowledgeError as error:
            raise KnowledgeError(f"scene graph of image {image_id!r}: {error}") from None
        image_ids.append(image_id)
    maker, boxes, scores = GraphRows(columns, vocabulary, limits), _boxes(columns), columns.scores
    if limits.probabilities:
        _check_probabilities(columns, [image_ids[image] for image in maker.image.tolist()])
    tables = {
        name: maker.cut(candidates, getattr(limits, name))
        for name, candidates in zip(STREAMS, maker.candidates(), strict=True)
    }

    texts = list(columns.labels)
    used = np.flatnonzero(np.bincount(np.concatenate([t.labels.ravel() for t in tables.values()])))
    relabel = np.zeros(len(texts), np.int32)
    labels, relabel[used] = sort_strings([texts[label] for label in used.tolist()])
    streams = {}
    for name, rows in tables.items():
        first = rows.objects[:, 0]
        offsets = offsets_of(np.bincount(maker.image[first], minlength=len(image_ids)))
        objects = maker.place[rows.objects].astype(np.int32)
        streams[name] = Stream(offsets, relabel[rows.labels], objects, boxes[rows.objects])
        if limits.probabilities:
            streams[name] = replace(
                streams[name],
                scores=np.asarray(scores, np.float32)[first],
                probs=rows.probs.clip(0, 1).astype(np.float32),
                hypernyms=rows.hypernyms,
            )
    return Knowledge(source, image_ids, labels, streams)


def _boxes(columns: GraphColumns) -> NDArray[np.float32]:
    """(objects, 4): x1, y1, x2, y2 as fractions of the image's size, clipped to [0, 1]."""
    return np.asarray(columns.corners, np.float32).reshape(-1, 4).clip(0, 1)


def _check_probabilities(columns: GraphColumns, image_of_object: list[str]) -> None:
    lists = columns.name_probs, columns.attributes, columns.attribute_probs, columns.edges
    found = [(facts.owner, facts.prob) for facts in (column.facts() for column in lists)]
    for owners, values in [(np.arange(len(columns.scores)), np.asarray(columns.scores)), *found]:
        for row in np.flatnonzero(~((values >= 0) & (values <= 1)))[:1]:
            raise KnowledgeError(
                f"scene graph of image {image_of_object[owners[row]]!r}: the score {values[row]:g} "
                "is not a probability; scale scores to [0, 1]"
            )
