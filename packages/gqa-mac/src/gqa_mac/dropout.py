"""Dropout that is cheap on a CPU, where drawing the mask costs more than a matrix product."""

import torch
from torch import Tensor
from torch.nn import functional as F


def dropout(values: Tensor, share: float, training: bool) -> Tensor:
    if not training or share == 0:
        return values
    if values.device.type != "cpu":
        return F.dropout(values, share)
    # One 64-bit draw decides four values.
    size = values.numel()
    draws = torch.empty(-(-size // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = draws.view(torch.int16)[:size].view(values.shape)
    kept = draws.ge_(round(share * 2**16) - 2**15).to(values.dtype)
    return values * kept.mul_(1 / (1 - share))
