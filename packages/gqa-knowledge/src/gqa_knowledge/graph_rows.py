"""Which rows scene graphs give, in which order, and which are cut."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from gqa_vocab import Ontology, Vocabulary

from gqa_knowledge.graph_columns import Array, GraphColumns, Labels
from gqa_knowledge.limits import RowLimits
from gqa_knowledge.streams import offsets_of, sort_strings

# GQA computes these two from the boxes. They are nine in ten of its edges.
_LEFT_RIGHT = ("to the left of", "to the right of")

_ontology = cache(Ontology.load)


class Rows(NamedTuple):
    """One stream's rows, with labels and objects numbered as in `GraphColumns`."""

    labels: Array  # (rows, slots)
    objects: Array  # (rows, k)
    probs: Array  # (rows,)
    hypernyms: Array  # (rows,)

    def select(self, index: Array) -> "Rows":
        return Rows(*(column[index] for column in self))


class GraphRows:
    """Makes the rows of many graphs at once.

    Attributes:
        image: (objects,), each object's image.
        position: (objects,), its position among that image's objects.
    """

    def __init__(self, columns: GraphColumns, vocabulary: Vocabulary, limits: RowLimits) -> None:
        self._columns = columns
        self._vocabulary = vocabulary
        self._limits = limits
        self._texts = list(columns.labels)
        _, self._text_rank = sort_strings(self._texts)  # breaks ties as the labels' text would
        self.image = np.arange(len(columns.counts)).repeat(columns.counts)
        self.position = _position_in_group(self.image)
        self._names = columns.names.arrays()
        # An object whose name is cut leaves the other streams too, so no row points at nothing.
        identity = self._names.label if limits.distinct else self.position
        first, inverse = _unique(self.image, identity)
        within_limit = _position_in_group(self.image[first]) < limits.objects
        self._kept = within_limit[inverse]

    def candidates(self) -> list[Rows]:
        """Returns each stream's rows before `cut`: image after image, and best first."""
        streams = [self._objects(), self._attributes(), self._relations()]
        return [rows.select(self.image_of(rows).argsort(stable=True)) for rows in streams]

    def cut(self, rows: Rows, limit: int) -> Rows:
        """Keeps each image's first `limit` rows. With `distinct`, equal rows count once."""
        if self._limits.distinct:
            rows = rows.select(_first_of_each(self.image_of(rows), *rows.labels.T))
        return rows.select(_position_in_group(self.image_of(rows)) < limit)

    def image_of(self, rows: Rows) -> Array:
        """Returns each row's image."""
        images: Array = self.image[rows.objects[:, 0]]
        return images

    def _objects(self) -> Rows:
        """Returns (name) rows: the objects' best names, their other names, then hypernyms."""
        best = self._of_kept_objects(self._names)
        others = self._of_kept_objects(self._columns.name_probs.arrays())
        others = self._without_best_name(others)
        others = others.select((-others.prob).argsort(stable=True))
        names = _sum_duplicates(best.join(others))

        # The graph's own hypernyms start the chain of its object's best name.
        listed = self._of_kept_objects(self._columns.hypernyms.arrays())
        listed = listed._replace(prob=self._names.prob[listed.owner])
        chain, inherited = self._inherit(names, self._name_hypernyms)
        chain = np.concatenate([np.searchsorted(best.owner, listed.owner), chain])
        hypernyms = self._order_hypernyms(listed.join(inherited), chain)
        hypernyms = self._without_best_name(hypernyms)

        is_best = np.arange(len(names.prob)) < len(best.prob)
        names = names.select(is_best | self._is_likely(names))
        names, is_hypernym = _with_hypernyms(names, hypernyms)
        return Rows(names.label[:, None], names.owner[:, None], names.prob, is_hypernym)

    def _attributes(self) -> Rows:
        """Returns (attribute, name) rows by falling probability, then hypernyms."""
        attributes = self._given_objects(self._columns.attributes.arrays())
        distributions = self._columns.attribute_probs.arrays()
        if len(distributions.label):  # a distribution says more than the list of best guesses
            attributes = distributions.join(attributes)
            attributes = attributes.select(_first_of_each(attributes.owner, attributes.label))
        attributes = self._of_kept_objects(attributes.select(self._is_likely(attributes)))
        priority = self._priority(attributes.prob, attributes.owner)
        order = np.lexsort((self._text_rank[attributes.label], attributes.owner, -priority))
        attributes = attributes.select(order)

        # The graph's own hypernyms make one more chain for each object.
        chain, inherited = self._inherit(attributes, self._attribute_hypernyms)
        listed = self._of_kept_objects(self._columns.attribute_hypernyms.arrays())
        chain = np.concatenate([chain, len(attributes.label) + listed.owner])
        hypernyms = self._order_hypernyms(inherited.join(listed), chain)

        attributes, is_hypernym = _with_hypernyms(attributes, hypernyms)
        labels = np.stack([attributes.label, self._names.label[attributes.owner]], 1)
        rows = Rows(labels, attributes.owner[:, None], attributes.prob, is_hypernym)
        return rows.select(_first_of_each(attributes.owner, attributes.label))

    def _relations(self) -> Rows:
        """Returns (subject, predicate, object) rows by falling probability, left and right last."""
        targets = np.asarray(self._columns.targets)
        edges = self._given_objects(self._columns.edges.arrays(), targets)
        kept = self._kept[edges.owner] & self._kept[targets] & self._is_likely(edges)
        subject, predicate, probs = edges.select(kept)
        target = targets[kept]

        is_left_right = np.array([text in _LEFT_RIGHT for text in self._texts], bool)[predicate]
        key = _sort_key(subject, self.position[target], self._text_rank[predicate])
        order = np.lexsort((key, -self._priority(probs, subject, target), is_left_right))
        names = self._names.label
        rows = Rows(
            labels=np.stack([names[subject], predicate, names[target]], 1),
            objects=np.stack([subject, target], 1),
            probs=probs,
            hypernyms=np.zeros(len(probs), bool),
        )
        return rows.select(order[_first_of_each(key[order])])

    def _name_hypernyms(self, name: str) -> list[int]:
        hypernyms = list(self._vocabulary.object_hypernyms(name))
        if self._limits.categories:
            hypernyms += _ontology().categories(name)
        return list(map(self._columns.name_id, hypernyms))

    def _attribute_hypernyms(self, attribute: str) -> list[int]:
        hypernyms = self._vocabulary.attribute_hypernyms(attribute)
        return list(map(self._columns.label_id, hypernyms))

    def _given_objects(self, labels: Labels, targets: Array | None = None) -> Labels:
        """Divides an attribute's or an edge's score by its objects' scores, which it includes."""
        if not self._limits.probabilities:
            return labels
        scores = np.asarray(self._columns.scores)
        product = scores[labels.owner]
        if targets is not None:
            product = product * scores[targets]
        return labels._replace(prob=(labels.prob / product.clip(min=1e-12)).clip(max=1))

    def _priority(self, probs: Array, *objects: Array) -> Array:
        """Returns what a stream's rows are sorted by, given their probabilities and objects."""
        if not self._limits.by_score:
            return probs
        scores = np.asarray(self._columns.scores)
        return np.asarray(probs * np.prod([scores[each] for each in objects], 0))

    def _of_kept_objects(self, labels: Labels) -> Labels:
        return labels.select(self._kept[labels.owner])

    def _without_best_name(self, names: Labels) -> Labels:
        return names.select(names.label != self._names.label[names.owner])

    def _is_likely(self, labels: Labels) -> Array:
        least = self._limits.min_probability if self._limits.probabilities else -np.inf
        return labels.prob >= least

    def _inherit(
        self, labels: Labels, hypernyms_of: Callable[[str], Sequence[int]]
    ) -> tuple[Array, Labels]:
        """Replaces each label by its chain of hypernyms, and first returns each hypernym's chain.

        A chain is numbered by its label's position in `labels`.
        """
        distinct, inverse = np.unique(labels.label, return_inverse=True)
        lists = [hypernyms_of(self._texts[label]) for label in distinct.tolist()]
        offsets = offsets_of([len(hypernyms) for hypernyms in lists])
        table = np.array([hypernym for hypernyms in lists for hypernym in hypernyms], np.int64)
        chain = np.arange(len(inverse)).repeat(np.diff(offsets)[inverse])
        inherited = table[offsets[inverse[chain]] + _position_in_group(chain)]
        return chain, labels.select(chain)._replace(label=inherited)

    def _order_hypernyms(self, hypernyms: Labels, chain: Array) -> Labels:
        """Puts every chain's first hypernym before any chain's second, so that all share a cut.

        A hypernym's probability is the sum over the chains of its object that lead to it.
        """
        if not self._limits.hypernyms:
            return hypernyms.select(np.zeros(len(chain), bool))
        order = chain.argsort(stable=True)
        depth = _position_in_group(chain[order])
        order = order[depth.argsort(stable=True)]
        order = order[_first_of_each(chain[order], hypernyms.label[order])]
        hypernyms = _sum_duplicates(hypernyms.select(order))
        return hypernyms.select(self._is_likely(hypernyms))


def _with_hypernyms(own: Labels, hypernyms: Labels) -> tuple[Labels, Array]:
    """Joins the two, and returns a mask that is True at the hypernyms."""
    joined = own.join(hypernyms)
    return joined, np.arange(len(joined.label)) >= len(own.label)


def _sum_duplicates(labels: Labels) -> Labels:
    """Keeps the first of each object's equal labels, with the sum of their probabilities."""
    first, inverse = _unique(labels.owner, labels.label)
    sums = np.bincount(inverse, labels.prob, len(first))
    return labels.select(first)._replace(prob=sums)


def _sort_key(*columns: Array) -> Array:
    """Returns one number for each row, which sorts as the columns do."""
    sizes = [int(column.max(initial=0)) + 1 for column in columns]
    return np.asarray(np.ravel_multi_index(columns, sizes))


def _unique(*columns: Array) -> tuple[Array, Array]:
    """Returns the rows that repeat no earlier one, in order, and which of them each row equals."""
    keys, group = np.unique(_sort_key(*columns), return_inverse=True)
    first = np.full(len(keys), len(group))
    np.minimum.at(first, group, np.arange(len(group)))
    is_first = np.zeros(len(group), bool)
    is_first[first] = True
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first[group]]


def _first_of_each(*columns: Array) -> Array:
    """Returns the rows that repeat no earlier one, in order."""
    first, _ = _unique(*columns)
    return first


def _position_in_group(groups: Array) -> Array:
    """Returns each row's position within its group. The groups are sorted."""
    positions: Array = np.arange(len(groups)) - offsets_of(np.bincount(groups))[groups]
    return positions
