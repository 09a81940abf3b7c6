"""Joins a question to its graph: which words name which nodes and edges.

Dimensions: B questions, S words, N nodes and P distinct predicates of the largest image,
e word vector width, d token width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.config import GraphConfig
from gqa_graph.encoder import KINDS, POSITION, Encoded
from gqa_graph.layout import Layout
from gqa_graph.ragged import add_rows, spread, take
from gqa_graph.rounding import distinct_rows, on_rounded_rows, rounded
from gqa_graph.vectors import unit

_PREDICATE = len(KINDS)  # the fourth kind of label that a word can match
_BIAS_SCALE = 4.0  # lets a bias grow fast enough to decide a softmax in a short training


class Grounded(NamedTuple):
    """The transformer's input, and where to find each question's parts in its output."""

    layout: Layout
    tokens: Tensor  # (layout.tokens, d)
    biases: Tensor  # (layers * heads, layout.pairs)
    summary: Tensor  # (B, d) normalised
    vectors: Tensor  # (B, S, e) the words' own, of length 1
    words: Tensor  # (B, S) rows of `tokens`
    word_mask: Tensor  # (B, S) True at real words
    nodes: Tensor  # (B, N) rows of `tokens`
    node_mask: Tensor  # (B, N) True at real nodes
    positions: Tensor  # (B, N, POSITION)
    facts: Tensor  # (any, 4) question, node, kind, label; question after question


class Grounding(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        dim, edge_dim, kinds = config.dim, config.edge_dim, len(KINDS)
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

    def forward(
        self,
        words: Tensor,
        mask: Tensor,
        summary: Tensor,
        ids: Tensor,
        encoded: Encoded,
        image: Tensor,
    ) -> Grounded:
        batch, longest, dim = words.shape
        words = self.word(words.masked_fill(~mask[..., None], 0))
        summary = F.layer_norm(summary.float(), (dim,))
        vectors, ids = distinct_rows(encoded.vectors.words, ids * mask)
        vectors = unit(vectors)
        cosines = (encoded.vectors.labels @ vectors.T).float().flatten()

        def match(question: Tensor, label: Tensor, kind: Tensor) -> Tensor:
            """(rows, S) in [0, 1]: whether each of the question's words means the label."""
            cosine = take(cosines, label[:, None] * len(vectors) + take(ids, question))
            excess = cosine - take(self.threshold, kind)[:, None]
            score = torch.sigmoid(excess * take(self.steepness * 10, kind)[:, None])
            return score * take(mask, question)

        node_counts = encoded.nodes.counts[image]
        most = rounded(int(node_counts.max()))
        question, _, facts = encoded.facts.select(image)
        node, kind, label = facts.unbind(1)
        facts = torch.cat([question[:, None], facts], 1)
        cell = (question * most + node) * len(KINDS) + kind
        matches = add_rows(batch * most * len(KINDS), cell, match(question, label, kind))
        matches = matches.view(batch, most, len(KINDS), longest)

        kept = rounded(int(encoded.predicates.counts[image].max()))
        question, place, label = encoded.predicate_labels.select(image)
        cell = question * kept + place
        said = match(question, label, torch.full_like(label, _PREDICATE))
        said = add_rows(batch * kept, cell, said).view(batch, kept, longest)

        # A node or predicate takes on the state of the words that name it: its role in the
        # question. A word learns whether the image holds what it names.
        roles = self.node_role(words).view(batch, longest, -1, dim).transpose(1, 2).flatten(1, 2)
        # What a position is worth depends on the question too: "the plate on the right".
        question, node, positions = encoded.positions.select(image)
        positions = add_rows(batch * most, question * most + node, positions).view(batch, most, -1)
        roles = torch.cat([roles, self.position_role(summary).view(batch, -1, dim) / 2], 1)
        roles = torch.cat([matches.flatten(2), positions], 2) @ roles
        roles = roles + self.node_context(summary)[:, None]
        found = torch.cat([matches.max(1).values, said.max(1, keepdim=True).values], 1)
        predicates = add_rows(batch * kept, cell, encoded.predicates.select(image)[2])
        predicates = predicates.view(batch, kept, -1) + said @ self.edge_role(words)
        predicates = F.relu(predicates + self.edge_context(summary)[:, None])
        words = words + self.found(found.mT * 2)

        first_node = 1 + mask.sum(1)
        layout = Layout(first_node + node_counts)
        word_place = mask.cumsum(1)
        node_place = torch.arange(most, device=image.device)
        node_mask = node_place < node_counts[:, None]
        word_rows = layout.first[:, None] + word_place
        node_rows = layout.first[:, None] + (first_node[:, None] + node_place) * node_mask
        question, node, nodes = encoded.nodes.select(image)
        nodes = nodes + take(roles.flatten(0, 1), question * most + node)
        spoken = mask.flatten().nonzero()[:, 0]
        tokens = add_rows(
            layout.tokens,
            torch.cat([layout.first, word_rows[mask], node_rows[node_mask]]),
            torch.cat([self.start(summary).float(), take(words.flatten(0, 1), spoken), nodes]),
        )

        biases = tokens.new_zeros(self.match_bias.out_features // 2, layout.pairs)

        def add(pairs: Tensor, values: Tensor) -> None:
            biases.scatter_add_(1, pairs.expand(len(biases), -1), values.T)

        def link(question: Tensor, one: Tensor, other: Tensor, both: Tensor) -> None:
            there, back = layout.pair(question, one, other), layout.pair(question, other, one)
            pairs = torch.stack([there, back], 1).flatten()
            add(pairs, both.view(-1, len(biases)))

        question, place, geometry = encoded.pairs.select(image)
        count, offset = take(node_counts, question), take(first_node, question)
        pairs = layout.pair(question, offset + place // count, offset + place % count)
        add(pairs, geometry)

        question, _, edges = encoded.edges.select(image)
        subject, predicate, target = edges.unbind(1)
        offset = take(first_node, question)
        # "To the left of" and "to the right of" share most words and all images, so their vectors
        # are nearly one. The side on which the subject lies tells them apart.
        across = positions[..., 0].flatten()
        side = take(across, question * most + subject) - take(across, question * most + target)
        plain, sided = (
            take(bias(predicates).flatten(0, 1).float() * _BIAS_SCALE, question * kept + predicate)
            for bias in (self.edge_bias, self.side_bias)
        )
        both = plain + sided * torch.tanh(side * 4)[:, None]
        link(question, offset + subject, offset + target, both)

        which, node = spread(take(node_counts, spoken // longest))
        word = take(spoken, which)
        question = word // longest
        cell = (question * most + node) * len(KINDS) * longest + word % longest
        kinds = torch.arange(len(KINDS), device=cell.device) * longest
        matched = take(matches.flatten(), cell[:, None] + kinds)
        both = on_rounded_rows(self.match_bias, matched * _BIAS_SCALE)
        link(question, take(first_node, question) + node, take(word_place.flatten(), word), both)

        places = word_rows, mask, node_rows, node_mask, positions
        return Grounded(layout, tokens, biases, summary, take(vectors, ids), *places, facts)
