"""Self-attention over each question's words and nodes, steered by a bias for every pair.

Dimensions: T tokens of the whole layout, d token width; within a group, G questions, W tokens.
"""

import torch
from torch import Tensor, nn

from gqa_graph.config import GraphConfig
from gqa_graph.layout import Group, Layout


class Transformer(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.dim)

    def forward(
        self, tokens: Tensor, biases: Tensor, layout: Layout, attend: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """(T, d) tokens and, if asked, each layer's attention from the summaries to each token."""
        device = tokens.device.type
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            tokens, biases = tokens.to(dtype), biases.to(dtype)
        groups = layout.groups
        parts = biases.split_with_sizes([group.tokens * group.width for group in groups], 1)
        maps = [self._maps(part, group) for part, group in zip(parts, groups, strict=True)]
        looks = []
        for layer, own in zip(self.layers, zip(*maps, strict=True), strict=True):
            tokens, weights = layer(tokens, own, groups)
            if attend:
                looks.append(torch.cat([w[:, :, 0].float().mean(0).flatten() for w in weights]))
        return self.norm(tokens), looks

    def _maps(self, biases: Tensor, group: Group) -> tuple[Tensor, ...]:
        """For each layer (heads * G, W, W), closed to padding."""
        width = group.width
        padding = torch.arange(width, device=biases.device) >= group.lengths[:, None, None]
        closed = torch.zeros_like(padding, dtype=biases.dtype).masked_fill(padding, -torch.inf)
        maps = biases.view(-1, len(group.lengths), width, width) + closed
        return maps.view(len(self.layers), -1, width, width).unbind()


class _Layer(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        dim, self.heads = config.dim, config.heads
        self.project = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim, bias=False))
        self.merge = nn.Linear(dim, dim, bias=False)
        self.feed = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Linear(dim, 2 * dim, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(2 * dim, dim, bias=False),
        )

    def forward(
        self, tokens: Tensor, maps: tuple[Tensor, ...], groups: list[Group]
    ) -> tuple[Tensor, list[Tensor]]:
        """New tokens, and each group's (heads, G, W, W) attention."""
        size = tokens.shape[1] // self.heads
        sizes = [group.tokens for group in groups]
        *parts, surplus = self.project(tokens).split_with_sizes([*sizes, len(tokens) - sum(sizes)])
        read, weights = [], []
        for part, bias, (_, width) in zip(parts, maps, groups, strict=True):
            by_head = part.view(-1, 3 * self.heads, size).transpose(0, 1)
            query, key, value = by_head.reshape(3, -1, width, size)
            weight = torch.baddbmm(bias, query, key.mT, alpha=size**-0.5).softmax(-1)
            read.append((weight @ value).view(self.heads, -1, size).transpose(0, 1))
            weights.append(weight.view(self.heads, -1, width, width))
        read.append(surplus.new_zeros(len(surplus), self.heads, size))
        tokens = tokens + self.merge(torch.cat(read).flatten(1))
        return tokens + self.feed(tokens), weights
