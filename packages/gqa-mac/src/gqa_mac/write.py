"""The write unit: the next memory.

Dimensions: B questions, P steps so far, d width.
"""

import torch
from torch import Tensor, nn

from gqa_mac.config import MacConfig


class Write(nn.Module):
    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim = config.dim
        self.merge = nn.Linear((3 if config.self_attention else 2) * dim, dim)
        self.score = nn.Linear(dim, 1, bias=False) if config.self_attention else None
        self.gate = nn.Linear(dim, 1) if config.memory_gate else None

    def forward(self, memories: list[Tensor], controls: list[Tensor], read: Tensor) -> Tensor:
        """`memories` are m_0 … m_{i-1}, and `controls` c_0 … c_i; all are (B, d)."""
        memory, control = memories[-1], controls[-1]
        parts = [memory, read]
        if self.score is not None:
            weights = self.score(torch.stack(controls[:-1], 1) * control[:, None]).softmax(1)
            parts.append((weights * torch.stack(memories, 1)).sum(1))
        written: Tensor = self.merge(torch.cat(parts, -1))
        if self.gate is not None:
            gate = self.gate(control).sigmoid()
            written = gate * written + (1 - gate) * memory
        return written
