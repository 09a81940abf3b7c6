"""What the graph says about each word: is it there, where, and does it fit the noun it modifies?

"Is the shirt red?" asks for one number: the probability of "red" on the nodes that "shirt" names.
Attention can learn to find it in an annotated graph, but hardly under a detector's noise.

Dimensions: B questions, S words, d token width; within a group, G questions and W slots.
"""

import torch
from torch import Tensor, nn

from gqa_graph.batch import ATTRIBUTE, GraphBatch
from gqa_graph.config import GraphConfig
from gqa_graph.geometry import POSITION
from gqa_graph.grounding import Grounded
from gqa_graph.ragged import masked_softmax

_FLOOR = 0.02  # of a probability, under its logarithm
_KEY = 16
_FEATURES, _SUMS = 4 + POSITION, 3


class Evidence(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.read = nn.Linear(config.dim, 2 * _KEY + _SUMS * _FEATURES)
        self.word = nn.Linear(_FEATURES, config.dim, bias=False)
        self.verdict = nn.Linear(_SUMS * _FEATURES, 3 * config.dim, bias=False)

    def forward(self, batch: GraphBatch, grounded: Grounded) -> tuple[Tensor, Tensor]:
        """(B, S, d) for the words, and (B, 3d) for the summary's token and the classifier."""
        positions, mask = batch.layout.slots_by_group(grounded.positions), batch.words.mask
        table = torch.cat(list(map(_referents, grounded.matches, positions)))
        mass, where, attributes = table.split_with_sizes([1, POSITION, mask.shape[1]], 2)
        sizes = [_KEY, _KEY, _SUMS * _FEATURES]
        query, key, gates = self.read(grounded.words).split_with_sizes(sizes, 2)

        # Each word picks the noun that it modifies, among the words that name something.
        scores = (query @ key.mT).float() * _KEY**-0.5 + (mass / (mass + _FLOOR) + 0.1).log().mT
        fit = (masked_softmax(scores, mask[:, None]) * attributes.mT).sum(2, keepdim=True)
        chances = torch.cat([mass, fit], 2)
        features = torch.cat([2 * chances.tanh(), (chances / _FLOOR).log1p() / 2, where], 2)
        features = features * mask[..., None]
        sums = (gates.float().view(*mask.shape, _SUMS, -1) * features[:, :, None]).sum(1)
        return self.word(features), self.verdict(sums.flatten(1)).float()


def _referents(matches: Tensor, positions: Tensor) -> Tensor:
    """(G, S, 1 + POSITION + S): how many nodes each word names, their mean position, and their
    mean probability of having each word as an attribute."""
    chances = matches.square()
    named = chances[:, :, :ATTRIBUTE].sum(2)
    weights = named.square()  # favours the best candidate
    weights = weights / (weights.sum(1, keepdim=True) + _FLOOR**2)
    means = weights.mT @ torch.cat([positions, chances[:, :, ATTRIBUTE]], 2)
    return torch.cat([named.sum(1)[..., None], means.float()], 2)
