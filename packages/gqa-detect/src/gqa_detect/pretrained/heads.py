"""The light heads. Each starts as a formula that needs no annotated photo, and learns a residual.

R: regions   V: vectors of a region   D: SigLIP's width   L: labels
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gqa_detect.pretrained.optimize import optimize, shuffled_batches

_LOGIT_SCALE = 100.0
_BATCH = 256


class TextInputs(NamedTuple):
    vectors: Tensor  # (R, V, D), in the text tower's space; the first is the region's own
    extra: Tensor  # (R, any): what else the residual reads
    log_prior: Tensor  # (R, L)


class TextHead(nn.Module):
    """Compares a mix of a region's vectors with each label's text vector, and adds a prior.

    The residual moves the mix, so what it learns also reaches labels that no photo showed.
    """

    center: Tensor

    def __init__(self, weights: Sequence[float], width: int, extra: int, labels: int) -> None:
        """`weights` are those of the V vectors, and last the prior's."""
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(weights))
        self.residual = nn.Parameter(torch.zeros(width + extra, width))
        self.bias = nn.Parameter(torch.zeros(labels))
        self.register_buffer("center", torch.zeros(width + extra))

    def forward(self, inputs: TextInputs, text: Tensor) -> Tensor:
        """(R, L) logits, for `text` (L, D)."""
        mixed = _LOGIT_SCALE * self.weights[:-1] @ inputs.vectors
        query = mixed + 30 * (_residual_inputs(inputs) - self.center) @ self.residual
        return query @ (text - text.mean(0)).T + self.weights[-1] * inputs.log_prior + self.bias

    def fit(
        self,
        inputs_at: Callable[[Tensor], TextInputs],
        loss_of: Callable[[Tensor, Tensor], Tensor],
        rows: int,
        text: Tensor,
        penalty: float,
    ) -> None:
        """`loss_of` takes logits and their rows. The L2 `penalty` fades as the rows grow."""
        if not rows:
            return
        self.center = _residual_inputs(inputs_at(torch.randperm(rows)[:4096])).mean(0)

        def loss(batch: Tensor) -> Tensor:
            size = penalty * self.residual.square().sum() + 4 * self.bias.square().sum()
            return loss_of(self(inputs_at(batch), text), batch) + size / rows

        epochs = min(max(150 * _BATCH // rows, 4), 40)
        optimize(self, shuffled_batches(rows, _BATCH, epochs), loss, "Fitting a head", 0.01)


def _residual_inputs(inputs: TextInputs) -> Tensor:
    return torch.cat([2 * inputs.vectors[:, 0], inputs.extra], dim=1)


class ScoreHead(nn.Module):
    """A logistic regression with given weights, plus a small network that starts at zero."""

    def __init__(self, weights: Sequence[float], bias: float, extra: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(weights))
        self.bias = nn.Parameter(torch.tensor(bias))
        self.hidden, self.output = nn.Linear(len(weights) + extra, 32), nn.Linear(32, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, features: Tensor) -> Tensor:
        """(R,) logits. The regression reads the first columns of `features`, the network all."""
        residual: Tensor = self.output(F.gelu(self.hidden(features)))[:, 0]
        return features[:, : len(self.weights)] @ self.weights + self.bias + residual

    def fit(self, features: Tensor, targets: Tensor) -> None:
        def loss(batch: Tensor) -> Tensor:
            size = self.hidden.weight.square().sum() + self.output.weight.square().sum()
            error = F.binary_cross_entropy_with_logits(self(features[batch]), targets[batch])
            return error + 3 * size / len(targets)

        batches = shuffled_batches(len(targets), 2 * _BATCH, 12)
        optimize(self, batches, loss, "Fitting the scores", 0.02)
