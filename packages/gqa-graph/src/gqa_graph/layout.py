"""Where each question's tokens lie, so that attention spends little on padding.

A question is one sequence: its summary, its words, then its image's nodes. Questions of like
length form a group, which is padded to its longest. Groups lie one after another in a table of
tokens, and their square attention maps one after another in a table of pairs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gqa_graph.ragged import starts, take
from gqa_graph.rounding import rounded

# A group is closed once a narrower one would save this many padding tokens. It is closed only
# at a multiple of _STRIDE questions, so that few shapes occur.
_WORTH_A_GROUP, _STRIDE = 400, 16


class Group(NamedTuple):
    lengths: Tensor  # (questions,) real tokens
    width: int

    @property
    def tokens(self) -> int:
        return len(self.lengths) * self.width


class Layout:
    def __init__(self, lengths: Tensor) -> None:
        ordered, order = lengths.sort(descending=True, stable=True)
        widths = _widths(ordered.tolist())
        width = torch.tensor(widths, device=lengths.device)
        sizes = {size: widths.count(size) for size in dict.fromkeys(widths)}
        self.groups = list(map(Group, ordered.split_with_sizes(list(sizes.values())), sizes))
        self.tokens = rounded(sum(widths))  # the surplus belongs to no group
        self.pairs = sum(size * size for size in widths)
        back = order.argsort()
        self.first = starts(width)[back]  # each question's summary token
        self._width, self._first_pair = width[back], starts(width * width)[back]

    def token(self, question: Tensor, place: Tensor) -> Tensor:
        return take(self.first, question) + place

    def pair(self, question: Tensor, reader: Tensor, read: Tensor) -> Tensor:
        return take(self._first_pair, question) + reader * take(self._width, question) + read


def _widths(descending: list[int]) -> list[int]:
    widths, width = [], rounded(descending[0])
    for done, length in enumerate(map(rounded, descending)):
        saved = (width - length) * (len(descending) - done)
        if done % _STRIDE == 0 and saved >= _WORTH_A_GROUP:
            width = length
        widths.append(width)
    return widths
