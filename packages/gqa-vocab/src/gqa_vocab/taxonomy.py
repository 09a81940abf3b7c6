"""Technique 2: the labels of a list that are also true of whatever bears one of them.

A name takes its most frequent visible sense. A food is preferred to its plant ("banana"), an animal
to its substance ("alligator"), and a thing to a rare person sense ("mug"). A phrase that WordNet
lacks follows its head ("picnic table"), unless it is a likeness ("toy car") or a portion ("pizza
slice"). Synonyms are not hypernyms of each other. Drinks are not food, and jewellery is not
clothes.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection

from gqa_vocab.errors import VocabError
from gqa_vocab.table import Definition, Senses
from gqa_vocab.wordnet import WordNet

_SENSE = re.compile(r"\S+\.[nvasr]\.\d+")


class Taxonomy(ABC):
    """One graph of labels and WordNet senses, in which every edge reads "is a"."""

    def __init__(self, wordnet: WordNet, table: Senses) -> None:
        self.wordnet = wordnet
        self._definitions = {
            label: Definition(self._nodes(entry.means), self._nodes(entry.is_a))
            for label, entry in table.definitions.items()
        }
        self._covers = {label: self._nodes(nodes) for label, nodes in table.covers.items()}
        self._edges = {self._node(sense): self._nodes(up) for sense, up in table.parents.items()}

    @abstractmethod
    def guess(self, label: str) -> Definition:
        """Define, by general rules, a label that the table does not define."""

    def define(self, label: str) -> Definition:
        if label not in self._definitions:
            # Until the guess is made, so that a table that loops back to the label still ends.
            self._definitions[label] = Definition()
            self._definitions[label] = self.guess(label)
        return self._definitions[label]

    def is_a(self, label: str, kinds: Collection[str]) -> bool:
        ancestors = self._ancestors(label)
        return any(node in ancestors for kind in kinds for node in self._roots(kind))

    def hypernyms(self, labels: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Return, for each label, the others that are true of it, the nearest first."""
        labels_at: dict[str, list[str]] = {}
        for label in labels:
            for node in self._roots(label):
                labels_at.setdefault(node, []).append(label)
        above = {}
        for label in labels:
            found = []
            for node, distance in self._ancestors(label).items():
                found += [(distance, name) for name in labels_at.get(node, ())]
            above[label] = dict.fromkeys(name for _, name in sorted(found))
        # Labels that lead to each other are synonyms (sofa, couch), and each leads to itself.
        return {
            label: tuple(name for name in names if label not in above[name])
            for label, names in above.items()
        }

    def _roots(self, label: str) -> list[str]:
        """Return the nodes at or below which the label is true."""
        return [label, *self.define(label).means, *self._covers.get(label, ())]

    def _ancestors(self, label: str) -> dict[str, int]:
        """Return everything that the label leads to, with its distance."""
        distance = {label: 0}
        queue = [label]
        for node in queue:
            for parent in self._parents(node):
                if parent not in distance:
                    distance[parent] = distance[node] + 1
                    queue.append(parent)
        return distance

    def _parents(self, node: str) -> list[str]:
        if node in self._edges:
            return self._edges[node]
        if _SENSE.fullmatch(node) and self.wordnet.canonical(node):
            return self._edges.setdefault(node, self.wordnet.parents(node))
        definition = self.define(node)
        return definition.means + definition.is_a

    def _nodes(self, names: list[str]) -> list[str]:
        return [self._node(name) for name in names]

    def _node(self, name: str) -> str:
        if not _SENSE.fullmatch(name):
            return name
        sense = self.wordnet.canonical(name)
        if sense is None:
            raise VocabError(f"the sense table names {name}, which is no noun sense in WordNet 3.0")
        return sense
