"""Which rows one scene graph gives, in which order, and which are cut."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

from gqa_data import MAX_LABEL_CHARS, SceneGraph, SceneObject
from gqa_vocab import Vocabulary, clean_label

from gqa_knowledge.errors import KnowledgeError

# GQA computes these two from the boxes. They are nine in ten of its edges.
_LEFT_RIGHT = frozenset({"to the left of", "to the right of"})

# A row's labels, and the indices of the objects that it speaks of.
Row = tuple[tuple[str, ...], tuple[int, ...]]


@dataclass(frozen=True)
class RowLimits:
    """The most rows that an image keeps in each stream, and which rows are candidates.

    Attributes:
        distinct: Of rows with equal labels, keep only the first.
        hypernyms: Add rows for the hypernyms of names and attributes.
        merge_plurals: Replace each object name by its singular.
    """

    objects: int = 64
    attributes: int = 64
    relations: int = 128
    distinct: bool = True
    hypernyms: bool = True
    merge_plurals: bool = False

    def __post_init__(self) -> None:
        for name, least in (("objects", 1), ("attributes", 0), ("relations", 0)):
            limit = getattr(self, name)
            if not isinstance(limit, int) or limit < least:
                raise KnowledgeError(
                    f"the limit on {name} must be a whole number of at least {least}, not {limit!r}"
                )


class GraphRows(NamedTuple):
    """One graph's objects by index, and its rows in the order of `STREAMS`."""

    objects: list[SceneObject]
    streams: list[Iterable[Row]]


def object_order(graph: SceneGraph) -> list[str]:
    """The graph's object ids as `Stream.objects` numbers them: best score, then largest, first."""

    def rank(object_id: str) -> tuple[float, float, str, str]:
        item = graph.objects[object_id]
        return _score_key(item.score), -item.w * item.h, item.name, object_id

    return sorted(graph.objects, key=rank)


class RowMaker:
    """Turns graphs into rows. It remembers only what each label cleans to and its hypernyms."""

    def __init__(self, vocabulary: Vocabulary, limits: RowLimits) -> None:
        self._limits = limits
        self._clean = cache(_clean)
        self._name = cache(self._object_name)
        self._vocabulary = vocabulary
        self._object_hypernyms = cache(vocabulary.object_hypernyms)
        self._attribute_hypernyms = cache(vocabulary.attribute_hypernyms)

    def rows(self, graph: SceneGraph) -> GraphRows:
        """The rows that the streams keep."""
        objects, candidates = self.candidates(graph)
        limits = self._limits.objects, self._limits.attributes, self._limits.relations
        return GraphRows(objects, list(map(self._first, candidates, limits)))

    def candidates(self, graph: SceneGraph) -> GraphRows:
        """The rows in order, before repeats are dropped and the streams are cut."""
        limits = self._limits
        ids = object_order(graph)
        objects = [graph.objects[object_id] for object_id in ids]
        names = [self._name(item.name) for item in objects]

        # An object whose name is cut leaves the other streams too, so no row points at nothing.
        if limits.distinct:
            known = set(islice(dict.fromkeys(names), limits.objects))
            kept = {i: objects[i] for i, name in enumerate(names) if name in known}
        else:
            kept = dict(enumerate(objects[: limits.objects]))
        index = {ids[i]: i for i in kept}
        streams: list[Iterable[Row]] = [
            self._object_rows(kept, names),
            self._attribute_rows(kept, names),
            self._relation_rows(kept, names, index),
        ]
        return GraphRows(objects, streams)

    def _object_name(self, name: str) -> str:
        name = _clean(name)
        return self._vocabulary.singular(name) if self._limits.merge_plurals else name

    def _first(self, rows: Iterable[Row], limit: int) -> list[Row]:
        """The first `limit` rows that repeat no earlier one."""
        distinct = self._limits.distinct
        first: dict[object, Row] = {}
        for row in rows:
            if len(first) == limit:
                break
            first.setdefault(row[0] if distinct else row, row)
        return list(first.values())

    def _object_rows(self, kept: dict[int, SceneObject], names: list[str]) -> Iterator[Row]:
        for i in kept:
            yield (names[i],), (i,)
        if self._limits.hypernyms:
            chains = [
                (i, (*item.hypernyms, *self._object_hypernyms(names[i])))
                for i, item in kept.items()
            ]
            for i, hypernym in _round_robin(chains):
                yield (self._name(hypernym),), (i,)

    def _attribute_rows(self, kept: dict[int, SceneObject], names: list[str]) -> Iterator[Row]:
        own: list[tuple[float, int, str]] = []
        for i, item in kept.items():
            scores = item.attribute_scores
            if scores is not None and len(scores) != len(item.attributes):
                raise KnowledgeError(
                    f"the object {item.name!r} has {len(item.attributes)} attributes "
                    f"but {len(scores)} attribute scores"
                )
            for j, attribute in enumerate(item.attributes):
                own.append((_score_key(scores[j] if scores else None), i, self._clean(attribute)))
        own.sort()
        for _, i, attribute in own:
            yield (attribute, names[i]), (i,)
        if self._limits.hypernyms:
            chains = [(i, self._attribute_hypernyms(attribute)) for _, i, attribute in own]
            chains += [
                (i, tuple(map(self._clean, item.attribute_hypernyms))) for i, item in kept.items()
            ]
            for i, hypernym in _round_robin(chains):
                yield (hypernym, names[i]), (i,)

    def _relation_rows(
        self, kept: dict[int, SceneObject], names: list[str], index: dict[str, int]
    ) -> Iterator[Row]:
        edges = []
        for i, item in kept.items():
            for edge in item.relations:
                if (j := index.get(edge.object)) is not None:
                    predicate = self._clean(edge.name)
                    edges.append(
                        (predicate in _LEFT_RIGHT, _score_key(edge.score), i, j, predicate)
                    )
        edges.sort()
        for _, _, i, j, predicate in edges:
            yield (names[i], predicate, names[j]), (i, j)


def _clean(label: str) -> str:
    if not (cleaned := clean_label(label)):
        raise KnowledgeError("a name, attribute or predicate is blank; name it or remove it")
    if len(cleaned) > MAX_LABEL_CHARS:
        raise KnowledgeError(
            f"the label {cleaned[:30]!r}... is longer than {MAX_LABEL_CHARS} characters; shorten it"
        )
    return cleaned


def _score_key(score: float | None) -> float:
    """Sorts the best score first. An annotation has no score, and is certain."""
    return -1.0 if score is None else -score


def _round_robin(chains: Sequence[tuple[int, Sequence[str]]]) -> Iterator[tuple[int, str]]:
    """Every object's first hypernym before any object's second, so that a cut is shared out."""
    for depth in range(max((len(chain) for _, chain in chains), default=0)):
        for i, chain in chains:
            if depth < len(chain):
                yield i, chain[depth]
