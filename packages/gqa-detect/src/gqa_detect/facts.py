"""A scene graph as arrays, true or predicted, and the conversions from and to GQA's record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_vocab import Vocabulary, clean_label

from gqa_detect.boxes import Floats, Ints, extent
from gqa_detect.errors import DetectError
from gqa_detect.labels import Labels, name_cleaner


@dataclass(frozen=True, slots=True)
class Facts:
    """What is true of one image."""

    boxes: Floats  # (objects, 4), as shares of the image
    names: Ints  # (objects,)
    attributes: Ints  # (rows, 2): object, attribute
    edges: Ints  # (rows, 3): subject, object, predicate


@dataclass(frozen=True, slots=True)
class Guesses(Facts):
    """What is predicted of one image. Rows of each kind come best first."""

    name_scores: Floats
    attribute_scores: Floats
    edge_scores: Floats


class GraphEncoder:
    """Turns true graphs into `Facts`.

    A label outside `labels` gets an index past their end. No head predicts it, so it counts as a
    miss in scoring.
    """

    def __init__(self, labels: Labels, vocabulary: Vocabulary, merge_plurals: bool) -> None:
        self._name = _indexer(labels.names, name_cleaner(vocabulary, merge_plurals))
        self._attribute = _indexer(labels.attributes, clean_label)
        self._predicate = _indexer(labels.predicates, clean_label)

    def __call__(self, image_id: str, graph: SceneGraph) -> Facts:
        if graph.width <= 0 or graph.height <= 0:
            raise DetectError(f"image {image_id}'s graph is {graph.width} by {graph.height} pixels")
        things = list(graph.objects.values())
        index = {object_id: i for i, object_id in enumerate(graph.objects)}
        corners = np.array([(t.x, t.y, t.x + t.w, t.y + t.h) for t in things], np.float32)
        attributes = {(i, self._attribute(a)) for i, t in enumerate(things) for a in t.attributes}
        # No head is asked about an object and itself, or about one that the graph lacks.
        edges = {
            (i, index[relation.object], self._predicate(relation.name))
            for i, thing in enumerate(things)
            for relation in thing.relations
            if index.get(relation.object, i) != i
        }
        return Facts(
            boxes=corners.reshape(-1, 4) / extent(graph.width, graph.height),
            names=np.array([self._name(thing.name) for thing in things], np.int64),
            attributes=np.array(sorted(attributes), np.int64).reshape(-1, 2),
            edges=np.array(sorted(edges), np.int64).reshape(-1, 3),
        )


class GraphDecoder:
    """Turns `Guesses` into GQA's record. Hypernyms enter here and nowhere earlier."""

    def __init__(self, labels: Labels, vocabulary: Vocabulary) -> None:
        self._labels = labels
        self._of_name = [vocabulary.object_hypernyms(name) for name in labels.names]
        self._of_attribute = [vocabulary.attribute_hypernyms(a) for a in labels.attributes]

    def __call__(self, guesses: Guesses, width: int, height: int) -> SceneGraph:
        count = len(guesses.names)
        attributes: list[list[tuple[int, float]]] = [[] for _ in range(count)]
        for (owner, label), score in _scored(guesses.attributes, guesses.attribute_scores):
            attributes[owner].append((label, score))
        relations: list[list[Relation]] = [[] for _ in range(count)]
        for (subject, target, label), score in _scored(guesses.edges, guesses.edge_scores):
            predicate = self._labels.predicates[label]
            relations[subject].append(Relation(name=predicate, object=str(target), score=score))

        corners = np.rint(guesses.boxes.clip(0, 1) * extent(width, height)).astype(np.int64)
        rows = np.column_stack([guesses.names, corners])
        objects = {}
        for i, ((name, x1, y1, x2, y2), score) in enumerate(_scored(rows, guesses.name_scores)):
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
