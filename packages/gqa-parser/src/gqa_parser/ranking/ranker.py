"""A log-linear model that corrects the executor's probabilities on detected graphs.

E: examples    C: candidate answers    F: features
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from msgspec import Struct

from gqa_parser.execution import normalized
from gqa_parser.ranking.answer_counts import AnswerCounts
from gqa_parser.ranking.features import EXECUTOR, Candidates

_PENALTY = 3.0  # on the squared distance from the weights that repeat the executor
_ITERATIONS = 100


class Ranker(Struct, frozen=True):
    counts: AnswerCounts
    weights: dict[str, float]

    def probabilities(self, candidates: Candidates) -> dict[str, float]:
        weights = [self.weights.get(name, _neutral(name)) for name in candidates.features]
        logits = np.array(weights) @ np.array(list(candidates.features.values()))
        shares = map(math.exp, logits - logits.max())
        return normalized(dict(zip(candidates.answers, shares, strict=True)))


def fit_weights(examples: Sequence[tuple[Candidates, str, float]]) -> dict[str, float]:
    """Each example has candidates, the right answer and a weight. The problem is convex."""
    usable = [example for example in examples if example[1] in example[0].answers]
    if not usable:
        return {}
    names = sorted({name for candidates, _, _ in usable for name in candidates.features})
    columns = {name: column for column, name in enumerate(names)}
    width = max(len(candidates.answers) for candidates, _, _ in usable)
    features = np.zeros((len(usable), width, len(names)), np.float32)  # (E, C, F)
    padding = torch.full((len(usable), width), -math.inf)  # (E, C)
    for row, ((answers, values), _, _) in enumerate(usable):
        padding[row, : len(answers)] = 0
        for name, column in values.items():
            features[row, : len(answers), columns[name]] = column
    targets = torch.tensor([candidates.answers.index(answer) for candidates, answer, _ in usable])
    importance = torch.tensor([float(weight) for _, _, weight in usable])

    neutral = torch.tensor([_neutral(name) for name in names])
    change = torch.zeros(len(names), requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        logits = torch.from_numpy(features) @ (neutral + change) + padding
        losses = F.cross_entropy(logits, targets, reduction="none")
        loss = (importance @ losses + _PENALTY / 2 * change @ change) / importance.sum()
        [change.grad] = torch.autograd.grad(loss, change)
        return loss.detach()

    optimizer.step(closure)  # type: ignore[no-untyped-call]
    return dict(zip(names, (neutral + change).tolist(), strict=True))


def _neutral(name: str) -> float:
    return float(name.endswith(EXECUTOR))
