"""Technique 1: plural object names merge into their singulars.

The head noun becomes singular ("tennis balls", "teeth") if the result is a known noun. Nouns such
as "bus" and "glasses" do not change.
"""

import re
from collections.abc import Collection

from gqa_vocab.phrases import spellings, split_head
from gqa_vocab.table import Table
from gqa_vocab.wordnet import WordNet

# Tried in order, so that "vases" is a vase before it is a vas, and "cookies" no cooky.
_ENDINGS = (
    (r"(?<!s)s$", ""),
    (r"(?<=[sxzo])es$|(?<=[cs]h)es$", ""),
    (r"ies$", "y"),
    (r"lves$", "lf"),
    (r"men$", "man"),
)
# Nouns that WordNet lists with these endings are singular: glass, bus, iris, gas.
_SINGULAR_ENDINGS = ("ss", "us", "is", "as")
_LAST_WORD = re.compile(r"[^\s_-]*$")


class Plurals:
    """Singulars for the names of one list, which is itself evidence of what is a word."""

    def __init__(self, wordnet: WordNet, table: Table, names: Collection[str]) -> None:
        self._wordnet = wordnet
        self._fixed = table.singulars
        self._names = frozenset(names)
        self._heads = {_split(name)[1] for name in [*names, *table.objects.definitions]}

    def singular(self, name: str) -> str:
        """Return a form that is its own singular, even where a table's entries form a chain."""
        seen = [name]
        shorter = self._step(name)
        while shorter not in seen:
            seen.append(shorter)
            shorter = self._step(shorter)
        return min(seen[seen.index(shorter) :])

    def _step(self, name: str) -> str:
        for form in spellings(name):
            if form in self._fixed:
                return name if self._fixed[form] == form else self._fixed[form]
        before, head, after = _split(name)
        if before:
            # "Glasses" stays, but "wine glasses" has a singular.
            for form in _regular(head):
                if self._is_compound(before + form):
                    return before + form + after
        return before + self._word(head) + after

    def _is_compound(self, phrase: str) -> bool:
        listed = (self._wordnet.has(form, "n") for form in spellings(phrase))
        return phrase in self._names or any(listed)

    def _word(self, word: str) -> str:
        if word in self._fixed:
            return self._fixed[word]
        irregular = self._wordnet.irregular_plurals().get(word, [])
        is_noun = self._wordnet.has(word, "n")
        if word in irregular or (is_noun and word.endswith(_SINGULAR_ENDINGS)):
            return word
        candidates = irregular + _regular(word)
        # Names of people do not count as nouns here: "bunches" is not the plural of Bunche.
        nouns = [form for form in candidates if self._wordnet.senses(form)]
        known = [form for form in candidates if form in self._heads]
        both = [form for form in known if form in nouns]
        best_first = [*both, *nouns, *known, word]
        return best_first[0]


def _split(name: str) -> tuple[str, str, str]:
    """Return the text before the word that takes the plural, that word, and the text after it."""
    end = len(" ".join(split_head(name)[0]))
    before = _LAST_WORD.sub("", name[:end])
    return before, name[len(before) : end], name[end:]


def _regular(word: str) -> list[str]:
    """Return the singulars that the regular endings allow."""
    forms = [re.sub(old, new, word) for old, new in _ENDINGS if re.search(old, word)]
    return [form for form in forms if len(form) > 1]
