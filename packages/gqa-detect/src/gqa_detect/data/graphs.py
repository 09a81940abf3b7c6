"""A scene graph as arrays, true or predicted, and the conversions from and to GQA's record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_vocab import Vocabulary, clean_label

from gqa_detect.data.boxes import Floats, Ints, image_scale
from gqa_detect.data.labels import Labels, name_cleaner

T = TypeVar("T")
_Rows = dict[tuple[int, ...], float | None]  # row -> score


@dataclass(frozen=True, slots=True)
class GraphTargets:
    """What is true of one image."""

    boxes: Floats  # (objects, 4), as shares of the image
    names: Ints  # (objects,)
    attributes: Ints  # (rows, 2): object, attribute
    edges: Ints  # (rows, 3): subject, object, predicate


@dataclass(frozen=True, slots=True)
class GraphPredictions(GraphTargets):
    """What is predicted of one image. Rows of each kind come best first."""

    name_scores: Floats
    attribute_scores: Floats
    edge_scores: Floats


class Triples(NamedTuple):
    """Candidate edges of one image, unsorted. A pair of objects may have several."""

    edges: Ints  # (rows, 3): subject, object, predicate
    scores: Floats


class GraphEncoder:
    """Turns GQA's records into arrays.

    A label outside `labels` gets an index past their end. No head predicts it, so it counts as a
    miss in scoring.
    """

    def __init__(self, labels: Labels, vocabulary: Vocabulary, merge_plurals: bool) -> None:
        self._name = _indexer(labels.names, name_cleaner(vocabulary, merge_plurals))
        self._attribute = _indexer(labels.attributes, clean_label)
        self._predicate = _indexer(labels.predicates, clean_label)

    def targets(self, graph: SceneGraph) -> GraphTargets:
        boxes, names, attributes, edges = self._encode(graph, list(graph.objects))
        return GraphTargets(boxes, names, _array(sorted(attributes), 2), _array(sorted(edges), 3))

    def predictions(self, graph: SceneGraph) -> GraphPredictions:
        """A row without a score counts as certain."""
        keys, scores = _ranked({key: thing.score for key, thing in graph.objects.items()})
        boxes, names, *rows = self._encode(graph, keys)
        (attributes, attribute_scores), (edges, edge_scores) = map(_ranked, rows)
        arrays = boxes, names, _array(attributes, 2), _array(edges, 3)
        return GraphPredictions(*arrays, scores, attribute_scores, edge_scores)

    def _encode(self, graph: SceneGraph, keys: list[str]) -> tuple[Floats, Ints, _Rows, _Rows]:
        things, index = [graph.objects[key] for key in keys], {k: i for i, k in enumerate(keys)}
        attributes: _Rows = {}
        edges: _Rows = {}
        for i, thing in enumerate(things):
            for label, score in zip_longest(thing.attributes, thing.attribute_scores or ()):
                attributes[i, self._attribute(label)] = score
            for relation in thing.relations:
                # No head is asked about an object and itself, or about one that the graph lacks.
                if (other := index.get(relation.object, i)) != i:
                    edges[i, other, self._predicate(relation.name)] = relation.score
        corners = np.array([thing.xyxy for thing in things], np.float32).reshape(-1, 4)
        names = np.array([self._name(thing.name) for thing in things], np.int64)
        return corners / image_scale(graph.width, graph.height), names, attributes, edges


class GraphDecoder:
    """Turns `GraphPredictions` into GQA's record. Hypernyms enter here and nowhere earlier."""

    def __init__(self, labels: Labels, vocabulary: Vocabulary) -> None:
        self._labels = labels
        self._of_name = [vocabulary.object_hypernyms(name) for name in labels.names]
        self._of_attribute = [vocabulary.attribute_hypernyms(a) for a in labels.attributes]

    def __call__(self, found: GraphPredictions, width: int, height: int) -> SceneGraph:
        count = len(found.names)
        attributes: list[list[tuple[int, float]]] = [[] for _ in range(count)]
        for (owner, label), score in _scored(found.attributes, found.attribute_scores):
            attributes[owner].append((label, score))
        relations: list[list[Relation]] = [[] for _ in range(count)]
        for (subject, target, label), score in _scored(found.edges, found.edge_scores):
            predicate = self._labels.predicates[label]
            relations[subject].append(Relation(name=predicate, object=str(target), score=score))

        corners = np.rint(found.boxes.clip(0, 1) * image_scale(width, height)).astype(np.int64)
        rows = np.column_stack([found.names, corners])
        objects = {}
        for i, ((name, x1, y1, x2, y2), score) in enumerate(_scored(rows, found.name_scores)):
            own = [self._labels.attributes[label] for label, _ in attributes[i]]
            above = (word for label, _ in attributes[i] for word in self._of_attribute[label])
            objects[str(i)] = SceneObject(
                name=self._labels.names[name],
                x=x1,
                y=y1,
                w=x2 - x1,
                h=y2 - y1,
                attributes=own,
                relations=relations[i],
                score=score,
                attribute_scores=[score for _, score in attributes[i]],
                hypernyms=list(self._of_name[name]),
                attribute_hypernyms=[word for word in dict.fromkeys(above) if word not in own],
            )
        return SceneGraph(width=width, height=height, objects=objects)


def _indexer(known: Sequence[str], clean: Callable[[str], str]) -> Callable[[str], int]:
    index = {label: i for i, label in enumerate(known)}
    return cache(lambda label: index.setdefault(clean(label), len(index)))


def _scored(rows: Ints, scores: Floats) -> list[tuple[list[int], float]]:
    return list(zip(rows.tolist(), scores.astype(np.float64).round(4).tolist(), strict=True))


def _ranked(scores: dict[T, float | None]) -> tuple[list[T], Floats]:
    known = {row: 1.0 if score is None else score for row, score in scores.items()}
    rows = sorted(known, key=lambda row: -known[row])
    return rows, np.array([known[row] for row in rows], np.float32)


def _array(rows: list[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width)
