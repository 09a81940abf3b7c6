"""A whole model: word vectors, a reasoner, and the sum of its votes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gqa_challenge.batch import REGIONS, Batch
from gqa_challenge.dataset import Dataset
from gqa_challenge.errors import RunError
from gqa_challenge.graph_reasoner import WholeGraphReasoner
from gqa_challenge.mac_reasoner import MacReasoner
from gqa_challenge.msca_reasoner import MscaReasoner
from gqa_challenge.reasoner import (
    Blueprint,
    Factory,
    Questions,
    Scenes,
    StreamShape,
    Tutored,
    Vote,
    mean_vectors,
)

REASONERS: Mapping[str, Factory] = {
    "mac": MacReasoner,
    "msca": MscaReasoner,
    "graph": WholeGraphReasoner,
}


class Verdict(NamedTuple):
    logits: Tensor  # (B, answers) float32
    votes: dict[str, Vote]
    extra_loss: Tensor | None


class Model(nn.Module):
    def __init__(self, blueprint: Blueprint, factory: Factory | None = None) -> None:
        super().__init__()
        self.blueprint, recipe = blueprint, blueprint.recipe
        vectors = torch.randn(len(blueprint.lexicon.words) + 1, recipe.word_width)
        vectors[0] = 0
        self.table = nn.Parameter(vectors * recipe.word_scale)
        self.bias = nn.Parameter(torch.zeros(len(blueprint.lexicon.answers)))
        if factory is None and blueprint.reasoner not in REASONERS:
            raise RunError(
                f"the reasoner {blueprint.reasoner} is not built in; "
                "load the run from Python with Run.load(folder, reasoner=...)"
            )
        self.reasoner = (factory or REASONERS[blueprint.reasoner])(blueprint)

    @torch.no_grad()
    def start_from(self, glove: Mapping[str, NDArray[np.float32]], train: Dataset) -> None:
        """Sets GloVe's vectors, and what no step need be spent on: the answers' prior, and for
        MS-CA the scale of region features."""
        if isinstance(self.reasoner, MscaReasoner) and self.blueprint.recipe.row_norm:
            self.reasoner.standardize(train)
        if glove:
            ids = torch.from_numpy(self.blueprint.lexicon.word_ids(list(glove)))
            self.table[ids] = torch.from_numpy(np.stack(list(glove.values())))
        seen = torch.from_numpy(np.bincount(train.answers(), minlength=len(self.bias)))
        share = seen / len(train)
        self.bias.copy_(
            share.logit(1e-7) if self.blueprint.recipe.loss == "sigmoid" else share.log()
        )

    def forward(self, batch: Batch, attend: bool = False) -> Verdict:
        labels = mean_vectors(self.table, batch.label_words)
        scenes = Scenes(batch.streams, labels, batch.label_words, self.table)
        words = batch.words
        vectors = self.table.index_select(0, words.flatten()).view(*words.shape, -1)
        mask = torch.arange(words.shape[1], device=words.device) < batch.lengths[:, None]
        questions = Questions(words, vectors, mask, batch.image)
        votes = self.reasoner.reason(questions, self.reasoner.encode(scenes), attend=attend)
        extra = None
        if batch.answers is not None and isinstance(self.reasoner, Tutored):
            extra = self.reasoner.extra_loss(scenes, questions, batch.answers)
        return Verdict(sum((vote.logits for vote in votes.values()), self.bias), votes, extra)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.blueprint.recipe.loss == "sigmoid" else logits.softmax(-1)

    @property
    def replayable(self) -> bool:
        """Only MAC keeps to fixed shapes."""
        return isinstance(self.reasoner, MacReasoner)

    def compile_steps(self) -> None:
        if isinstance(self.reasoner, MacReasoner):
            self.reasoner.compile_steps()


def stream_shapes(data: Dataset, boxes: bool) -> dict[str, StreamShape]:
    shapes = dict.fromkeys(data.counts, StreamShape(labels=1))
    for name, stream in data.knowledge.streams.items() if data.knowledge else ():
        shapes[name] = StreamShape(stream.labels.shape[1], stream.boxes.shape[1] if boxes else 0)
    if data.regions is not None:
        shapes[REGIONS] = StreamShape(features=data.regions.dim)
    return shapes
