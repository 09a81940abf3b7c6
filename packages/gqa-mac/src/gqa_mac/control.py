"""The control unit: which words of the question each step is about.

Dimensions: B questions, S words, P steps, d width.
"""

import torch
from torch import Tensor, nn

from gqa_mac.config import MacConfig
from gqa_mac.kernels import elu


class Control(nn.Module):
    """Controls never depend on memory, so every step's is computed before any row is read."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim = config.dim
        self.question = nn.Linear(dim, dim)
        self.per_step = nn.Linear(dim, config.steps * dim)
        self.previous = nn.Linear(2 * dim, dim) if config.previous_control else None
        self.score = nn.Linear(dim, 1, bias=False)

    def forward(self, words: Tensor, mask: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        """Controls (B, P, d) and their attention (B, P, S). `mask` is True at real words."""
        queries = self.per_step(elu(self.question(summary))).unflatten(1, (-1, words.shape[2]))
        words = words.to(queries.dtype)
        if self.previous is None:
            return self._attend(queries, words, mask)
        control, steps = summary[:, None], []
        for query in queries.split(1, 1):
            steps.append(self._attend(self.previous(torch.cat([control, query], -1)), words, mask))
            control = steps[-1][0]
        controls, attention = zip(*steps, strict=True)
        return torch.cat(controls, 1), torch.cat(attention, 1)

    def _attend(self, queries: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        scores = (queries * self.score.weight) @ words.mT
        attention = scores.masked_fill(~mask[:, None], torch.finfo(scores.dtype).min).softmax(-1)
        return attention @ words, attention
