"""From the transformer's tokens to answer logits: a classifier, plus copying.

Dimensions: B questions, S words, N nodes, L labels, A answers, e word vector width, d token width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.config import GraphConfig
from gqa_graph.encoder import ATTRIBUTE, NAME, POSITION
from gqa_graph.grounding import Grounded
from gqa_graph.ragged import add_rows, masked_softmax, spread, take
from gqa_graph.vectors import Vectors

_COPY_SCALE = 8.0  # a cosine spans too little to be a logit


class Readout(nn.Module):
    """A name, an attribute or one of the question's words is picked, and answers whose vectors
    lie near it gain. So a rare answer profits from every question that mentions it."""

    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        dim = config.dim
        self.node_queries = nn.Linear(2 * dim, 3 * dim)
        self.word_query = nn.Linear(2 * dim, dim)
        self.attribute_query = nn.Linear(2 * dim, config.word_width)
        self.hidden = nn.Linear(4 * dim, 2 * dim)
        self.where = nn.Linear(3 * POSITION, 2 * dim, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self.gates = nn.Linear(2 * dim, 3)
        self.out = nn.Linear(2 * dim, config.answers)

    def forward(
        self, tokens: Tensor, grounded: Grounded, vectors: Vectors
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(B, A) logits, and the attention over (B, S) words and (B, N) nodes behind them."""
        batch, dim = grounded.summary.shape
        state = torch.cat([take(tokens, grounded.layout.first).float(), grounded.summary], 1)
        words, nodes = take(tokens, grounded.words), take(tokens, grounded.nodes)
        # Three looks at the nodes: two feed the classifier, and the first also picks the name
        # to copy. The third picks whose attribute to copy.
        scores = (self.node_queries(state).view(batch, 3, dim) @ nodes.mT).float() * dim**-0.5
        looks = masked_softmax(scores, grounded.node_mask[:, None])
        seen = torch.cat([state, (looks[:, :2] @ nodes).flatten(1).float()], 1)
        # Positions get a way around the transformer, in which labels drown them.
        where = self.where((looks @ grounded.positions).flatten(1) * 2)
        hidden = self.dropout(F.relu(self.hidden(seen) + where))
        gates = F.softplus(self.gates(hidden).float()) * _COPY_SCALE

        word_scores = (self.word_query(state)[:, None] @ words.mT)[:, 0] * dim**-0.5
        word = masked_softmax(word_scores, grounded.word_mask)
        facts, labels, most = grounded.facts, len(vectors.labels), nodes.shape[1]

        question, node, _, label = facts[facts[:, 2] == NAME].unbind(1)
        shares = take((looks[:, 0] * gates[:, :1]).flatten(), question * most + node)
        picked = add_rows(batch * labels, question * labels + label, shares)

        question, node, _, label = facts[facts[:, 2] == ATTRIBUTE].unbind(1)
        cell = question * labels + label
        wanted = (self.attribute_query(state) @ vectors.labels.T).flatten()
        fit = take(scores[:, 2].flatten(), question * most + node) + 2 * take(wanted, cell)
        shares = _softmax_by(question, fit, batch) * take(gates[:, 1], question)
        picked = picked.index_add(0, cell, shares).view(batch, labels)

        copied = picked @ vectors.labels + ((word * gates[:, 2:])[:, None] @ grounded.vectors)[:, 0]
        logits = self.out(hidden).float() + (copied @ vectors.answers.T).float()
        return logits, word, looks[:, :2].mean(1)


def _softmax_by(question: Tensor, scores: Tensor, batch: int) -> Tensor:
    """A softmax over each question's run of scores."""
    counts = question.bincount(minlength=batch)
    most = int(counts.max())
    cell = question * most + spread(counts)[1]
    mask = torch.arange(most, device=counts.device) < counts[:, None]
    table = add_rows(batch * most, cell, scores).view(batch, most)
    return take(masked_softmax(table, mask).flatten(), cell)
