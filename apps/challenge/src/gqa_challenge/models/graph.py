"""One reasoner over the whole scene graph, which is put back together from its streams."""

from dataclasses import replace

import gqa_graph
import gqa_mac
import torch
from gqa_graph import AlignmentLoss, Encoded, GraphConfig, GraphReasoner, Graphs, Vectors
from gqa_knowledge import RowLimits
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_challenge.config.recipe import SMALL
from gqa_challenge.data.loader import Rows
from gqa_challenge.errors import RunError
from gqa_challenge.models.base import Blueprint, Questions, ReasonerSpec, Scenes, Vote, mean_vectors
from gqa_challenge.models.mac import question_encoder

_STREAMS = ("objects", "attributes", "relations")
_OFFSET_SCALE = 10  # so that offsets learn as fast as word vectors, which are scaled up from 0.1


class WholeGraphReasoner(nn.Module):
    answer_words: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe, lexicon, streams = blueprint.recipe, blueprint.lexicon, blueprint.streams
        if set(streams) != set(_STREAMS) or not streams["objects"].boxes or recipe.rows.distinct:
            raise RunError(
                "the graph reasoner needs a scene graph's three streams and no others, "
                "from a recipe with boxes=True and rows.distinct=False"
            )
        answers, width = len(lexicon.answers), recipe.word_width
        # Alignment draws opposites together ("left", "right"), as they go with the same images.
        # The question encoder adds these vectors, which learn from the answers alone.
        self.word_offsets = nn.Parameter(torch.zeros(len(lexicon.words) + 1, width))
        self.question = question_encoder(recipe)
        self.graph = GraphReasoner(
            GraphConfig(
                answers, width, recipe.dim, recipe.steps, recipe.heads, dropout=recipe.dropout
            )
        )
        self.alignment = AlignmentLoss()
        words = torch.from_numpy(lexicon.phrase_ids(lexicon.answers))
        self.register_buffer("answer_words", words, persistent=False)
        # Added to the mean of an answer's words, which no question or label may have used.
        self.answer_offsets = nn.Parameter(torch.randn(answers, width) * recipe.embed_init_std / 10)

    def encode(self, scenes: Scenes) -> tuple[Encoded, Tensor]:
        encoded = self.graph.encode(join_streams(scenes.streams), self._vectors(scenes))
        return encoded, scenes.streams["objects"].counts

    def reason(
        self, questions: Questions, encoded: tuple[Encoded, Tensor], *, attend: bool
    ) -> dict[str, Vote]:
        (ids, vectors, mask, image), (graphs, row_counts) = questions, encoded
        vectors = F.rms_norm(vectors, vectors.shape[2:], eps=1e-6)
        offsets = F.embedding(ids, self.word_offsets, padding_idx=0)
        words, summary = self.question(vectors + _OFFSET_SCALE * offsets, mask)
        # Nodes are the first rows of the objects stream. Its hypernym rows get no attention.
        rows = max(int(row_counts.max()), 1) if attend else 0
        output = self.graph.reason(words, mask, summary, graphs, image, ids=ids, attend=rows)
        return {"objects": Vote(*output)}

    def extra_loss(self, scenes: Scenes, questions: Questions, answers: Tensor) -> Tensor:
        ids, _, mask, image = questions
        graphs = join_streams(scenes.streams)
        loss: Tensor = self.alignment(ids, mask, graphs, self._vectors(scenes), image)
        return loss

    def _vectors(self, scenes: Scenes) -> Vectors:
        answers = mean_vectors(scenes.table, self.answer_words) + self.answer_offsets
        return Vectors(scenes.table, scenes.labels, answers)


def join_streams(streams: dict[str, Rows]) -> Graphs:
    """An image's first object rows are its objects in order; the rest are their hypernyms."""
    objects = streams["objects"]
    image, labels, local = _real_rows(objects)
    place = torch.arange(len(image), device=image.device) - _starts(objects.counts)[image]
    own = local[:, 0] == place
    counts = image[own].bincount(minlength=len(objects.counts))
    first = _starts(counts)

    def numbered(name: str) -> tuple[Tensor, Tensor]:
        image, labels, local = _real_rows(streams[name])
        return local + first[image, None], labels

    (named, _), (owners, attributes), (ends, triples) = map(numbered, _STREAMS)
    assert objects.boxes is not None
    return Graphs(
        counts,
        labels[own, 0],
        objects.boxes[: len(own)][own],
        attributes=torch.stack([owners[:, 0], attributes[:, 0]], 1),
        hypernyms=torch.cat([named, labels], 1)[~own],
        edges=torch.stack([ends[:, 0], triples[:, 1], ends[:, 1]], 1),
    )


def _real_rows(rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's image, labels and objects, without the padding."""
    assert rows.objects is not None
    image = torch.repeat_interleave(rows.counts)
    return image, rows.values[: len(image)], rows.objects[: len(image)]


def _starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


_SMALL = replace(
    SMALL,
    dim=96,
    embed_init_std=0.1,
    boxes=True,
    rows=RowLimits(objects=256, attributes=512, relations=2048, distinct=False),
    loss="softmax",
    label_smoothing=0.05,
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
    presets={"paper": _PAPER, "small": _SMALL},
    title="Graph",
    unused=(
        "region_dropout",
        "shared_encoder",
        "row_norm",
        "residual",
        "plain",
        "streams",
        "fusion",
    ),
    whole_graph=True,
    code=(gqa_graph, gqa_mac),
)
