"""The reasoner: encode graphs once, then answer any number of questions about them.

Dimensions: B questions, S words, N nodes, A answers, d token width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_graph.config import GraphConfig, GraphError
from gqa_graph.encoder import Encoded, GraphEncoder
from gqa_graph.graphs import Graphs, PaddedGraphs
from gqa_graph.grounding import Grounding
from gqa_graph.questions import question_images
from gqa_graph.ragged import take
from gqa_graph.readout import Readout
from gqa_graph.transformer import Transformer
from gqa_graph.vectors import Vectors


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

    def encode(self, graphs: Graphs, vectors: Vectors) -> Encoded:
        encoded: Encoded = self.encoder(graphs, vectors)
        return encoded

    def reason(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        encoded: Encoded,
        image: Tensor | None = None,
        *,
        ids: Tensor,
        attend: int = 0,
    ) -> Output:
        """Answers questions about encoded graphs.

        Args:
            words: (B, S, d) states from a question encoder.
            word_mask: (B, S), True at real words.
            summary: (B, d) state of the whole question.
            image: (B,) each question's image. With None, question b is about image b.
            ids: (B, S) each word's row in `Vectors.words`.
            attend: How many nodes to report attention for. With 0 none is reported.
        """
        known = len(encoded.vectors.words), len(encoded.nodes.counts)
        image = question_images(ids, word_mask, image, *known)
        dim = self.config.dim
        if words.shape != (*ids.shape, dim) or summary.shape != (len(ids), dim):
            raise GraphError(
                f"words must be {(*ids.shape, dim)} and summary {(len(ids), dim)}, "
                f"not {tuple(words.shape)} and {tuple(summary.shape)}"
            )
        if attend < 0:
            raise GraphError(f"attend must be 0 or more, not {attend}")
        grounded = self.grounding(words, word_mask, summary, ids, encoded, image)
        tokens, looks = self.transformer(
            grounded.tokens, grounded.biases, grounded.layout, attend > 0
        )
        logits, on_words, on_nodes = self.readout(tokens, grounded, encoded.vectors)
        if not attend:
            return Output(logits, None, None)

        def steps(rows: Tensor, mask: Tensor, last: Tensor) -> Tensor:
            weights = torch.stack([*(take(look, rows) * mask for look in looks), last], 1)
            return F.normalize(weights, p=1, dim=2, eps=torch.finfo(torch.float32).tiny)

        on_words = steps(grounded.words, word_mask, on_words)
        on_nodes = steps(grounded.nodes, grounded.node_mask, on_nodes)
        return Output(logits, on_words, F.pad(on_nodes, (0, attend - on_nodes.shape[2])))

    def forward(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        graphs: PaddedGraphs,
        vectors: Vectors,
        *,
        ids: Tensor,
    ) -> Output:
        """`encode` and `reason` for one padded graph a question, with attention."""
        encoded = self.encode(graphs.pack(), vectors)
        attend = max(graphs.names.shape[1], 1)
        return self.reason(words, word_mask, summary, encoded, ids=ids, attend=attend)
