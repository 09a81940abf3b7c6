"""The three units of the MAC cell, for packed rows. `plain.py` has their equations.

The attributes that hold layers are keys in stored weights, so they keep their names.

Dimensions: B questions, S words, P steps, T tiles, t rows a tile, d width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_mac.config import MacConfig
from gqa_mac.dropout import dropout
from gqa_mac.tiles import Tiles


class ControlUnit(nn.Module):
    """Chooses the words of the question that each step is about.

    Controls never depend on memory, so every step's is computed before any row is read.
    """

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim = config.dim
        self.question = nn.Linear(dim, dim)
        self.per_step = nn.Linear(dim, config.steps * dim)
        self.previous = nn.Linear(2 * dim, dim) if config.previous_control else None
        self.score = nn.Linear(dim, 1, bias=False)

    def forward(self, words: Tensor, mask: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        """Returns controls (B, P, d) and attention (B, P, S). `mask` is True at real words."""
        queries = self.per_step(F.elu(self.question(summary))).unflatten(1, (-1, words.shape[2]))
        words = words.to(queries.dtype)
        if self.previous is None:
            return self._attend(queries, words, mask)
        control = summary[:, None]
        controls = []
        attention = []
        for query in queries.split(1, 1):
            query = self.previous(torch.cat([control, query], -1))
            control, weights = self._attend(query, words, mask)
            controls.append(control)
            attention.append(weights)
        return torch.cat(controls, 1), torch.cat(attention, 1)

    def _attend(self, queries: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        scores = (queries * self.score.weight) @ words.mT
        attention = scores.masked_fill(~mask[:, None], torch.finfo(scores.dtype).min).softmax(-1)
        return attention @ words, attention


class KnowledgeBase(NamedTuple):
    """What reading needs of the rows, each (T, t, ·). No step or question changes it."""

    knowledge: Tensor  # k
    projected: Tensor  # k' = W_x k
    w1_projected: Tensor  # the half of W_1 [k' * m'; k'] that has no memory in it
    log_prior: Tensor | None  # (T, t, 1), added to the attention's scores


class ReadUnit(nn.Module):
    """Retrieves from the rows what the control asks for, given the memory so far."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim = config.dim
        self.dropout = config.dropout
        self.rows = nn.Linear(dim, dim)
        self.memory = nn.Linear(dim, dim)
        self.joint = nn.Linear(dim, dim, bias=False)
        self.alone = nn.Linear(dim, dim)
        self.second = nn.Linear(dim, dim)
        self.score = nn.Linear(dim, 1, bias=False)

    def project(self, knowledge: Tensor, log_prior: Tensor | None = None) -> KnowledgeBase:
        """Computes the products that are the same for every step and question."""
        projected = self.rows(dropout(knowledge, self.dropout, self.training))
        knowledge = knowledge.to(projected.dtype)
        return KnowledgeBase(knowledge, projected, self.alone(projected), log_prior)

    def interact(self, kb: KnowledgeBase, tiles: Tiles, memory: Tensor) -> Tensor:
        """Returns the (T, t, d) interaction of each row with its owner's (B, d) memory."""
        projected_memory = self.memory(dropout(memory, self.dropout, self.training))
        hidden = self.joint(kb.projected * tiles.spread(projected_memory)).add_(kb.w1_projected)
        interaction: Tensor = self.second(F.elu(hidden))
        return interaction

    def attend(
        self, kb: KnowledgeBase, tiles: Tiles, interaction: Tensor, control: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns what was read (B, d), and the attention (T, t) that read it."""
        hidden = F.elu(interaction * tiles.spread(control))
        scores = self.score(dropout(hidden, self.dropout, self.training))
        if kb.log_prior is not None:
            scores = scores + kb.log_prior
        attention = tiles.softmax(scores[..., 0])
        return tiles.pool(attention, kb.knowledge), attention

    def forward(
        self, kb: KnowledgeBase, tiles: Tiles, memory: Tensor, control: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.attend(kb, tiles, self.interact(kb, tiles, memory), control)


class WriteUnit(nn.Module):
    """Makes the next memory from the last one and what was read."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        dim = config.dim
        self.merge = nn.Linear((3 if config.self_attention else 2) * dim, dim)
        self.score = nn.Linear(dim, 1, bias=False) if config.self_attention else None
        self.gate = nn.Linear(dim, 1) if config.memory_gate else None

    def forward(self, memories: list[Tensor], controls: list[Tensor], read: Tensor) -> Tensor:
        """Returns m_i from `memories` m_0 … m_{i-1} and `controls` c_0 … c_i; all are (B, d)."""
        memory = memories[-1]
        control = controls[-1]
        parts = [memory, read]
        if self.score is not None:
            weights = self.score(torch.stack(controls[:-1], 1) * control[:, None]).softmax(1)
            parts.append((weights * torch.stack(memories, 1)).sum(1))
        written: Tensor = self.merge(torch.cat(parts, -1))
        if self.gate is not None:
            gate = self.gate(control).sigmoid()
            written = gate * written + (1 - gate) * memory
        return written
