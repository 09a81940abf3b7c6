"""Lays predictions against an answer key."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gqa_data import read_predictions
from numpy.typing import NDArray

from gqa_eval.answer_key import AnswerKey, normalized
from gqa_eval.errors import EvalError, counted, examples

Predictions = str | Path | Mapping[str, str]
# A value between 0 and 1 for each row of the key; NaN where the metric does not apply to it.
Marks = NDArray[np.float64]


@dataclass(frozen=True)
class Marked:
    predictions: Mapping[str, str]  # All that were given, normalised if that was asked for.
    given: list[str]  # The prediction for each row.
    correct: Marks
    near_misses: int
    extra: int


def mark(key: AnswerKey, predictions: Predictions, *, normalize: bool) -> Marked:
    name = "predictions"
    if isinstance(predictions, str | Path):
        name, predictions = str(predictions), read_predictions(predictions)
    if missing := [row.id for row in key.rows if row.id not in predictions]:
        advice = "predict every balanced question, or score a subset with --ids"
        if any(
            (short := question_id.lstrip("0")) in predictions and short not in key.answers
            for question_id in missing
        ):
            advice = "its ids have lost their leading zeros, so write them as strings"
        raise EvalError(
            f"{name}: no prediction for {len(missing):,} of "
            f"{counted(len(key.rows), 'balanced question')} {examples(missing)}; {advice}"
        )
    if normalize:
        plain = {answer: normalized(answer) for answer in set(predictions.values())}
        predictions = {question_id: plain[answer] for question_id, answer in predictions.items()}
    given = [predictions[row.id] for row in key.rows]
    pairs = [(row.answer, answer) for row, answer in zip(key.rows, given, strict=True)]
    return Marked(
        predictions,
        given,
        correct=np.array([gold == answer for gold, answer in pairs], dtype=np.float64),
        near_misses=sum(a != b and normalized(a) == normalized(b) for a, b in pairs),
        extra=sum(question_id not in key.answers for question_id in predictions),
    )
