"""A log-linear model that corrects the executor's probabilities on detected graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gqa_engine import Choice, fit_log_linear
from gqa_programs import normalized
from msgspec import Struct

from gqa_parser.ranking.answer_counts import AnswerCounts
from gqa_parser.ranking.features import EXECUTOR, AnswerFeatures

_PENALTY = 9.0  # on the squared distance from the weights that repeat the executor


class Ranker(Struct, frozen=True):
    counts: AnswerCounts
    weights: dict[str, float]

    def probabilities(self, candidates: AnswerFeatures) -> dict[str, float]:
        weights = [self.weights.get(name, _neutral_weight(name)) for name in candidates.features]
        logits = np.array(weights) @ np.array(list(candidates.features.values()))
        shares = np.exp(logits - logits.max()).tolist()
        return normalized(dict(zip(candidates.answers, shares, strict=True)))


class RankingExample(NamedTuple):
    candidates: AnswerFeatures
    answer: str
    weight: float


def fit_weights(examples: Sequence[RankingExample]) -> dict[str, float]:
    """Returns the weights of the features, from the examples whose answer is a candidate."""
    choices = [
        Choice(features, len(answers), answers.index(answer), weight)
        for (answers, features), answer, weight in examples
        if answer in answers
    ]
    return fit_log_linear(choices, _neutral_weight, penalty=_PENALTY).shared


def _neutral_weight(name: str) -> float:
    return float(name.endswith(EXECUTOR))
