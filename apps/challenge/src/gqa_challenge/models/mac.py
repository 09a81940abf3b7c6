"""The paper's reasoner: one independent MAC branch for each stream."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import gqa_mac
import torch
from gqa_knowledge import RowLimits
from gqa_mac import (
    Encoded,
    MacBranch,
    MacConfig,
    PlainMacBranch,
    QuestionEncoder,
    identity_init,
    identity_init_encoder,
    identity_init_rows,
    pad_rows,
)
from torch import Tensor, nn

from gqa_challenge.config.recipe import PAPER_CPU, SMALL, Recipe
from gqa_challenge.models.base import (
    Blueprint,
    Questions,
    ReasonerSpec,
    Scenes,
    StreamShape,
    Vote,
    row_numbers,
    run_in_turn,
)
from gqa_challenge.models.loader import Rows

EncodedStreams = dict[str, tuple[Encoded, Rows]]

_TIED_SCALE = 0.25  # of the classifier's hidden state, as the first guess of the answer's vector
_LEAST_PRIOR = 1e-6  # also that of padding, whose probability is 0


class PaddedRows(NamedTuple):
    """One stream, in the order of a branch's arguments."""

    vectors: Tensor  # (I, N, width)
    mask: Tensor  # (I, N)
    log_prior: Tensor  # (I, N)

    def select(self, image: Tensor | None) -> "PaddedRows":
        return self if image is None else PaddedRows(*(part[image] for part in self))


PaddedStreams = dict[str, PaddedRows]


def question_encoder(recipe: Recipe) -> QuestionEncoder:
    dropouts = recipe.word_dropout, recipe.question_dropout
    encoder = QuestionEncoder(recipe.word_width, recipe.dim, *dropouts)
    if recipe.identity_init:
        identity_init_encoder(encoder)
    return encoder


class _LateFusion(nn.Module):
    """The parameters, which the packed and the plain version share."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe = blueprint.recipe
        self.shapes = blueprint.streams
        self.recipe = recipe
        self.shared = question_encoder(recipe) if recipe.shared_encoder else None
        self.encoders = nn.ModuleDict()
        self.branches = nn.ModuleDict()
        for name, shape in blueprint.streams.items():
            row_width = _row_width(shape, recipe)
            self.branches[name] = _new_branch(blueprint, row_width, recipe.word_width, shape.labels)
            if self.shared is None:
                self.encoders[name] = question_encoder(recipe)


class MacReasoner(_LateFusion):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.run_branches = run_in_turn

    def encode(self, scenes: Scenes) -> EncodedStreams:
        def encode(name: str, rows: Rows) -> tuple[Encoded, Rows]:
            vectors = _row_vectors(rows, self.shapes[name], scenes.labels)
            log_prior = _log_prior(rows, self.recipe)
            branch = self._branch(name)
            return branch.encode(vectors, rows.counts, room=len(vectors), log_prior=log_prior), rows

        jobs = [partial(encode, *stream) for stream in scenes.streams.items()]
        return dict(zip(scenes.streams, self.run_branches(jobs), strict=True))

    def reason(
        self, questions: Questions, encoded: EncodedStreams, *, attend: bool
    ) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        shared = None if self.shared is None else self.shared(vectors, mask)

        def vote(name: str) -> Vote:
            words, summary = shared or self.encoders[name](vectors, mask)
            knowledge, rows = encoded[name]
            width = rows.longest if attend else 0
            output = self._branch(name).reason(
                words, mask, summary, knowledge, image, room=rows.capacity, attend=width
            )
            return Vote(*output)

        jobs = [partial(vote, name) for name in encoded]
        return dict(zip(encoded, self.run_branches(jobs), strict=True))

    def _branch(self, name: str) -> MacBranch:
        return cast(MacBranch, self.branches[name])


class PlainMacReasoner(_LateFusion):
    def encode(self, scenes: Scenes) -> PaddedStreams:
        return {
            name: _padded(_row_vectors(rows, self.shapes[name], scenes.labels), rows, self.recipe)
            for name, rows in scenes.streams.items()
        }

    def reason(
        self, questions: Questions, encoded: PaddedStreams, *, attend: bool
    ) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        shared = None if self.shared is None else self.shared(vectors, mask)
        votes = {}
        for name, rows in encoded.items():
            words, summary = shared or self.encoders[name](vectors, mask)
            votes[name] = Vote(*self.branches[name](words, mask, summary, *rows.select(image)))
        return votes


class EarlyFusionMac(nn.Module):
    """An ablation: each stream is projected to one width, and a single branch reads all rows."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe = blueprint.recipe
        self.shapes = blueprint.streams
        self.recipe = recipe
        self.question = question_encoder(recipe)
        self.projections = nn.ModuleDict()
        for name, shape in blueprint.streams.items():
            projection = nn.Linear(_row_width(shape, recipe), recipe.dim)
            if recipe.identity_init:
                identity_init_rows(projection, recipe.word_width, shape.labels)
            self.projections[name] = projection
        self.branch = _new_branch(blueprint, recipe.dim, recipe.dim, labels=1)

    def encode(self, scenes: Scenes) -> PaddedStreams:
        encoded = {}
        for name, rows in scenes.streams.items():
            vectors = _row_vectors(rows, self.shapes[name], scenes.labels)
            encoded[name] = _padded(self.projections[name](vectors), rows, self.recipe)
        return encoded

    def reason(
        self, questions: Questions, encoded: PaddedStreams, *, attend: bool
    ) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        rows = PaddedRows(*(torch.cat(parts, 1) for parts in zip(*encoded.values(), strict=True)))
        words, summary = self.question(vectors, mask)
        output = self.branch(words, mask, summary, *rows.select(image))
        if not self.training:
            return {"all streams": Vote(output.logits, output.word_attention, None)}
        # The attention loss reads each stream's part of the attention.
        parts = output.row_attention.split([each.mask.shape[1] for each in encoded.values()], 2)
        logits = output.logits / len(parts)
        return {name: Vote(logits, None, part) for name, part in zip(encoded, parts, strict=True)}


def _new_branch(
    blueprint: Blueprint, row_width: int, word_width: int, labels: int
) -> MacBranch | PlainMacBranch:
    """Returns a branch for rows that start with `labels` vectors of `word_width`."""
    recipe = blueprint.recipe
    config = MacConfig(
        blueprint.outputs, row_width, recipe.dim, recipe.steps, recipe.dropout, recipe.row_norm
    )
    branch = PlainMacBranch(config) if recipe.plain else MacBranch(config)
    if recipe.identity_init and labels:
        identity_init(branch, word_width, labels)
    if recipe.tie_answers:
        with torch.no_grad():
            identity = torch.eye(recipe.word_width, recipe.dim)
            branch.out.weight[: recipe.word_width] = _TIED_SCALE * identity
    return branch


def _row_width(shape: StreamShape, recipe: Recipe) -> int:
    return shape.labels * recipe.word_width + shape.numbers + shape.features


def _row_vectors(rows: Rows, shape: StreamShape, labels: Tensor) -> Tensor:
    """Returns (R, row width): a region's features, or a row's label vectors and its numbers."""
    if rows.values.is_floating_point():
        return rows.values
    if torch.is_autocast_enabled(labels.device.type) and not labels.is_cuda:
        labels = labels.bfloat16()
    vectors = labels.index_select(0, rows.values.flatten()).view(len(rows.values), -1)
    if not shape.numbers:
        return vectors
    return torch.cat([vectors, row_numbers(rows, shape).to(vectors.dtype)], 1)


def _log_prior(rows: Rows, recipe: Recipe) -> Tensor | None:
    """Returns (R,), the log of the chance that each row's object is there and has its label."""
    if not recipe.attention_prior or rows.scores is None or rows.probs is None:
        return None
    return (rows.scores * rows.probs).clamp(min=_LEAST_PRIOR).log()


def _padded(vectors: Tensor, rows: Rows, recipe: Recipe) -> PaddedRows:
    padded, mask = pad_rows(vectors, rows.counts)
    log_prior = _log_prior(rows, recipe)
    if log_prior is None:
        return PaddedRows(padded, mask, padded.new_zeros(mask.shape))
    padded_prior, _ = pad_rows(log_prior[:, None], rows.counts)
    return PaddedRows(padded, mask, padded_prior[..., 0])


def _build(blueprint: Blueprint) -> MacReasoner | PlainMacReasoner | EarlyFusionMac:
    if blueprint.recipe.fusion == "early":
        return EarlyFusionMac(blueprint)
    return PlainMacReasoner(blueprint) if blueprint.recipe.plain else MacReasoner(blueprint)


_SMALL = replace(
    SMALL,
    dropout=0.0,
    word_dropout=0.0,
    muon=True,
    attention_loss=0.5,
    identity_init=True,
    epochs=2,
    batch_size=128,
    learning_rate=6e-3,
)
_PAPER_CPU = replace(
    PAPER_CPU,
    rows=RowLimits(relations=64, distinct=False, categories=True, scene=True),
    attention_loss=0.5,
    identity_init=True,
    attention_prior=True,
    learning_rate=6e-3,
)
MAC = ReasonerSpec(
    _build,
    presets={"paper": Recipe(), "paper-cpu": _PAPER_CPU, "small": _SMALL},
    title="MAC",
    unused=("model.heads", "model.comparisons", "model.region_dropout", "model.residual"),
    code=(gqa_mac,),
)
