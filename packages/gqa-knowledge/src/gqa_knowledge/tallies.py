"""A set of strings and a counter of integers, exact, and held in sorted numpy arrays.

Python's own would take about 90 bytes an entry, and full GQA has 14 million question ids and
about as many pairs of an image and a word.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class SeenIds:
    """Remembers ids at the cost of their own bytes. Nothing is hashed, so nothing collides."""

    def __init__(self) -> None:
        # By length in bytes: no padding, and numpy's blindness to trailing NULs cannot matter.
        self._runs: defaultdict[int, list[NDArray[np.bytes_]]] = defaultdict(list)

    def add(self, ids: Sequence[str]) -> NDArray[np.bool_]:
        """Add the ids; True marks each one that is met for the first time."""
        encoded = [id_.encode("utf-8", "surrogatepass") for id_ in ids]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        keys = np.array(encoded, object)
        fresh = np.zeros(len(ids), bool)
        for length in np.unique(lengths).tolist():
            places = np.flatnonzero(lengths == length)
            new, first = np.unique(keys[places].astype(f"S{max(length, 1)}"), return_index=True)
            runs = self._runs[length]
            for run in runs:
                unseen = run.take(run.searchsorted(new), mode="clip") != new
                new, first = new[unseen], first[unseen]
            if len(new):
                fresh[places[first]] = True
                # Joining runs of like size leaves few to search, and moves each id few times.
                while runs and len(runs[-1]) < 2 * len(new):
                    new = np.concatenate([runs.pop(), new])
                    new.sort(kind="stable")  # finds the two sorted halves and merges them
                runs.append(new)
        return fresh


class Tally:
    """Counts how often each int64 key was added."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.int64)
        self._counts = np.empty(0, np.int64)
        self._waiting: list[NDArray[np.int64]] = []

    def add(self, keys: NDArray[np.int64]) -> None:
        self._waiting.append(keys)
        # Folding in rewrites the table, so wait until the new keys pay for that.
        if 2 * sum(map(len, self._waiting)) >= len(self._keys):
            self._fold()

    def totals(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The distinct keys in rising order, and their counts."""
        self._fold()
        return self._keys, self._counts

    def _fold(self) -> None:
        if not self._waiting:
            return
        keys, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
        self._waiting.clear()
        places = self._keys.searchsorted(keys)
        known = places < len(self._keys)
        known[known] = self._keys[places[known]] == keys[known]
        self._counts[places[known]] += counts[known]
        self._keys = np.insert(self._keys, places[~known], keys[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])
