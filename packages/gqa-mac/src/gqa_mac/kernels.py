"""Operations whose stock CPU kernels cost more than the matrix products around them.

Each computes what PyTorch's own does, and on a GPU is PyTorch's own, for the compiler to fuse.
Dimensions: N owners, T tiles, t rows a tile, d width. `first` (N,) is each owner's first tile,
and `owner` (T,) each tile's owner.
"""

from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional as F


def dropout(values: Tensor, p: float, training: bool) -> Tensor:
    if not training or p == 0:
        return values
    if not values.is_cpu:
        return F.dropout(values, p)
    size = values.numel()
    draws = torch.empty(-(-size // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = draws.view(torch.int16)[:size].view(values.shape)  # one draw decides four values
    mask = draws.ge_(round(p * 2**16) - 2**15).to(values.dtype)
    return values * mask.mul_(1 / (1 - p))


def scale(values: Tensor, vectors: Tensor, first: Tensor, owner: Tensor) -> Tensor:
    """(T, t, d) values times their owners' (N, d) vectors."""
    if values.is_cpu:
        return _apply(_Scale, values, vectors.to(values.dtype), first, owner)
    return values * vectors.index_select(0, owner)[:, None]


def pool(values: Tensor, weights: Tensor, first: Tensor, owner: Tensor) -> Tensor:
    """Each owner's sum of (T, t, d) values by (T, t) weights, as (N, d)."""
    if values.is_cpu:
        return _apply(_Pool, values, weights.to(values.dtype), first, owner)
    parts = (weights[..., None] * values).sum(1)
    return parts.new_zeros(first.shape[0], parts.shape[1]).index_add(0, owner, parts)


def _apply(function: Any, *inputs: Tensor) -> Tensor:
    return cast(Tensor, function.apply(*inputs))


def _sum_by_owner(values: Tensor, first: Tensor, weights: Tensor | None = None) -> Tensor:
    rows = values.flatten(0, 1)
    every, offsets = torch.arange(len(rows)), first * values.shape[1]
    return F.embedding_bag(every, rows, offsets, mode="sum", per_sample_weights=weights)


class _Scale(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, vectors: Tensor, first: Tensor, owner: Tensor) -> Tensor:
        spread = vectors.index_select(0, owner)[:, None]
        ctx.save_for_backward(values, spread, first)
        return values * spread

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        values, spread, first = ctx.saved_tensors
        return gradient * spread, _sum_by_owner(gradient * values, first), None, None


class _Pool(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor, first: Tensor, owner: Tensor) -> Tensor:
        ctx.save_for_backward(values, weights, owner)
        return _sum_by_owner(values, first, weights.flatten())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        values, weights, owner = ctx.saved_tensors
        spread = gradient.index_select(0, owner)[:, None]
        return weights[..., None] * spread, (values * spread).sum(2), None, None
