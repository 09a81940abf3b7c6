"""One reasoner over the whole scene graph, which is put back together from its streams."""

from dataclasses import replace
from typing import Any

import gqa_graph
import gqa_mac
import torch
from gqa_graph import AlignmentLoss, GraphConfig, GraphReasoner, Vectors, collate
from gqa_knowledge import STREAMS, RowLimits
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_challenge.config.recipe import SMALL
from gqa_challenge.errors import RunError
from gqa_challenge.models.base import Blueprint, Questions, ReasonerSpec, Scenes, Vote, mean_vectors
from gqa_challenge.models.dataset import REGIONS
from gqa_challenge.models.graph_streams import join_streams
from gqa_challenge.models.loader import Batch
from gqa_challenge.models.mac import question_encoder

_OFFSET_SCALE = 10  # so that offsets learn as fast as word vectors, which are scaled up from 0.1


class WholeGraphReasoner(nn.Module):
    """gqa-graph's reasoner as a `Reasoner`. Its one vote is named after the objects stream."""

    answer_words: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe = blueprint.recipe
        lexicon = blueprint.lexicon
        streams = blueprint.streams
        if not set(streams) >= set(STREAMS) or not streams["objects"].boxes or recipe.rows.distinct:
            raise RunError(
                "the graph reasoner needs a scene graph's three streams, "
                "from a recipe with boxes=True and rows.distinct=False"
            )
        num_answers = len(lexicon.answers)
        width = recipe.word_width
        # Alignment draws opposites together ("left", "right"), as they go with the same images.
        # The question encoder adds these vectors, which learn from the answers alone.
        self.word_offsets = nn.Parameter(torch.zeros(len(lexicon.words) + 1, width))
        self.question = question_encoder(recipe)
        self.graph = GraphReasoner(
            GraphConfig(
                answers=num_answers,
                word_width=width,
                dim=recipe.dim,
                layers=recipe.steps,
                heads=recipe.heads,
                dropout=recipe.dropout,
                comparisons=recipe.comparisons,
                uncertainty=recipe.rows.probabilities,
                feature_width=streams[REGIONS].features if REGIONS in streams else 0,
            )
        )
        self.alignment = AlignmentLoss()
        words = torch.from_numpy(lexicon.phrase_ids(lexicon.answers))
        self.register_buffer("answer_words", words, persistent=False)
        # Added to the mean of an answer's words, which no question or label may have used.
        offsets = torch.randn(num_answers, width) * recipe.embed_init_std / 10
        self.answer_offsets = nn.Parameter(offsets)

    def collate(self, batch: Batch) -> dict[str, Any]:
        mask = torch.arange(batch.words.shape[1]) < batch.lengths[:, None]
        graphs = collate(join_streams(batch.streams), batch.words, mask, batch.image)
        return {"graphs": graphs, "rows": max(int(batch.streams["objects"].counts.max()), 1)}

    def encode(self, scenes: Scenes) -> Scenes:
        return scenes

    def reason(self, questions: Questions, encoded: Scenes, *, attend: bool) -> dict[str, Vote]:
        scenes = encoded
        ids = questions.ids
        vectors = F.rms_norm(questions.vectors, questions.vectors.shape[2:], eps=1e-6)
        learned = ids * (ids < len(self.word_offsets))  # a text encoder adds unseen words
        offsets = F.embedding(learned, self.word_offsets, padding_idx=0)
        words, summary = self.question(vectors + _OFFSET_SCALE * offsets, questions.mask)
        answers = mean_vectors(scenes.table, self.answer_words) + self.answer_offsets
        output = self.graph.reason(
            words,
            summary,
            scenes.extras["graphs"],
            Vectors(scenes.table, scenes.labels, answers),
            features=scenes.streams[REGIONS].values if REGIONS in scenes.streams else None,
            # Nodes are the first rows of the objects stream. Its other rows get no attention.
            attend=scenes.extras["rows"] if attend else 0,
        )
        return {"objects": Vote(output.logits, output.word_attention, output.row_attention)}

    def extra_loss(self, scenes: Scenes, questions: Questions, answers: Tensor) -> Tensor:
        loss: Tensor = self.alignment(scenes.extras["graphs"], scenes.table, scenes.labels)
        return loss


_SMALL = replace(
    SMALL,
    dim=96,
    comparisons=True,
    embed_init_std=0.1,
    boxes=True,
    rows=RowLimits(
        objects=512,
        attributes=768,
        relations=2048,
        distinct=False,
        categories=True,
        scene=True,
        probabilities=True,
        detections=40,
    ),
    loss="softmax",
    label_smoothing=0.05,
    muon=True,
    epochs=6,
    learning_rate=4e-3,
    weight_decay=0.1,
    max_grad_norm=2.0,
)
_PAPER = replace(
    _SMALL,
    dim=384,
    steps=6,
    heads=8,
    word_width=300,
    epochs=10,
    learning_rate=1e-3,
    ema_decay=0.999,
)
GRAPH = ReasonerSpec(
    WholeGraphReasoner,
    presets={
        "paper": _PAPER,
        "paper-cpu": replace(_SMALL, generated_questions=10, epochs=3),
        "small": _SMALL,
    },
    title="Graph",
    unused=(
        "model.region_dropout",
        "model.shared_encoder",
        "model.row_norm",
        "model.residual",
        "model.plain",
        "model.streams",
        "model.fusion",
        "model.attention_prior",
        "model.tie_answers",
        "model.confidences",
        "optimizer.attention_loss",
        "optimizer.identity_init",
        "boxes",
    ),
    needs=frozenset({"graph streams"}),
    reads_regions=False,
    code=(gqa_graph, gqa_mac),
)
