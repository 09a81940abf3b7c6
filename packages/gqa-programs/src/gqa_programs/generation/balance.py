"""Rejects questions whose answer could be guessed from the questions accepted before them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from random import Random

_STEP = 0.1  # how far one accepted question moves each of its words' leans
_HEAD = 0.7  # one answer is accepted freely until it has this many for each of all the others
_SLACK = 2


class Balance:
    """Its memory grows with the number of distinct word pairs, not with the questions."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._leans: dict[tuple[str, ...], float] = {}
        self._answers: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        self._totals: Counter[tuple[str, ...]] = Counter()

    def accepts(self, type_name: str, about: Sequence[str], answer: str) -> bool:
        """`about` has the words that the question turns on. An accepted question is counted."""
        if answer in ("yes", "no"):
            return self._accepts_binary(type_name, about, 1 if answer == "yes" else -1)
        group = (type_name, *about)
        answers = self._answers[group]
        count = answers[answer]
        if self._rng.random() * (count + 1) > _HEAD * (self._totals[group] - count) + _SLACK:
            return False
        answers[answer] += 1
        self._totals[group] += 1
        return True

    def _accepts_binary(self, type_name: str, about: Sequence[str], sign: int) -> bool:
        """Each word and word pair has a lean, which is its surplus of "yes" over "no" so far.

        A question that would add to the total lean is rejected more often the larger that is.
        """
        leans = self._leans
        features = [(type_name,), *[(type_name, word) for word in about], *combinations(about, 2)]
        lean = sign * sum([leans.get(feature, 0.0) for feature in features])
        if lean > 0 and self._rng.random() > math.exp(-lean):
            return False
        for feature in features:
            leans[feature] = leans.get(feature, 0.0) + sign * _STEP
        return True
