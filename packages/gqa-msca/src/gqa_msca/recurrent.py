"""Bidirectional LSTMs as two dense ones, the second reading each sequence mirrored.

A `PackedSequence` does the same, but on a CPU it falls back from oneDNN to a loop of small
operations. Here padding comes last in both directions, so it never reaches a real position.

Dimensions: B sequences, T steps, e input width, d state width.
"""

from typing import cast

import torch
from torch import Tensor, nn


def mirror(places: Tensor, lengths: Tensor) -> Tensor:
    """Each place counted from its sequence's end. Padding stays where it is."""
    return torch.where(places < lengths, lengths - 1 - places, places)


def run(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """The states of a dense LSTM, in the precision that suits the device under autocast."""
    if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
        # PyTorch picks oneDNN by the input's type, before autocast changes it. Casting first lets
        # it see whether this processor has the instructions.
        inputs = inputs.to(torch.get_autocast_dtype("cpu"))
    if not inputs.is_cuda:
        return cast(Tensor, lstm(inputs)[0])
    # Autocast runs cuDNN's LSTM in float16 whatever it was asked for, which needs loss scaling.
    with torch.autocast("cuda", enabled=False):
        return cast(Tensor, lstm(inputs.to(next(lstm.parameters()).dtype))[0])


class ContextEncoder(nn.Module):
    """The first BiLSTM, for rows and for questions alike."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(width, dim // 2, batch_first=True)
        self.back = nn.LSTM(width, dim // 2, batch_first=True)

    def forward(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, e) vectors to (B, T, d) states, and both directions' last states as (B, d).

        `mask` (B, T) is True at real positions, which come first. Padding's states are zero.
        """
        size, steps = mask.shape
        lengths = mask.sum(1, keepdim=True).clamp(min=1)
        starts = torch.arange(size, device=mask.device)[:, None] * steps
        mirrored = (starts + mirror(torch.arange(steps, device=mask.device), lengths)).flatten()

        def flip(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirrored).view(size, steps, -1)

        ahead, back = run(self.ahead, embedded), flip(run(self.back, flip(embedded)))
        last = ahead[torch.arange(size, device=mask.device), lengths[:, 0] - 1]
        states = torch.cat([ahead, back], -1) * mask[..., None]
        return states, torch.cat([last, back[:, 0]], -1)
