"""The reasoner: encode the graphs, ground the questions in them, attend, and read out.

Dimensions: B questions, S words, A answers, d token width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.batch import GraphBatch
from gqa_graph.collation import collate
from gqa_graph.comparison import Comparison
from gqa_graph.config import GraphConfig, GraphError
from gqa_graph.encoder import GraphEncoder
from gqa_graph.evidence import Evidence
from gqa_graph.geometry import pair_features
from gqa_graph.graphs import Graphs, PaddedGraphs
from gqa_graph.grounding import Grounding
from gqa_graph.ragged import add_rows, take
from gqa_graph.readout import Readout
from gqa_graph.rounding import pad_rows
from gqa_graph.transformer import Transformer
from gqa_graph.vectors import Vectors, rows_in_use, unit


class Output(NamedTuple):
    """Attention has one step for each layer, and a last one for the read-out."""

    logits: Tensor  # (B, A) float32
    word_attention: Tensor | None  # (B, steps, S)
    row_attention: Tensor | None  # (B, steps, attend) over the image's nodes


class GraphReasoner(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = GraphEncoder(config)
        self.grounding = Grounding(config)
        self.transformer = Transformer(config)
        self.readout = Readout(config)
        if config.comparisons:
            self.comparison, self.evidence = Comparison(config), Evidence(config)

    def reason(
        self,
        words: Tensor,
        summary: Tensor,
        batch: GraphBatch,
        vectors: Vectors,
        *,
        features: Tensor | None = None,
        attend: int = 0,
    ) -> Output:
        """Answers the questions of a collated batch, which is on the reasoner's device.

        Args:
            words: (B, S, d) states from a question encoder.
            summary: (B, d) state of the whole question.
            features: (regions, feature_width), the rows that `Graphs.regions` points at.
            attend: How many nodes to report attention for. With 0 none is reported.
        """
        self._check(words, summary, batch, vectors, features, attend)
        layout, dim = batch.layout, self.config.dim
        vectors = Vectors(*rows_in_use(batch, vectors.words, vectors.labels), unit(vectors.answers))
        words = take(words.flatten(0, 1), batch.words.source)
        words = words.masked_fill(~batch.words.mask[..., None], 0)
        nodes, predicates = self.encoder(batch, vectors.labels, features)
        grounded = self.grounding(batch, words, take(summary, layout.order), vectors, predicates)
        start, words, nodes, verdict = grounded.start, grounded.words, nodes + grounded.roles, None
        geometry = _geometry(batch, start.dtype)
        if self.config.comparisons:
            for_nodes, compared = self.comparison(batch, grounded, geometry, vectors.labels)
            for_words, weighed = self.evidence(batch, grounded)
            for_start, verdict = (compared + weighed).tensor_split([dim], 1)
            start, words, nodes = start + for_start, words + for_words, nodes + for_nodes

        parts = start, take(words.flatten(0, 1), batch.words.real), nodes
        tokens = pad_rows(torch.cat([part.to(geometry[0].dtype) for part in parts]), layout.tokens)
        biases = self.grounding.biases(batch, grounded, geometry, self.encoder.pair)
        tokens, looks = self.transformer(tokens, biases, layout, attend > 0)
        logits, last = self.readout(tokens, batch, grounded, vectors, verdict)
        if not attend:
            return Output(logits, None, None)
        return Output(logits, *_attention(batch, torch.stack([*looks, last], 1), attend))

    def forward(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        graphs: Graphs | PaddedGraphs,
        vectors: Vectors,
        *,
        ids: Tensor,
        features: Tensor | None = None,
    ) -> Output:
        """`collate` and `reason` for one graph a question, with attention."""
        padded = graphs.names.shape[-1] if isinstance(graphs, PaddedGraphs) else 0
        packed = graphs.pack() if isinstance(graphs, PaddedGraphs) else graphs
        batch = collate(packed, ids, word_mask).to(words.device)
        attend = max(padded, batch.nodes.most, 1)
        return self.reason(words, summary, batch, vectors, features=features, attend=attend)

    def _check(
        self,
        words: Tensor,
        summary: Tensor,
        batch: GraphBatch,
        vectors: Vectors,
        features: Tensor | None,
        attend: int,
    ) -> None:
        config, (size, longest) = self.config, batch.words.shape
        vectors.check(config.word_width)
        if len(vectors.answers) != config.answers:
            raise GraphError(f"{len(vectors.answers)} vectors for {config.answers} answers")
        if words.shape != (size, longest, config.dim) or summary.shape != (size, config.dim):
            raise GraphError(
                f"words must be {(size, longest, config.dim)} and summary {(size, config.dim)}, "
                f"not {tuple(words.shape)} and {tuple(summary.shape)}"
            )
        shape = (0, 0) if features is None else tuple(features.shape)
        if shape[1:] != (config.feature_width,) or shape[0] < batch.needs[2]:
            raise GraphError(
                f"features must have at least {batch.needs[2]} rows of feature_width "
                f"{config.feature_width}, not the shape {shape}"
            )
        if attend < 0:
            raise GraphError(f"attend must be 0 or more, not {attend}")


def _geometry(batch: GraphBatch, dtype: torch.dtype) -> list[Tensor]:
    """Each group's `pair_features`."""
    layout, nodes = batch.layout, batch.nodes
    boxes, names = (add_rows(len(layout.token), nodes.slot, x) for x in (nodes.boxes, nodes.name))
    groups = zip(*map(layout.slots_by_group, (boxes, names, layout.is_node)), strict=True)
    return [pair_features(boxes, names, is_node, dtype) for boxes, names, is_node in groups]


def _attention(batch: GraphBatch, looks: Tensor, attend: int) -> tuple[Tensor, Tensor]:
    """(slots, steps) weights to (B, steps, S) over words and (B, steps, attend) over nodes."""
    layout, words, nodes = batch.layout, batch.words, batch.nodes
    size, longest = words.shape

    def table(width: int, cell: Tensor, weights: Tensor) -> Tensor:
        weights = add_rows(size * width, cell, weights).view(size, width, -1).mT
        return F.normalize(weights, p=1, dim=2, eps=torch.finfo(torch.float32).tiny)

    by_token = add_rows(layout.tokens, layout.token, looks)[size:][: len(words.real)]
    on_words = table(longest, take(words.source.flatten(), words.real), by_token)
    most = max(nodes.most, attend)
    cell = take(layout.order, nodes.question) * most + nodes.place
    return on_words, table(most, cell, take(looks, nodes.slot))[..., :attend]
