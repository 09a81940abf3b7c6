"""Marks a model's answers against an answer key, by a rule."""

from collections.abc import Mapping, Sequence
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


def answered(key: AnswerKey, sides: Sequence[Aligned], *, partial: bool) -> AnswerKey:
    """The key itself, if every side answers all of it. With `partial`, the part that all answer."""
    for side in sides:
        missing = [row.id for row in key.rows if row.id not in side.predictions]
        if not missing:
            continue
        some = len(missing) < len(key.rows)
        if partial and some:
            key = key.within({row.id for row in key.rows}.difference(missing))
            continue
        advice = "predict every balanced question, or add --partial to score those that it answers"
        if not some:
            held = (
                f"its ids are {examples(side.predictions)}" if side.predictions else "it is empty"
            )
            advice = f"{held}, so check the split, or name the ids' field with --id-field"
        raise EvalError(
            f"{side.name}: no prediction for {len(missing):,} of "
            f"{counted(len(key.rows), 'balanced question')} {examples(missing)}; {advice}"
        )
    return key


def mark(key: AnswerKey, predictions: Mapping[str, str], rule: Rule) -> Marked:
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
