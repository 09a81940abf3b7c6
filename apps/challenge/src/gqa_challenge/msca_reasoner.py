"""Late fusion of MS-CA branches, which read each stream as one sequence of words."""

from typing import Any, NamedTuple, cast

import torch
from gqa_msca import ContextEncoder, MscaBranch, MscaConfig
from torch import Tensor, nn

from gqa_challenge.batch import REGIONS, Rows
from gqa_challenge.dataset import Dataset
from gqa_challenge.reasoner import Blueprint, Questions, Scenes, Vote

_SAMPLE = 512  # training images whose regions give each feature's mean and deviation


class Sequences(NamedTuple):
    """A stream spelled out, image after image."""

    vectors: Tensor  # (words, e), or region features
    lengths: Tensor  # (I,) words of each image
    row: Tensor  # (words,) which of its image's rows a word belongs to


class MscaReasoner(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe, answers = blueprint.recipe, len(blueprint.lexicon.answers)
        self.encoder = ContextEncoder(
            recipe.word_width, recipe.dim, recipe.residual, recipe.word_dropout
        )
        self.branches = nn.ModuleDict()
        for name, shape in blueprint.streams.items():
            width = shape.features or recipe.word_width
            config = MscaConfig(
                recipe.dim,
                answers,
                width,
                frames=shape.features > 0,
                word_width=recipe.word_width,
                frame_dropout=recipe.frame_dropout,
                fusion_dim=recipe.dim // 2,
                state_norm=recipe.row_norm,
                residual=recipe.residual,
                classifier_dim=2 * recipe.dim,
            )
            self.branches[name] = MscaBranch(config, self.encoder)

    def standardize(self, train: Dataset) -> None:
        if train.regions is not None:
            images = train.stored[train.counts[REGIONS] > 0]
            if len(images):
                rows = train.regions.gather(images[:: -(-len(images) // _SAMPLE)])
                self._branch(REGIONS).standardize(torch.from_numpy(rows))

    def encode(self, scenes: Scenes) -> dict[str, tuple[Any, Sequences]]:
        spelled = {name: _spell(rows, scenes) for name, rows in scenes.streams.items()}
        return {n: (self._branch(n).encode(s.vectors, s.lengths), s) for n, s in spelled.items()}

    def reason(
        self, questions: Questions, encoded: dict[str, tuple[Any, Sequences]], *, attend: bool
    ) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        words, summary = self.encoder(vectors, mask)
        votes = {}
        for name, (seen, spelled) in encoded.items():
            longest = max(int(spelled.lengths.max()), 1) if attend else 0
            output = self._branch(name).reason(words, mask, summary, seen, image, attend=longest)
            by_row = output.row_attention
            if by_row is not None:
                by_row = _sum_by_row(by_row, spelled, image)
            votes[name] = Vote(output.logits, output.word_attention, by_row)
        return votes

    def _branch(self, name: str) -> MscaBranch:
        return cast(MscaBranch, self.branches[name])


def _spell(rows: Rows, scenes: Scenes) -> Sequences:
    owner = torch.repeat_interleave(rows.counts)
    row = torch.arange(len(owner), device=owner.device)
    row -= (rows.counts.cumsum(0) - rows.counts)[owner]
    values = rows.values[: len(owner)]
    if values.is_floating_point():
        return Sequences(values, rows.counts, row)
    ids = scenes.label_words[values].flatten(1)
    ids[:, 0] += ~ids.any(1) * -1  # a row of unseen words still takes one place, as a zero vector
    source, slot = ids.nonzero(as_tuple=True)
    vectors = scenes.table.index_select(0, ids[source, slot].clamp(min=0))
    return Sequences(vectors, owner[source].bincount(minlength=len(rows.counts)), row[source])


def _sum_by_row(attention: Tensor, spelled: Sequences, image: Tensor | None) -> Tensor:
    """(B, P, words) to (B, P, at least the rows)."""
    place = torch.arange(attention.shape[2], device=attention.device)
    real = place < spelled.lengths[:, None]
    row = torch.zeros_like(real, dtype=torch.int64).masked_scatter(real, spelled.row)
    row = row if image is None else row[image]
    return torch.zeros_like(attention).scatter_add(2, row[:, None].expand_as(attention), attention)
