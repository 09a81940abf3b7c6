"""Marks a model's answers against an answer key, by a rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gqa_eval.alignment import Aligned
from gqa_eval.answer_key import AnswerKey
from gqa_eval.errors import EvalError, counted, examples
from gqa_eval.rules import Rewrite, Rule, normalized

# A value between 0 and 1 for each row of the key; NaN where the metric does not apply to it.
Marks = NDArray[np.float64]


@dataclass(frozen=True)
class Marked:
    predictions: Mapping[str, str]  # All that were given, as they were written.
    rewrite: Rewrite
    given: list[str]  # The prediction for each row, rewritten by the rule.
    correct: Marks
    near_misses: int  # Wrong only by case, outer spaces or a final stop.
    normalized_accuracy: float


def mark(key: AnswerKey, aligned: Aligned, rule: Rule) -> Marked:
    predictions = aligned.predictions
    if missing := [row.id for row in key.rows if row.id not in predictions]:
        raise EvalError(
            f"{aligned.name}: no prediction for {len(missing):,} of "
            f"{counted(len(key.rows), 'balanced question')} {examples(missing)}; "
            "predict every balanced question, or score a subset with --ids"
        )
    rewrite, plain = cache(rule.rewrite), cache(normalized)
    pairs = [(row.answer, predictions[row.id]) for row in key.rows]
    correct = np.array([rewrite(truth) == rewrite(text) for truth, text in pairs])
    near = np.array([plain(truth) == plain(text) for truth, text in pairs])
    return Marked(
        predictions,
        rewrite,
        given=[rewrite(text) for _, text in pairs],
        correct=correct.astype(np.float64),
        near_misses=int((near & ~correct).sum()),
        normalized_accuracy=float(near.mean()) * 100,
    )
