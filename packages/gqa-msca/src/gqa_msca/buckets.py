"""Groups sequences of like length, so that dense LSTMs spend little on padding.

Dimensions: b sequences of a bucket, T its steps.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# oneDNN compiles a kernel for each shape, which takes longer than running it. So a CPU's buckets
# hold a fixed number of sequences, and have one of a few lengths.
_BUCKET_SIZE = 32


class Bucket(NamedTuple):
    indices: Tensor  # (b,) positions in the batch
    lengths: Tensor  # (b,)
    steps: int

    @property
    def size(self) -> int:
        return len(self.indices) * self.steps

    def positions(self) -> Tensor:
        """(T, 1): 0, 1, 2 and so on."""
        return torch.arange(self.steps, device=self.indices.device)[:, None]


def make_buckets(lengths: Tensor, longest: int | None) -> list[Bucket]:
    """Buckets that hold each sequence once. `longest`, if known, bounds the lengths."""
    if _uses_one_bucket(lengths.device):
        indices = torch.arange(len(lengths), device=lengths.device)
        return [Bucket(indices, lengths, longest or int(lengths.max()))]
    lengths, order = lengths.sort(descending=True, stable=True)
    return [
        Bucket(indices, own, _round_up(int(own[0])))
        for indices, own in zip(
            torch.split(order, _BUCKET_SIZE), torch.split(lengths, _BUCKET_SIZE), strict=True
        )
    ]


def restore_order(parts: list[Tensor], buckets: list[Bucket]) -> Tensor:
    """Joins one (b, ...) tensor for each bucket, in the batch's order."""
    order = torch.cat([bucket.indices for bucket in buckets])
    return torch.cat(parts).index_select(0, order.argsort())


def _uses_one_bucket(device: torch.device) -> bool:
    """A GPU runs a step's sequences side by side, so more buckets would only add steps."""
    return device.type != "cpu"


def _round_up(length: int) -> int:
    """Up to one of 1 to 8, 10, 12, 14, 16, 20, 24, 28, 32, 40 and so on."""
    step = max(1, 1 << (length - 1).bit_length() >> 3)
    return -(-length // step) * step
