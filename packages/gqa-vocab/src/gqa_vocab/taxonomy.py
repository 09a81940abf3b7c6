"""Technique 2: the labels of a list that are also true of whatever bears one of them."""

import re
from collections.abc import Callable, Iterable, Mapping

from gqa_vocab.errors import VocabError
from gqa_vocab.table import Senses, listed
from gqa_vocab.wordnet import WordNet

_SENSE = re.compile(r".+\.[a-z]\.\d+")

Guess = Callable[[str], tuple[list[str], list[str]]]
"""Rules for a label that the table does not define: the senses it means, and what it is a kind of."""


class Taxonomy:
    """One graph of labels and WordNet senses, in which every edge reads "is a"."""

    def __init__(self, wordnet: WordNet, table: Senses, guess: Guess) -> None:
        self._wordnet = wordnet
        self._guess = guess
        self._means, self._is_a, self._covers, self._excludes = (
            {self._node(key): [self._node(v) for v in listed(value)] for key, value in part.items()}
            for part in (table.means, table.is_a, table.covers, table.excludes)
        )
        self._edges: dict[str, list[str]] = {}

    def _node(self, name: str) -> str:
        if not _SENSE.fullmatch(name):
            return name
        sense = self._wordnet.canonical(name)
        if sense is None:
            raise VocabError(f"the sense table names {name}, which is no noun sense in WordNet 3.0")
        return sense

    def _definition(self, label: str) -> tuple[list[str], list[str]]:
        if label in self._means or label in self._is_a:
            return self._means.get(label, []), self._is_a.get(label, [])
        return self._guess(label)

    def _parents(self, node: str) -> list[str]:
        if node not in self._edges:
            if _SENSE.fullmatch(node) and self._wordnet.canonical(node):
                parents = self._is_a[node] if node in self._is_a else self._wordnet.parents(node)
            else:
                means, is_a = self._definition(node)
                parents = means + is_a
            self._edges[node] = parents
        return self._edges[node]

    def _ancestors(self, label: str) -> dict[str, int]:
        """Everything that the label leads to, with its distance."""
        distance = {label: 0}
        queue = [label]
        for node in queue:
            for parent in self._parents(node):
                if parent not in distance:
                    distance[parent] = distance[node] + 1
                    queue.append(parent)
        return distance

    def hypernyms(self, labels: Iterable[str]) -> Mapping[str, tuple[str, ...]]:
        """For each label, the others that are true of it, the nearest first."""
        labels = list(labels)
        named: dict[str, list[str]] = {}
        for label in labels:
            for node in (label, *self._definition(label)[0], *self._covers.get(label, ())):
                named.setdefault(node, []).append(label)
        above: dict[str, list[str]] = {}
        for label in labels:
            distance = self._ancestors(label)
            reached = sorted(
                (far, name) for n, far in distance.items() for name in named.get(n, ())
            )
            above[label] = [
                name
                for name in dict.fromkeys(name for _, name in reached)
                if distance.keys().isdisjoint(self._excludes.get(name, ()))
            ]
        # Labels that lead to each other are synonyms (sofa, couch), and a label leads to itself.
        return {
            label: tuple(name for name in names if name != label and label not in above[name])
            for label, names in above.items()
        }
