"""Makes a `GraphBatch` from graphs and word ids, in NumPy, so that a loader can work ahead.

Dimensions: B questions, S words.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gqa_graph.batch import (
    ATTRIBUTE,
    HYPERNYM,
    KINDS,
    NAME,
    PREDICATE,
    Edges,
    Facts,
    GraphBatch,
    Nodes,
    Terms,
    Words,
)
from gqa_graph.config import GraphError
from gqa_graph.graphs import Graphs, check_range
from gqa_graph.layout import Layout, make_groups
from gqa_graph.rounding import rounded

Array = NDArray[Any]


def collate(
    graphs: Graphs, ids: Tensor, word_mask: Tensor, image: Tensor | None = None
) -> GraphBatch:
    """Checks its inputs, and gives each question its own copy of its graph.

    Args:
        ids: (B, S) each word's row in `Vectors.words`.
        word_mask: (B, S), True at real words.
        image: (B,) each question's image. With None, question b is about image b.
    """
    graphs.check()
    asked = _question_images(ids, word_mask, image, len(graphs.counts))
    sizes, mask = _array(graphs.counts), _array(word_mask)
    order = np.argsort(-(mask.sum(1) + sizes[asked]), kind="stable")
    asked, lengths = asked[order], mask.sum(1)[order]
    layout, first_slot = _layout(order, lengths, sizes[asked])
    words, word_rows = _words(_array(ids), mask, order)

    lists = graphs.other_names, graphs.attributes, graphs.hypernyms, graphs.edges
    labels = np.concatenate([_array(graphs.names), *(_array(rows)[:, 1] for rows in lists)])
    label_rows, number = _renumbering("label", labels)
    copier = _Copier(graphs, asked, number)
    nodes = copier.nodes(first_slot + 1 + lengths)
    facts, fact_terms = copier.facts(nodes, len(layout.token))
    edges, edge_terms = copier.edges(layout, 1 + lengths)
    terms = Terms(*map(torch.cat, zip(fact_terms, edge_terms, strict=True)))
    needs = _end(word_rows), _end(label_rows), _end(_array(nodes.region))
    rows = _tensor(asked), _tensor(word_rows), _tensor(label_rows)
    return GraphBatch(layout, words, nodes, facts, terms, edges, len(sizes), *rows, needs)


class _Copier:
    """Copies the graph of image `asked[b]` for question b, with its labels renumbered."""

    def __init__(self, graphs: Graphs, asked: Array, number: Array) -> None:
        self._graphs, self._asked, self._number = graphs, asked, number
        self._labels = int(number.max(initial=0)) + 1
        self._probs = graphs.probabilities()
        self._sizes = sizes = _array(graphs.counts)
        self._owner, self._place = _spread(sizes)
        self._shift = _starts(sizes[asked]) - _starts(sizes)[asked]  # from a node to its copy

    def nodes(self, first_slot: Array) -> Nodes:
        graphs, probs, counts = self._graphs, self._probs, self._sizes[self._asked]
        question, place = _spread(counts)
        source = np.arange(len(question)) - self._shift[question]
        regions = (
            np.full_like(self._owner, -1) if graphs.regions is None else _array(graphs.regions)
        )
        confidence = np.stack([_array(probs.scores), _array(probs.names)], 1)
        copied = self._number[_array(graphs.names)], _array(graphs.boxes), confidence, regions
        parts = question, place, first_slot[question] + place, *(part[source] for part in copied)
        return Nodes(int(counts.max()), *map(_tensor, parts))

    def facts(self, nodes: Nodes, slots: int) -> tuple[Facts, Terms]:
        graphs, (scores, *probs, _) = self._graphs, map(_array, self._probs)
        named = np.stack([np.arange(len(self._owner)), _array(graphs.names)], 1)
        lists = named, *map(_array, (graphs.other_names, graphs.attributes, graphs.hypernyms))
        kind = np.repeat([NAME, NAME, ATTRIBUTE, HYPERNYM], list(map(len, lists)))
        node, label = np.concatenate(lists).T
        question, row = self._copies(node, node * len(KINDS) + kind)
        node, kind, probability = node[row], kind[row], np.concatenate(probs)[row]
        weight = np.where(kind == ATTRIBUTE, probability, probability * np.sqrt(scores[node]))
        terms, term = self._terms(question, kind, label[row], weight)
        node += self._shift[question]
        namesakes = np.unique(term * self._labels + _array(nodes.name)[node], return_inverse=True)[
            1
        ]
        cell = _array(nodes.slot)[node] * len(KINDS) + kind
        counts = np.bincount(node), np.bincount(cell, minlength=slots * len(KINDS))
        parts = node, term, namesakes, probability, weight, *map(_starts, counts)
        return Facts(*map(_tensor, parts)), terms

    def edges(self, layout: Layout, first_place: Array) -> tuple[Edges, Terms]:
        triples = _array(self._graphs.edges)
        question, row = self._copies(triples[:, 0], triples[:, 0])
        label, ends, probability = (
            triples[row, 1],
            triples[row, ::2].T,
            _array(self._probs.edges)[row],
        )
        terms, term = self._terms(question, PREDICATE, label, probability)
        counts = np.bincount(_array(terms.question), minlength=1)
        most = rounded(int(counts.max()), 4)
        cell = _array(terms.question) * most + _spread(counts)[1]

        sizes, widths = np.array(layout.groups).T
        group, member = (part[question] for part in _spread(sizes))
        places = first_place[question] + self._place[ends]
        pairs = (member * widths[group] + places) * widths[group] + places[::-1]
        nodes = ends + self._shift[question]
        parts = cell, cell[term], self._number[label], nodes, pairs.T, probability
        by_group = tuple(np.bincount(group, minlength=len(sizes)).tolist())
        return Edges(by_group, most, *map(_tensor, parts)), terms

    def _copies(self, node: Array, key: Array) -> tuple[Array, Array]:
        """For rows about these nodes: each copy's question and row, by question and then key."""
        held = np.bincount(self._owner[node], minlength=len(self._sizes))
        question, place = _spread(held[self._asked])
        return question, key.argsort(kind="stable")[_starts(held)[self._asked][question] + place]

    def _terms(
        self, question: Array, kind: Array | int, label: Array, weight: Array
    ) -> tuple[Terms, Array]:
        """The distinct terms of some facts or edges, and which one each of those has."""
        shape = len(self._asked), PREDICATE + 1, self._labels
        key = (question * shape[1] + kind) * shape[2] + self._number[label]
        keys, term = np.unique(key, return_inverse=True)
        total = np.bincount(term, weight).astype(np.float32).clip(max=1)
        return Terms(*map(_tensor, (*np.unravel_index(keys, shape), total))), term


def _question_images(ids: Tensor, mask: Tensor, image: Tensor | None, images: int) -> Array:
    if ids.dtype != torch.int64 or ids.ndim != 2 or not ids.numel():
        raise GraphError(
            "ids must be int64 (questions, words) and not empty, "
            f"not {ids.dtype} {tuple(ids.shape)}"
        )
    if mask.dtype != torch.bool or mask.shape != ids.shape:
        raise GraphError(
            f"word_mask must be bool {tuple(ids.shape)}, not {mask.dtype} {tuple(mask.shape)}"
        )
    if image is None:
        if images != len(ids):
            raise GraphError(f"{len(ids)} questions about {images} images: pass `image`")
        return np.arange(images)
    if image.shape != (len(ids),):
        raise GraphError(f"image must be ({len(ids)},), not {tuple(image.shape)}")
    check_range("image", "image", image, images)
    return _array(image.long())


def _layout(order: Array, lengths: Array, counts: Array) -> tuple[Layout, Array]:
    """The layout, and each question's first slot."""
    groups = make_groups((1 + lengths + counts).tolist())
    sizes, widths = np.array(groups).T
    question, place = _spread(widths.repeat(sizes))
    is_word = (place > 0) & (place <= lengths[question])
    is_node = (place > lengths[question]) & (place <= (lengths + counts)[question])
    filled = np.concatenate([np.flatnonzero(part) for part in (place == 0, is_word, is_node)])
    tokens = rounded(len(filled) + 1)
    token = np.full_like(place, tokens - 1)
    token[filled] = np.arange(len(filled))
    parts = map(_tensor, (order, order.argsort(), token, is_word, is_node))
    return Layout(groups, tokens, *parts), filled[: len(order)]


def _words(ids: Array, mask: Array, order: Array) -> tuple[Words, Array]:
    """The questions' words, and the rows of the word vectors that they use."""
    lengths = mask.sum(1)[order]
    kept = np.arange(rounded(int(lengths.max()), 4)) < lengths[:, None]
    source, numbered = np.zeros((2, *kept.shape), np.int64)
    source[kept] = np.arange(mask.size).reshape(mask.shape)[order][mask[order]]
    spoken = ids.ravel()[source[kept]]
    rows, number = _renumbering("word", spoken)
    numbered[kept] = number[spoken]
    parts = map(_tensor, (source, kept, numbered, np.flatnonzero(kept)))
    return Words((len(ids), ids.shape[1]), *parts), rows


def _renumbering(kind: str, values: Array) -> tuple[Array, Array]:
    """The distinct values, and a table from each value to its place among them."""
    if values.min(initial=0) < 0:
        raise GraphError(f"there is no {kind} {values.min()}; rows are numbered from 0")
    used = np.bincount(values) > 0
    return np.flatnonzero(used), used.cumsum() - 1


def _end(rows: Array) -> int:
    return int(rows.max(initial=-1)) + 1


def _starts(counts: Array) -> Array:
    starts: Array = counts.cumsum() - counts
    return starts


def _spread(counts: Array) -> tuple[Array, Array]:
    """For groups of these sizes, each member's group and its place within it."""
    group = np.arange(len(counts)).repeat(counts)
    return group, np.arange(len(group)) - _starts(counts).repeat(counts)


def _array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def _tensor(array: Array) -> Tensor:
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype
    return torch.from_numpy(np.ascontiguousarray(array, dtype))
