"""Late fusion of MS-CA branches, which read each stream as one sequence of words."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import gqa_msca
import numpy as np
import torch
from gqa_knowledge import RowLimits
from gqa_msca import ContextEncoder, Encoded, MscaBranch, MscaConfig
from torch import Tensor, nn

from gqa_challenge.config.recipe import PAPER_CPU, SMALL, Recipe
from gqa_challenge.models.base import (
    Blueprint,
    Questions,
    ReasonerSpec,
    Scenes,
    Vote,
    row_numbers,
    run_in_turn,
)
from gqa_challenge.models.dataset import REGIONS, Dataset
from gqa_challenge.models.loader import Batch, Rows, next_power_of_two, pad_to

_NUMBER_STD = 0.5  # of the initial weights of boxes and confidences
_SAMPLE = 512  # training images whose regions give each feature's mean and deviation


class MscaReasoner(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe = blueprint.recipe
        self.shapes = blueprint.streams
        self.encoder = ContextEncoder(
            recipe.word_width, recipe.dim, recipe.residual, recipe.word_dropout
        )
        self.standardized = recipe.row_norm
        self.run_branches = run_in_turn
        self.branches = nn.ModuleDict()
        self.numbers = nn.ModuleDict()  # a row's boxes and confidences, added to each of its words
        for name, shape in blueprint.streams.items():
            width = shape.features or recipe.word_width
            config = MscaConfig(
                recipe.dim,
                blueprint.outputs,
                width,
                frames=shape.features > 0,
                word_width=recipe.word_width,
                frame_dropout=recipe.region_dropout,
                fusion_dim=recipe.dim // 2,
                state_norm=recipe.row_norm,
                residual=recipe.residual,
                classifier_dim=2 * recipe.dim,
            )
            self.branches[name] = MscaBranch(config, self.encoder)
            if shape.numbers:
                projection = nn.Linear(shape.numbers, width, bias=False)
                nn.init.normal_(projection.weight, std=_NUMBER_STD)
                self.numbers[name] = projection

    def initialize(self, train: Dataset) -> None:
        """Standardizes region features, so that no step is spent on learning their scale."""
        if train.regions is not None and self.standardized and REGIONS in self.branches:
            images = train.stored[train.counts[REGIONS] > 0]
            if len(images):
                rows = train.regions.gather(images[:: -(-len(images) // _SAMPLE)])
                self._branch(REGIONS).standardize(torch.from_numpy(rows))

    def collate(self, batch: Batch) -> dict[str, Any]:
        """Each stream as one sequence of tokens for each image. A region is one token.

        Sizes are rounded up, so that a few CUDA graphs cover an epoch.
        """
        extras: dict[str, Any] = {}
        for name, rows in batch.streams.items():
            lengths = counts = rows.counts.numpy()
            if name != REGIONS:
                image = np.arange(len(counts)).repeat(counts)
                ids = batch.label_words[rows.values[: len(image)]].flatten(1).numpy()
                real = ids > 0
                real[:, 0] |= ~real.any(1)  # a row of unseen words is still one zero vector
                source = real.nonzero()[0]
                lengths = np.bincount(image[source], minlength=len(counts))
                row = source - (counts.cumsum() - counts)[image[source]]  # within its image
                size = next_power_of_two(len(source))
                extras[f"{name}.ids"] = pad_to(ids[real], size)
                extras[f"{name}.source"] = pad_to(source, size)
                extras[f"{name}.row"] = pad_to(row, size)
            extras[f"{name}.lengths"] = torch.from_numpy(lengths)
            extras[f"{name}.longest"] = _round_up(int(lengths.max()))
        return extras

    def encode(self, scenes: Scenes) -> tuple[dict[str, Encoded], dict[str, Any]]:
        extras = scenes.extras

        def encode(name: str, rows: Rows) -> Encoded:
            ids = extras.get(f"{name}.ids")
            lengths = extras[f"{name}.lengths"]
            vectors = rows.values if ids is None else scenes.table.index_select(0, ids)
            if name in self.numbers:
                by_row = self.numbers[name](row_numbers(rows, self.shapes[name]) - 0.5)
                vectors = vectors + by_row.index_select(0, extras[f"{name}.source"])
            return self._branch(name).encode(vectors, lengths, longest=extras[f"{name}.longest"])

        jobs = [partial(encode, *stream) for stream in scenes.streams.items()]
        return dict(zip(scenes.streams, self.run_branches(jobs), strict=True)), extras

    def reason(
        self,
        questions: Questions,
        encoded: tuple[dict[str, Encoded], dict[str, Any]],
        *,
        attend: bool,
    ) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        streams, extras = encoded
        words, summary = self.encoder(vectors, mask)

        def vote(name: str, states: Encoded) -> Vote:
            width = extras[f"{name}.longest"] if attend else 0
            output = self._branch(name).reason(words, mask, summary, states, image, attend=width)
            by_row = output.row_attention
            if by_row is not None and name != REGIONS:
                by_row = _sum_by_row(
                    by_row, extras[f"{name}.row"], extras[f"{name}.lengths"], image
                )
            return Vote(output.logits, output.word_attention, by_row)

        jobs = [partial(vote, *stream) for stream in streams.items()]
        return dict(zip(streams, self.run_branches(jobs), strict=True))

    def _branch(self, name: str) -> MscaBranch:
        return cast(MscaBranch, self.branches[name])


def _round_up(length: int) -> int:
    """Rounds up to one of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    power = next_power_of_two(length)
    three_quarters = 3 * power // 4
    return three_quarters if 0 < length <= three_quarters else power


def _sum_by_row(attention: Tensor, row: Tensor, lengths: Tensor, image: Tensor | None) -> Tensor:
    """(B, P, tokens) to (B, P, at least the rows)."""
    real = torch.arange(attention.shape[2], device=attention.device) < lengths[:, None]
    row = torch.zeros_like(real, dtype=torch.int64).masked_scatter(real, row)
    row = row if image is None else row[image]
    return torch.zeros_like(attention).scatter_add(2, row[:, None].expand_as(attention), attention)


MSCA = ReasonerSpec(
    MscaReasoner,
    presets={
        "paper": Recipe(shared_encoder=True, rows=RowLimits(relations=64)),
        "paper-cpu": replace(
            PAPER_CPU,
            dim=96,
            word_width=96,
            residual=True,
            rows=RowLimits(relations=20, distinct=False, hypernyms=False, scene=True),
            learning_rate=4e-3,
        ),
        # MS-CA pays for every word of every row, and needs more steps than MAC to match them.
        "small": replace(
            SMALL, residual=True, rows=RowLimits(relations=6), batch_size=128, learning_rate=2e-3
        ),
    },
    title="MS-CA",
    unused=(
        "model.steps",
        "model.heads",
        "model.comparisons",
        "model.dropout",
        "model.question_dropout",
        "model.shared_encoder",
        "model.plain",
        "model.fusion",
        "model.attention_prior",
        "optimizer.attention_loss",
        "optimizer.identity_init",
    ),
    code=(gqa_msca,),
)
