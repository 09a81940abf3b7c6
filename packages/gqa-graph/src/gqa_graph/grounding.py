"""Joins a question to its graph: which words name which nodes and edges.

Dimensions: B questions, S words, R nodes, K terms, L labels, e word vector width, d token width,
k edge width; within a group, G questions and W slots.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.batch import KINDS, GraphBatch
from gqa_graph.config import GraphConfig
from gqa_graph.geometry import POSITION, box_features
from gqa_graph.ragged import add_rows, take, weighted_sums
from gqa_graph.vectors import Vectors

_BIAS_SCALE = 4.0  # lets a bias grow fast enough to decide a softmax in a short training
_CLOSED = -1e4  # the bias that keeps attention off padding


class Grounded(NamedTuple):
    summary: Tensor  # (B, d) normalised
    start: Tensor  # (B, d) the summary's token
    words: Tensor  # (B, S, d)
    roles: Tensor  # (R, d) what the question adds to each node
    predicates: Tensor  # (B * most_predicates, k)
    term_matches: Tensor  # (K, S) in [0, 1]: whether each of the question's words means the label
    matches: list[Tensor]  # each group's (G, W, kinds, S): whether a word describes a slot's node
    positions: Tensor  # (slots, POSITION), zero where there is no node


class Grounding(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.config, dim, edge_dim, kinds = config, config.dim, config.edge_dim, len(KINDS)
        self.word = nn.Sequential(nn.Linear(dim, dim), nn.LayerNorm(dim))
        self.steepness = nn.Parameter(torch.ones(kinds + 1))
        self.threshold = nn.Parameter(torch.full((kinds + 1,), 0.4))
        self.found = nn.Linear(kinds + 1, dim)
        self.node_role, self.edge_role = nn.Linear(dim, kinds * dim), nn.Linear(dim, edge_dim)
        self.start = nn.Linear(dim, dim)
        self.node_context, self.edge_context = nn.Linear(dim, dim), nn.Linear(dim, edge_dim)
        self.position_role = nn.Linear(dim, POSITION * dim)
        # Each of these gives two sets of biases: one for either direction.
        self.edge_bias = nn.Linear(edge_dim, 2 * config.biases)
        self.side_bias = nn.Linear(edge_dim, 2 * config.biases)
        self.match_bias = nn.Linear(kinds, 2 * config.biases, bias=False)
        nn.init.uniform_(self.match_bias.weight, 0, 1)  # a word and its node attend to each other
        if config.uncertainty:
            self.evidence = nn.Linear(2 * kinds, dim, bias=False)

    def forward(
        self, batch: GraphBatch, words: Tensor, summary: Tensor, vectors: Vectors, edges: Tensor
    ) -> Grounded:
        """`vectors` are the batch's own, of length 1. `edges` is the encoder's (L, k) table."""
        layout, facts, nodes = batch.layout, batch.facts, batch.nodes
        size, longest, dim = words.shape
        words = self.word(words)
        summary = F.layer_norm(summary.float(), (dim,))
        term_matches = self._match(batch, vectors)
        # The root keeps an unlikely name in play: a question implies that its objects are there.
        table = weighted_sums(term_matches, facts.term, facts.weight.sqrt(), facts.slot_starts)
        matches = layout.slots_by_group(table.view(-1, len(KINDS), longest))
        positions = add_rows(len(layout.token), nodes.slot, box_features(nodes.boxes))[
            :, -POSITION:
        ]

        # A node or predicate takes on the state of the words that name it: its role in the
        # question. What a position is worth depends on the question too: "the plate on the right".
        by_word = self.node_role(words).chunk(len(KINDS), 2)
        by_position = self.position_role(summary).view(size, -1, dim) / 2
        offered = torch.cat([*by_word, by_position, self.node_context(summary)[:, None]], 1)
        parts = table.view(len(positions), -1), F.pad(positions, (0, 1), value=1)
        taken = torch.cat([part.to(offered.dtype) for part in parts], 1)
        both = zip(layout.slots_by_group(taken), layout.questions_by_group(offered), strict=True)
        roles = torch.cat([(shares @ states).flatten(0, 1) for shares, states in both])

        cell, cells = batch.edges.predicate_cell, size * batch.edges.most_predicates
        first = len(term_matches) - len(cell)
        said = add_rows(cells, cell, term_matches[first:]).view(size, -1, longest)
        predicates = add_rows(cells, cell, take(edges, batch.terms.label[first:]))
        predicates = predicates.view(*said.shape[:2], -1) + said @ self.edge_role(words)
        predicates = F.relu(predicates + self.edge_context(summary)[:, None]).flatten(0, 1)

        # A word learns whether the image holds what it names.
        best = torch.cat([match.max(1).values for match in matches])
        words = words + self.found(torch.cat([best, said.max(1, keepdim=True).values], 1).mT * 2)
        if self.config.uncertainty:
            expected = torch.cat([match.square().sum(1) for match in matches])
            words = words + self.evidence(torch.cat([(best + 0.1).log(), expected.log1p()], 1).mT)
        start, roles = self.start(summary), take(roles, nodes.slot)
        return Grounded(summary, start, words, roles, predicates, term_matches, matches, positions)

    def _match(self, batch: GraphBatch, vectors: Vectors) -> Tensor:
        question, kind, label, _ = batch.terms
        cosines = (vectors.labels @ vectors.words.T).float().flatten()
        cosine = take(
            cosines, label[:, None] * len(vectors.words) + take(batch.words.ids, question)
        )
        excess = cosine - take(self.threshold, kind)[:, None]
        score = torch.sigmoid(excess * take(self.steepness * 10, kind)[:, None])
        return score * take(batch.words.mask.float(), question)

    def biases(
        self, batch: GraphBatch, grounded: Grounded, geometry: list[Tensor], pair: nn.Linear
    ) -> list[Tensor]:
        """Each group's (biases, G, W, W), from boxes, matches and edges. Padding is closed.

        `geometry` has each group's `pair_features`, and `pair` has their weights.
        """
        layout, edges, count = batch.layout, batch.edges, self.config.biases
        there, back = self.match_bias.weight.chunk(2)
        closed = pair.bias.new_full((count, 1), _CLOSED)
        weights = [pair.weight, pair.bias[:, None], there * _BIAS_SCALE, back * _BIAS_SCALE, closed]
        weight = torch.cat(weights, 1).to(geometry[0].dtype)

        # "To the left of" and "to the right of" share most words and all images, so their vectors
        # are nearly one. The side on which the subject lies tells them apart.
        subject, target = take(take(grounded.positions[:, 0], batch.nodes.slot), edges.ends)
        both = [bias(grounded.predicates) for bias in (self.edge_bias, self.side_bias)]
        plain, sided = take(torch.cat(both, 1).float(), edges.cell).chunk(2, 1)
        links = torch.addcmul(plain, sided, torch.tanh((subject - target) * 4)[:, None])
        links = (links * (edges.probability * _BIAS_SCALE)[:, None]).to(weight.dtype).flatten()
        heads = torch.arange(count, device=links.device)

        maps = []
        for boxes, match, padding, pairs, link in zip(
            geometry,
            grounded.matches,
            layout.slots_by_group(layout.token == layout.tokens - 1),
            edges.pairs.split_with_sizes(edges.counts),
            links.split_with_sizes([2 * count * each for each in edges.counts]),
            strict=True,
        ):
            size, width, _, longest = match.shape
            match = F.pad(match.to(weight.dtype).permute(2, 0, 1, 3), (1, width - 1 - longest))
            padding = padding.to(weight.dtype)[None, :, None].expand(1, size, width, width)
            bias = weight @ torch.cat([boxes, match, match.mT, padding]).flatten(1)
            cells = (pairs[..., None] + heads * bias.shape[1]).flatten()
            maps.append(bias.flatten().index_add(0, cells, link).view(count, size, width, width))
        return maps
