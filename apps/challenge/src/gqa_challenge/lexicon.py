"""The words a model reads and the answers it can give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from gqa_vocab import tokenize
from numpy.typing import NDArray

from gqa_challenge.questions import QuestionTable


@dataclass(frozen=True)
class Lexicon:
    """Word ids start at 1. Id 0, a zero vector, stands for padding and for unseen words."""

    words: list[str]
    answers: list[str]

    @classmethod
    def of(cls, train: QuestionTable, labels: Sequence[str]) -> Self:
        words = {
            *train.words,
            *(word for text in (*labels, *train.answers) for word in tokenize(text)),
        }
        return cls(sorted(words), sorted(train.answers))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, 1)}

    def word_ids(self, words: Sequence[str]) -> NDArray[np.int64]:
        return np.array([self._ids.get(word, 0) for word in words], np.int64)

    def answer_ids(self, answers: Sequence[str]) -> NDArray[np.int64]:
        """-1 for an answer that training never saw."""
        known = {answer: number for number, answer in enumerate(self.answers)}
        return np.array([known.get(answer, -1) for answer in answers], np.int64)

    def phrase_ids(self, phrases: Sequence[str]) -> NDArray[np.int64]:
        """(phrases, longest) word ids, padded with 0; at least (1, 1)."""
        rows = [self.word_ids(tokenize(phrase)) for phrase in phrases]
        table = np.zeros((max(len(rows), 1), max([1, *map(len, rows)])), np.int64)
        for line, row in zip(table, rows, strict=False):
            line[: len(row)] = row
        return table
