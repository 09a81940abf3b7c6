"""Reads scene graphs into flat arrays, so that the rest needs no Python for each row."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from gqa_data import MAX_LABEL_CHARS, SceneGraph, SceneObject
from gqa_vocab import Vocabulary, clean_label
from numpy.typing import NDArray

from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.limits import RowLimits

Array = NDArray[Any]
SCENE = "scene"


class Facts(NamedTuple):
    """Labels of objects, with each object's in the order of its graph."""

    owner: Array
    label: Array
    prob: Array

    def select(self, index: Array) -> "Facts":
        return Facts(*(column[index] for column in self))

    def join(self, other: "Facts") -> "Facts":
        return Facts(*map(np.concatenate, zip(self, other, strict=True)))


def object_order(graph: SceneGraph) -> list[str]:
    """The graph's object ids as `Stream.objects` numbers them: best score, then largest, first."""

    def rank(object_id: str) -> tuple[float, float, str, str]:
        item = graph.objects[object_id]
        return -_certain(item.score), -item.w * item.h, item.name, object_id

    return sorted(graph.objects, key=rank)


class Column:
    """`Facts` while they grow: a list of labels for each object in turn."""

    def __init__(self, number: Callable[[str], int]) -> None:
        self._number = number
        self._counts, self._labels, self._probs = array("q"), array("q"), array("d")

    def add(self, lists: list[Collection[str]], probs: Iterable[float] = ()) -> None:
        self._counts.extend(map(len, lists))
        self._labels.extend(map(self._number, chain.from_iterable(lists)))
        self._probs.extend(probs)

    def facts(self) -> Facts:
        counts, labels = np.asarray(self._counts), np.asarray(self._labels)
        probs = np.asarray(self._probs) if self._probs else np.ones(len(labels))
        return Facts(np.arange(len(counts)).repeat(counts), labels, probs)


class GraphColumns:
    """Objects are numbered across all graphs, and labels in the order in which they were met."""

    def __init__(self, vocabulary: Vocabulary, limits: RowLimits) -> None:
        self._limits = limits
        self.labels: defaultdict[str, int] = defaultdict(count().__next__)
        spell = vocabulary.singular if limits.merge_plurals else str
        self.label_id = cache(lambda label: self.labels[_clean(label)])
        self.name_id = cache(lambda name: self.labels[spell(_clean(name))])
        self.counts: list[int] = []
        self.scores, self.corners, self.targets = array("d"), array("d"), array("q")
        self.names, self.name_probs, self.hypernyms = (Column(self.name_id) for _ in range(3))
        self.attributes, self.attribute_probs = Column(self.label_id), Column(self.label_id)
        self.attribute_hypernyms, self.edges = Column(self.label_id), Column(self.label_id)

    def add(self, graph: SceneGraph) -> None:
        limits, ids = self._limits, object_order(graph)
        if len(ids) > limits.detections:
            scored = [object_id for object_id in ids if graph.objects[object_id].score is not None]
            dropped = set(scored[limits.detections :])
            ids = [object_id for object_id in ids if object_id not in dropped]
        objects = [graph.objects[object_id] for object_id in ids]
        index = {object_id: i for i, object_id in enumerate(ids, len(self.scores))}
        if limits.scene and (scene := _scene(graph)):
            objects.append(scene)
        width, height = graph.width, graph.height
        if objects and not (width > 0 and height > 0):
            raise KnowledgeError(f"its size is {width} x {height}, so its boxes cannot be scaled")
        self.counts.append(len(objects))
        for item in objects:
            x1, y1, x2, y2 = item.xyxy
            self.corners.extend(
                (x1 / width, y1 / height, max(x1, x2) / width, max(y1, y2) / height)
            )
        self.scores.extend([_certain(item.score) for item in objects])
        self.names.add([(item.name,) for item in objects], map(_name_prob, objects))
        scores = list(chain.from_iterable(map(_attribute_scores, objects)))
        self.attributes.add([item.attributes for item in objects], scores)
        self.hypernyms.add([item.hypernyms for item in objects])
        self.attribute_hypernyms.add([item.attribute_hypernyms for item in objects])

        edges = [[edge for edge in item.relations if edge.object in index] for item in objects]
        every = list(chain.from_iterable(edges))
        scores = [1.0 if edge.score is None else edge.score for edge in every]
        self.edges.add([[edge.name for edge in own] for own in edges], scores)
        self.targets.extend([index[edge.object] for edge in every])
        if limits.probabilities:
            attributes = [_merged(item.attribute_probs, limits.attribute_types) for item in objects]
            for column, tables in (
                (self.name_probs, [item.name_probs or {} for item in objects]),
                (self.attribute_probs, attributes),
            ):
                column.add([*tables], chain.from_iterable(table.values() for table in tables))


def _scene(graph: SceneGraph) -> SceneObject | None:
    listed = [label for label in (graph.location, graph.weather) if label]
    if not (listed or graph.attribute_probs):
        return None
    size = graph.width, graph.height
    return SceneObject(SCENE, 0, 0, *size, listed, attribute_probs=graph.attribute_probs)


def _clean(label: str) -> str:
    if not (cleaned := clean_label(label)):
        raise KnowledgeError("a name, attribute or predicate is blank; name it or remove it")
    if len(cleaned) > MAX_LABEL_CHARS:
        raise KnowledgeError(
            f"the label {cleaned[:30]!r}... is longer than {MAX_LABEL_CHARS} characters; shorten it"
        )
    return cleaned


def _certain(score: float | None) -> float:
    """An annotation has no score, and is certain."""
    return 1.0 if score is None else score


def _name_prob(item: SceneObject) -> float:
    """A name that `name_probs` lacks gets what the others leave."""
    probs = item.name_probs or {}
    return probs[item.name] if item.name in probs else max(1.0 - sum(probs.values()), 0.0)


def _attribute_scores(item: SceneObject) -> list[float]:
    scores = item.attribute_scores
    if scores is not None and len(scores) != len(item.attributes):
        raise KnowledgeError(
            f"the object {item.name!r} has {len(item.attributes)} attributes "
            f"but {len(scores)} attribute scores"
        )
    return scores or [1.0] * len(item.attributes)


def _merged(distributions: dict[str, dict[str, float]] | None, most: int) -> dict[str, float]:
    """The first `most` as one table. An attribute of two types keeps its higher probability."""
    tables = list((distributions or {}).values())[:most]
    merged: dict[str, float] = {}
    for table in tables:
        merged |= table
    if len(merged) < sum(map(len, tables)):
        pairs = chain.from_iterable(table.items() for table in tables)
        return dict(sorted(pairs, key=lambda pair: pair[1]))
    return merged
