"""Compares every node with the nodes that the question names: in its facts, and in its place.

"Same" is "yes" when two nodes share a colour and "different" is "yes" when they do not. Neither
the word nor a colour says anything alone, so attention gets no gradient to start from. Here the
overlap is computed, and only its use is learned.

Dimensions: B questions, S words, R nodes, F facts, L labels, e word vector width, d token width,
C channels; within a group, G questions and W slots.
"""

import torch
from torch import Tensor, nn

from gqa_graph.batch import ATTRIBUTE, KINDS, GraphBatch
from gqa_graph.config import GraphConfig
from gqa_graph.geometry import PAIR
from gqa_graph.grounding import Grounded
from gqa_graph.ragged import add_rows, take
from gqa_graph.rounding import on_rounded_rows

_CHANNELS = 2  # learned sets of labels for each kind of fact, such as colours and materials
_FEATURES = 2 * len(KINDS) * _CHANNELS  # what is shared, and what the others lack


class Comparison(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        dim = config.dim
        self.word_gates = nn.Linear(dim, 1 + PAIR)
        self.channels = nn.Linear(config.word_width, len(KINDS) * _CHANNELS)
        self.polarity = nn.Linear(dim, 2 * _FEATURES)
        self.node = nn.Linear(2 * _FEATURES + PAIR, dim, bias=False)
        self.verdict = nn.Linear(2 * _FEATURES, 3 * dim, bias=False)

    def forward(
        self, batch: GraphBatch, grounded: Grounded, geometry: list[Tensor], labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(R, d) for the nodes, and (B, 3d) for the summary's token and the classifier."""
        nodes, size = batch.nodes, len(grounded.summary)
        gates = batch.layout.questions_by_group(self.word_gates(grounded.words).float())
        by_group = map(_anchors, grounded.matches, gates, geometry)
        named, place = take(torch.cat(list(by_group)), nodes.slot).split_with_sizes([1, PAIR], 1)
        overlap = self._overlap(batch, named[:, 0], labels)
        # The question decides the sign: "same" or "different".
        for_nodes, for_all = self.polarity(grounded.summary).float().chunk(2, 1)
        pooled = add_rows(size, nodes.question, overlap * named).tanh() * 2
        features = [overlap, overlap * take(for_nodes, nodes.question), place]
        for_nodes = on_rounded_rows(self.node, torch.cat(features, 1) * 2)
        return for_nodes, self.verdict(torch.cat([pooled, pooled * for_all], 1)).float()

    def _overlap(self, batch: GraphBatch, named: Tensor, labels: Tensor) -> Tensor:
        """(R, features): each node's facts that named nodes of other names share, and its facts
        that named nodes lack. `named` (R,) says how surely the question names each node."""
        facts, terms = batch.facts, batch.terms
        mass = take(named, facts.node) * facts.probability
        holders = add_rows(len(terms.label), facts.term, mass)
        everyone = add_rows(len(batch.image), batch.nodes.question, named)
        namesakes = take(add_rows(len(mass), facts.namesakes, mass), facts.namesakes)
        shared = take(holders, facts.term) - namesakes
        lacked = take(take(everyone, terms.question) - holders, facts.term)

        kind = take(terms.kind, facts.term)
        meaning, cell = take(terms.label, facts.term) * len(KINDS) + kind, facts.node * len(KINDS)
        channels = self.channels(labels * labels.shape[1] ** 0.5).float().sigmoid()
        sums = []
        for channel in channels.view(-1, _CHANNELS).T:
            weight = take(channel, meaning) * facts.probability
            sums += [
                add_rows(len(named) * len(KINDS), cell + kind, weight * part)
                for part in (shared, lacked)
            ]
        return (2 * torch.stack(sums, 1)).view(len(named), _FEATURES).tanh()


def _anchors(matches: Tensor, gates: Tensor, geometry: Tensor) -> Tensor:
    """(G * W, 1 + PAIR): how surely each slot is named, and how it lies to the named ones.

    `gates` (G, S, 1 + PAIR) lets each word count or not, and choose its directions.
    """
    named = matches[:, :, :ATTRIBUTE].sum(2).square()
    named = named / (named.amax(1, keepdim=True) + 0.1)
    compared = (named * (gates[:, None, :, 0] + 1).sigmoid()).amax(2, keepdim=True)
    anchors = (named @ gates[..., 1:]).permute(2, 0, 1)[:, :, None]
    place = (anchors @ geometry[:PAIR])[:, :, 0].permute(1, 2, 0).float()
    return torch.cat([compared, (place / 2).tanh()], 2).flatten(0, 1)
