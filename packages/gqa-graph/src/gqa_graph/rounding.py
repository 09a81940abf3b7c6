"""Keeps the shapes of matrix products few.

On a CPU, oneDNN compiles a bfloat16 kernel for every new shape, which takes longer than the
product itself. So sizes that vary from batch to batch are rounded up.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def rounded(size: int) -> int:
    """At least `size` and at least 1, and less than a sixteenth above it."""
    step = 1 << max(size.bit_length() - 5, 0)
    return max(-(-size // step) * step, 1)


def on_rounded_rows(module: nn.Module, rows: Tensor) -> Tensor:
    """`module(rows)` in float32, for a module that treats every row alone."""
    padded: Tensor = module(F.pad(rows, (0, 0, 0, rounded(len(rows)) - len(rows))))
    return padded[: len(rows)].float()


def distinct_rows(table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `table` that `index` uses, followed by zero rows, and `index` into those."""
    used, index = torch.unique(index, return_inverse=True)
    return F.pad(table.index_select(0, used), (0, 0, 0, rounded(len(used)) - len(used))), index
