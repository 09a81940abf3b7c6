"""Which rows scene graphs give, in which order, and which are cut."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from gqa_vocab import Ontology, Vocabulary

from gqa_knowledge.graph_columns import Array, Facts, GraphColumns
from gqa_knowledge.limits import RowLimits
from gqa_knowledge.streams import offsets_of, sort_strings

# GQA computes these two from the boxes. They are nine in ten of its edges.
_LEFT_RIGHT = ("to the left of", "to the right of")

_ontology = cache(Ontology.load)


class Rows(NamedTuple):
    labels: Array  # (rows, slots)
    objects: Array  # (rows, k)
    probs: Array  # (rows,)
    hypernyms: Array  # (rows,)

    def select(self, index: Array) -> "Rows":
        return Rows(*(column[index] for column in self))


class GraphRows:
    """The rows of many graphs at once. Labels and objects are numbered as in `GraphColumns`."""

    def __init__(self, columns: GraphColumns, vocabulary: Vocabulary, limits: RowLimits) -> None:
        self._columns, self._vocabulary, self._limits = columns, vocabulary, limits
        self._texts = list(columns.labels)
        self._rank = sort_strings(self._texts)[1]  # breaks ties as the labels' text would
        self.image = np.arange(len(columns.counts)).repeat(columns.counts)
        self.place = _places(self.image)
        self._names = columns.names.facts()
        # An object whose name is cut leaves the other streams too, so no row points at nothing.
        keys = self.image, self._names.label if limits.distinct else self.place
        first, group = _firsts(*keys)
        self._kept = (_places(self.image[first]) < limits.objects)[group]

    def candidates(self) -> list[Rows]:
        """Each stream's rows, image after image and best first, before they are merged and cut."""
        streams = self._objects(), self._attributes(), self._relations()
        return [
            rows.select(self.image[rows.objects[:, 0]].argsort(stable=True)) for rows in streams
        ]

    def cut(self, rows: Rows, limit: int) -> Rows:
        if self._limits.distinct:
            rows = rows.select(_firsts(self.image[rows.objects[:, 0]], *rows.labels.T)[0])
        return rows.select(_places(self.image[rows.objects[:, 0]]) < limit)

    def _objects(self) -> Rows:
        limits, columns, own = self._limits, self._columns, self._of_kept(self._names)
        others = self._of_kept(columns.name_probs.facts())
        others = _best_first(others.select(others.label != self._names.label[others.owner]))
        names = _summed(own.join(others))
        listed = self._of_kept(columns.hypernyms.facts())
        listed = listed._replace(prob=self._names.prob[listed.owner])

        def parents(name: str) -> list[int]:
            categories = _ontology().categories(name) if limits.categories else ()
            found = (*self._vocabulary.object_hypernyms(name), *categories)
            return list(map(columns.name_id, found))

        # The graph's own hypernyms start the chain of its object's best name.
        chain, inherited = self._inherit(names, parents)
        chain = np.concatenate([np.searchsorted(own.owner, listed.owner), chain])
        hypernyms = self._hypernyms(listed.join(inherited), chain)
        hypernyms = hypernyms.select(hypernyms.label != self._names.label[hypernyms.owner])
        likely = (np.arange(len(names.prob)) < len(own.prob)) | self._likely(names)
        facts, flags = _with_hypernyms(names.select(likely), hypernyms)
        return Rows(facts.label[:, None], facts.owner[:, None], facts.prob, flags)

    def _attributes(self) -> Rows:
        columns = self._columns
        own, spread = (
            self._given_objects(columns.attributes.facts()),
            columns.attribute_probs.facts(),
        )
        if len(spread.label):  # a distribution says more than the list of best guesses
            own = spread.join(own)
            own = own.select(_firsts(own.owner, own.label)[0])
        own = self._of_kept(own.select(self._likely(own)))
        own = own.select(np.lexsort((self._rank[own.label], own.owner, -own.prob)))

        def parents(attribute: str) -> list[int]:
            return list(map(columns.label_id, self._vocabulary.attribute_hypernyms(attribute)))

        chain, inherited = self._inherit(own, parents)
        listed = self._of_kept(columns.attribute_hypernyms.facts())
        chain = np.concatenate([chain, len(own.label) + listed.owner])
        facts, flags = _with_hypernyms(own, self._hypernyms(inherited.join(listed), chain))
        labels = np.stack([facts.label, self._names.label[facts.owner]], 1)
        rows = Rows(labels, facts.owner[:, None], facts.prob, flags)
        return rows.select(_firsts(facts.owner, facts.label)[0])

    def _relations(self) -> Rows:
        edges, targets = self._columns.edges.facts(), np.asarray(self._columns.targets)
        edges = self._given_objects(edges, targets)
        kept = self._kept[edges.owner] & self._kept[targets] & self._likely(edges)
        (subject, predicate, probs), target = edges.select(kept), targets[kept]
        sideways = np.array([text in _LEFT_RIGHT for text in self._texts], bool)[predicate]
        key = _key(subject, self.place[target], self._rank[predicate])
        order = np.lexsort((key, -probs, sideways))
        names = self._names.label
        labels = np.stack([names[subject], predicate, names[target]], 1)
        rows = Rows(labels, np.stack([subject, target], 1), probs, np.zeros_like(sideways))
        return rows.select(order[_firsts(key[order])[0]])

    def _given_objects(self, facts: Facts, *others: Array) -> Facts:
        """An attribute's or an edge's score includes its objects' scores. This takes them out."""
        if not self._limits.probabilities:
            return facts
        scores = np.asarray(self._columns.scores)
        both = np.prod([scores[objects] for objects in (facts.owner, *others)], axis=0)
        return facts._replace(prob=(facts.prob / both.clip(min=1e-12)).clip(max=1))

    def _of_kept(self, facts: Facts) -> Facts:
        return facts.select(self._kept[facts.owner])

    def _likely(self, facts: Facts) -> Array:
        limits = self._limits
        return facts.prob >= (limits.min_probability if limits.probabilities else -np.inf)

    def _inherit(
        self, facts: Facts, parents: Callable[[str], Sequence[int]]
    ) -> tuple[Array, Facts]:
        """Each fact once for every parent of its label, and which fact that was."""
        labels, label = np.unique(facts.label, return_inverse=True)
        lists = [parents(self._texts[each]) for each in labels.tolist()]
        offsets = offsets_of([len(each) for each in lists])
        source = np.arange(len(label)).repeat(np.diff(offsets)[label])
        table = np.array([parent for each in lists for parent in each], np.int64)
        inherited = table[offsets[label[source]] + _places(source)]
        return source, facts.select(source)._replace(label=inherited)

    def _hypernyms(self, facts: Facts, chain: Array) -> Facts:
        """Every chain's first hypernym before any chain's second, so that a cut is shared out.
        A hypernym is as likely as the chains that lead to it together."""
        order = chain.argsort(stable=True)[: None if self._limits.hypernyms else 0]
        order = order[_places(chain[order]).argsort(stable=True)]
        order = order[_firsts(chain[order], facts.label[order])[0]]
        facts = _summed(facts.select(order))
        return facts.select(self._likely(facts))


def _with_hypernyms(own: Facts, hypernyms: Facts) -> tuple[Facts, Array]:
    facts = own.join(hypernyms)
    return facts, np.arange(len(facts.label)) >= len(own.label)


def _best_first(facts: Facts) -> Facts:
    return facts.select((-facts.prob).argsort(stable=True))


def _summed(facts: Facts) -> Facts:
    """The first of each object's equal labels, with the sum of their probabilities."""
    first, group = _firsts(facts.owner, facts.label)
    return facts.select(first)._replace(prob=np.bincount(group, facts.prob, len(first)))


def _key(*columns: Array) -> Array:
    """One number a row, which sorts as the columns do."""
    sizes = [int(column.max(initial=0)) + 1 for column in columns]
    return np.asarray(np.ravel_multi_index(columns, sizes))


def _firsts(*columns: Array) -> tuple[Array, Array]:
    """The rows that repeat no earlier one, in order, and which of them each row equals."""
    keys, group = np.unique(_key(*columns), return_inverse=True)
    first = np.full(len(keys), len(group))
    np.minimum.at(first, group, np.arange(len(group)))
    is_first = np.zeros(len(group), bool)
    is_first[first] = True
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first[group]]


def _places(groups: Array) -> Array:
    """Each row's place within its group. The groups are sorted."""
    places: Array = np.arange(len(groups)) - offsets_of(np.bincount(groups))[groups]
    return places
