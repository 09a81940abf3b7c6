"""Index arithmetic for rows that are grouped by image or by question."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


def take(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a backward pass that is much faster on a CPU."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def add_rows(size: int, index: Tensor, rows: Tensor) -> Tensor:
    """A table of `size` rows, each the sum of the `rows` that `index` sends to it."""
    return rows.new_zeros(size, *rows.shape[1:]).index_add_(0, index, rows)


def starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For groups of these sizes, each member's group and its place within it."""
    group = torch.repeat_interleave(counts)
    return group, torch.arange(len(group), device=counts.device) - take(starts(counts), group)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis, where `mask` is True. With nothing to attend to, every weight is 0."""
    return scores.float().masked_fill(~mask, torch.finfo(torch.float32).min).softmax(-1) * mask


class Ragged(NamedTuple):
    """Rows that lie image after image."""

    rows: Tensor
    counts: Tensor  # (images,)

    @classmethod
    def by_image(cls, rows: Tensor, image: Tensor, images: int) -> Self:
        return cls(take(rows, image.argsort(stable=True)), image.bincount(minlength=images))

    def select(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rows of each question's image: their question, their place in it, and the rows."""
        question, place = spread(take(self.counts, image))
        first = take(starts(self.counts), image)
        return question, place, take(self.rows, take(first, question) + place)
