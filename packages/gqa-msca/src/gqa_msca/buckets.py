"""Groups sequences of like length, so that dense LSTMs spend little on padding.

Dimensions: b sequences of a bucket, T its steps.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# What one more bucket costs on a CPU, in padded positions: once, and for each of its steps.
_BUCKET_COST, _STEP_COST = 128, 4


class Bucket(NamedTuple):
    members: Tensor  # (b,) positions in the batch
    lengths: Tensor  # (b,)
    steps: int

    @property
    def size(self) -> int:
        return len(self.members) * self.steps

    def places(self) -> Tensor:
        """(T, 1): 0, 1, 2 and so on."""
        return torch.arange(self.steps, device=self.members.device)[:, None]


def plan(lengths: Tensor, longest: int | None) -> list[Bucket]:
    """Buckets that hold each sequence once. `longest`, if known, bounds the lengths."""
    if _pads_freely(lengths.device):
        members = torch.arange(len(lengths), device=lengths.device)
        return [Bucket(members, lengths, longest or int(lengths.max()))]
    lengths, order = lengths.sort(descending=True, stable=True)
    sizes = _split(np.array(lengths.tolist()))
    return [
        Bucket(members, own, int(own[0]))
        for members, own in zip(torch.split(order, sizes), torch.split(lengths, sizes), strict=True)
    ]


def restore(parts: list[Tensor], buckets: list[Bucket]) -> Tensor:
    """Joins one (b, ...) tensor for each bucket, in the batch's order."""
    order = torch.cat([bucket.members for bucket in buckets])
    return torch.cat(parts).index_select(0, order.argsort())


def _pads_freely(device: torch.device) -> bool:
    """A GPU runs a step's sequences side by side, so more buckets would only add steps."""
    return device.type != "cpu"


def _split(lengths: NDArray[np.int64]) -> list[int]:
    """Sizes of consecutive buckets over falling lengths: cut where it saves most, while it pays."""
    after = np.arange(len(lengths), 0, -1)
    saved = (lengths[0] - lengths) * after - _STEP_COST * lengths - _BUCKET_COST
    cut = int(saved.argmax())
    if saved[cut] <= 0:
        return [len(lengths)]
    return _split(lengths[:cut]) + _split(lengths[cut:])
