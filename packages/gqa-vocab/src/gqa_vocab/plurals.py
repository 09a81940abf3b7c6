"""Technique 1: plural object names merge into their singulars."""

import re
from collections.abc import Collection

from gqa_vocab.phrases import split_head
from gqa_vocab.table import Table
from gqa_vocab.wordnet import WordNet

# Tried in order, so that "vases" is a vase before it is a vas, and "cookies" no cooky.
_ENDINGS = (
    (r"(?<!s)s$", ""),
    (r"(?<=[sxzo])es$|(?<=[cs]h)es$", ""),
    (r"ies$", "y"),
    (r"men$", "man"),
)
# Endings of singulars: glass, bus, iris.
_SINGULAR_ENDINGS = ("ss", "us", "is")


class Plurals:
    """Singulars for the names of one list, which is itself evidence of what is a word."""

    def __init__(self, wordnet: WordNet, table: Table, names: Collection[str]) -> None:
        self._wordnet = wordnet
        self._fixed = table.singulars
        self._names = frozenset(names)
        self._heads = {split_head(name)[0][-1] for name in names}

    def singular(self, name: str) -> str:
        """A form that is its own singular, even where a table's entries form a chain."""
        seen = [name]
        while (shorter := self._step(seen[-1])) not in seen:
            seen.append(shorter)
        return min(seen[seen.index(shorter) :])

    def _step(self, name: str) -> str:
        if name in self._fixed:
            return self._fixed[name]
        (*before, head), after = split_head(name)
        stem, joint, last = head.rpartition("-")
        head = stem + joint + self._word(last)
        return " ".join([*before, head, *after])

    def _word(self, word: str) -> str:
        if word in self._fixed:
            return self._fixed[word]
        irregular = self._wordnet.irregular_singulars(word)
        if word in irregular:
            return word
        regular = [re.sub(old, new, word) for old, new in _ENDINGS if re.search(old, word)]
        candidates = [form for form in irregular + regular if len(form) > 1]
        is_noun = self._wordnet.has(word, "n")
        if is_noun and word.endswith(_SINGULAR_ENDINGS):
            return word
        for form in candidates:
            if form in self._heads:
                return form
        if is_noun and not word.endswith("s"):
            return word
        return next((form for form in candidates if self._wordnet.has(form, "n")), word)
