"""From the transformer's tokens to answer logits: a classifier, plus copying.

Dimensions: B questions, S words, K terms, L labels, A answers, e word vector width, d token width.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.batch import ATTRIBUTE, KINDS, NAME, PREDICATE, GraphBatch
from gqa_graph.config import GraphConfig
from gqa_graph.geometry import POSITION
from gqa_graph.grounding import Grounded
from gqa_graph.layout import Regrouping
from gqa_graph.ragged import add_rows, masked_softmax, softmax_by, take
from gqa_graph.vectors import Vectors

_COPY_SCALE = 8.0  # a cosine spans too little to be a logit
_LOOKS = 3  # at the nodes; one more is at the words
_RANGE = 20.0  # copied logits follow the log of a share, down to about 1 / _RANGE


class Readout(nn.Module):
    """A name, an attribute or one of the question's words is picked, and answers whose vectors
    lie near it gain. So a rare answer profits from every question that mentions it."""

    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.config, dim = config, config.dim
        self.node_queries = nn.Linear(2 * dim, _LOOKS * dim)
        self.word_query = nn.Linear(2 * dim, dim)
        self.attribute_query = nn.Linear(2 * dim, config.word_width)
        self.hidden = nn.Linear(4 * dim, 2 * dim)
        self.where = nn.Linear(_LOOKS * POSITION, 2 * dim, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self.gates = nn.Linear(2 * dim, 3)
        self.out = nn.Linear(2 * dim, config.answers)
        if config.uncertainty:
            self.name_query = nn.Linear(2 * dim, config.word_width)
            self.mentioned = nn.Linear(2 * dim, PREDICATE + 1)

    def forward(
        self,
        tokens: Tensor,
        batch: GraphBatch,
        grounded: Grounded,
        vectors: Vectors,
        verdict: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """(B, A) logits, and the attention behind them over the slots of words and of nodes."""
        layout, (size, dim) = batch.layout, grounded.summary.shape
        state = torch.cat([tokens[:size].float(), grounded.summary], 1)
        # Three looks at the nodes: two feed the classifier, and the first also picks the name
        # to copy. The third picks whose attribute to copy. A fourth picks the word to copy.
        queries = torch.cat([self.node_queries(state), self.word_query(state)], 1)
        masks = torch.stack([*[layout.is_node] * _LOOKS, layout.is_word], 1)
        parts = []
        for slots, query, mask, positions in zip(
            Regrouping(layout, 1).to_groups(tokens),
            layout.questions_by_group(queries.view(size, -1, dim)),
            layout.slots_by_group(masks),
            layout.slots_by_group(grounded.positions),
            strict=True,
        ):
            score = (query @ slots.mT).float() * dim**-0.5
            look = masked_softmax(score, mask.mT)
            read = (look[:, :2] @ slots).flatten(1), (look[:, :_LOOKS] @ positions).flatten(1)
            parts.append((score.mT.flatten(0, 1), look.mT.flatten(0, 1), *read))
        scores, looks, seen, where = (torch.cat(part) for part in zip(*parts, strict=True))

        # Positions get a way around the transformer, in which labels drown them.
        hidden = self.hidden(torch.cat([state, seen.float()], 1)) + self.where(where * 2)
        hidden = F.relu(hidden if verdict is None else hidden + verdict)
        hidden = self.dropout(take(hidden, layout.back))
        gates = take(F.softplus(self.gates(hidden).float()) * _COPY_SCALE, layout.order)

        terms, labels, words = batch.terms, len(vectors.labels), batch.words
        by_kind = F.pad(gates[:, :2, None], (0, 1)).flatten()  # only names and attributes count
        gate = take(by_kind, terms.question * (PREDICATE + 1) + terms.kind)
        shares = self._shares(batch, grounded, state, scores, vectors.labels) * gate
        picked = add_rows(size * labels, terms.question * labels + terms.label, shares)
        question = words.real // words.ids.shape[1]
        on_words = add_rows(layout.tokens, layout.token, looks[:, _LOOKS])[size:][: len(question)]
        cell = question * len(vectors.words) + take(words.ids.flatten(), words.real)
        said = add_rows(size * len(vectors.words), cell, on_words * take(gates[:, 2], question))
        copied = picked.view(size, -1) @ vectors.labels + said.view(size, -1) @ vectors.words
        copied = take(copied, layout.back) @ vectors.answers.T
        return self.out(hidden).float() + copied.float(), looks[:, :2].mean(1) + looks[:, _LOOKS]

    def _shares(
        self, batch: GraphBatch, grounded: Grounded, state: Tensor, scores: Tensor, labels: Tensor
    ) -> Tensor:
        """(K,) how much of each term to copy, from a softmax over each kind of facts."""
        facts, (question, kind, label, _) = batch.facts, batch.terms
        cell, kinds = question * len(labels) + label, question * (PREDICATE + 1) + kind

        def wanted(query: nn.Linear, of_kind: int) -> Tensor:
            return 2 * take((query(state) @ labels.T).flatten(), cell).float() * (kind == of_kind)

        fit = wanted(self.attribute_query, ATTRIBUTE)
        if self.config.uncertainty:
            # "Red or blue?" wants a label that it mentions, and "What is on the table?" does not.
            sign = take(self.mentioned(state).float().flatten(), kinds)
            fit = fit + wanted(self.name_query, NAME) + 4 * sign * grounded.term_matches.amax(1)
        fact_kinds = take(kinds, facts.term)
        # A kind of fact reads the look of the same number.
        look = take(batch.nodes.slot, facts.node) * scores.shape[1] + take(kind, facts.term)
        fit = take(scores.flatten(), look) + take(fit, facts.term) + facts.weight.clamp(1e-6).log()
        shares = softmax_by(fact_kinds, fit, len(state) * (len(KINDS) + 1))
        shares = add_rows(len(label), facts.term, shares)
        return (shares * _RANGE).log1p() / math.log1p(_RANGE) if self.config.uncertainty else shares
