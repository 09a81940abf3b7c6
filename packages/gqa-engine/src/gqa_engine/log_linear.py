"""Fits a log-linear model that chooses one of several candidates.

E: examples    C: candidates    F: features    G: groups
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor


class Choice(NamedTuple):
    """One example. A feature that it lacks is 0."""

    features: Mapping[str, ArrayLike]  # each has one value for each candidate
    candidates: int
    right: int  # the index of the right candidate
    importance: float = 1.0
    group: str = ""


class LogLinearWeights(NamedTuple):
    shared: dict[str, float]
    changes: dict[str, dict[str, float]]  # what each group adds to the shared weights


def fit_log_linear(
    choices: Sequence[Choice],
    neutral_weight: Callable[[str], float],
    *,
    penalty: float,
    group_penalty: float | None = None,
    iterations: int = 100,
) -> LogLinearWeights:
    """Returns the weights with the highest penalized likelihood. The problem is convex.

    Args:
        penalty: On the squared distance of the shared weights from the neutral ones.
        group_penalty: On the squared changes of each group. With None, groups have no changes.
    """
    if not choices:
        return LogLinearWeights({}, {})
    names = sorted({name for choice in choices for name in choice.features})
    groups = sorted({choice.group for choice in choices})
    features, padding = _stacked(choices, names)
    group_ids = torch.tensor([groups.index(choice.group) for choice in choices])
    targets = torch.tensor([choice.right for choice in choices])
    importance = torch.tensor([float(choice.importance) for choice in choices])

    neutral = torch.tensor([neutral_weight(name) for name in names])
    shared = torch.zeros(len(names), requires_grad=True)  # (F,)
    changes = torch.zeros(len(groups), len(names), requires_grad=True)  # (G, F)
    parameters = [shared] if group_penalty is None else [shared, changes]
    optimizer = torch.optim.LBFGS(parameters, max_iter=iterations, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        logits = features @ (neutral + shared) + padding
        squares = penalty * shared.square().sum()
        if group_penalty is not None:
            logits = logits + torch.einsum("ecf,ef->ec", features, changes[group_ids])
            squares = squares + group_penalty * changes.square().sum()
        losses = F.cross_entropy(logits, targets, reduction="none")
        loss = (importance @ losses + squares / 2) / importance.sum()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        return loss.detach()

    optimizer.step(closure)  # type: ignore[no-untyped-call]
    by_group = {}
    for group, row in zip(groups, changes.tolist(), strict=True):
        by_group[group] = {name: change for name, change in zip(names, row, strict=True) if change}
    return LogLinearWeights(dict(zip(names, (neutral + shared).tolist(), strict=True)), by_group)


def _stacked(choices: Sequence[Choice], names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Returns the features (E, C, F), and a mask (E, C) that is -inf past the last candidate."""
    columns = {name: column for column, name in enumerate(names)}
    width = max(choice.candidates for choice in choices)
    features = torch.zeros(len(choices), width, len(names)).numpy()
    padding = torch.full((len(choices), width), -math.inf).numpy()
    for row, choice in enumerate(choices):
        padding[row, : choice.candidates] = 0
        for name, values in choice.features.items():
            features[row, : choice.candidates, columns[name]] = values
    return torch.from_numpy(features), torch.from_numpy(padding)
