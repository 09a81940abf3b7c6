"""The paper's reasoner: one independent MAC branch for each stream."""

from functools import partial
from typing import cast

import torch
from gqa_mac import Encoded, MacBranch, MacConfig, QuestionEncoder
from torch import Tensor, nn

from gqa_challenge.batch import Rows
from gqa_challenge.reasoner import Blueprint, Questions, Scenes, Vote
from gqa_challenge.recipe import Recipe
from gqa_challenge.replay import side_by_side

Seen = dict[str, tuple[Encoded, Rows]]


def question_encoder(recipe: Recipe) -> QuestionEncoder:
    dropouts = recipe.word_dropout, recipe.summary_dropout
    return QuestionEncoder(recipe.word_width, recipe.dim, *dropouts)


class MacReasoner(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe, answers = blueprint.recipe, len(blueprint.lexicon.answers)
        self.shared = question_encoder(recipe) if recipe.shared_encoder else None
        self.encoders, self.branches = nn.ModuleDict(), nn.ModuleDict()
        for name, shape in blueprint.streams.items():
            width = shape.labels * recipe.word_width + 4 * shape.boxes + shape.features
            self.branches[name] = MacBranch(
                MacConfig(answers, width, recipe.dim, recipe.steps, recipe.dropout, recipe.row_norm)
            )
            if self.shared is None:
                self.encoders[name] = question_encoder(recipe)

    def encode(self, scenes: Scenes) -> Seen:
        def encode(name: str, rows: Rows) -> tuple[Encoded, Rows]:
            vectors = _row_vectors(rows, scenes.labels)
            return self._branch(name).encode(vectors, rows.counts, room=len(vectors)), rows

        jobs = [partial(encode, *stream) for stream in scenes.streams.items()]
        return dict(zip(scenes.streams, side_by_side(jobs), strict=True))

    def reason(self, questions: Questions, encoded: Seen, *, attend: bool) -> dict[str, Vote]:
        _, vectors, mask, image = questions
        shared = None if self.shared is None else self.shared(vectors, mask)

        def vote(name: str) -> Vote:
            words, summary = shared or self.encoders[name](vectors, mask)
            seen, rows = encoded[name]
            longest = max(int(rows.counts.max()), 1) if attend else 0
            output = self._branch(name).reason(
                words, mask, summary, seen, image, room=rows.asked_room, attend=longest
            )
            return Vote(*output)

        return dict(zip(encoded, side_by_side([partial(vote, n) for n in encoded]), strict=True))

    def compile_steps(self) -> None:
        """Fuses the read unit's many passes over the rows. All branches share the kernels."""
        for name in self.branches:
            self._branch(name).read.compile(dynamic=True)

    def _branch(self, name: str) -> MacBranch:
        return cast(MacBranch, self.branches[name])


def _row_vectors(rows: Rows, labels: Tensor) -> Tensor:
    if rows.values.is_floating_point():
        return rows.values
    if torch.is_autocast_enabled(labels.device.type) and not labels.is_cuda:
        labels = labels.bfloat16()
    vectors = labels.index_select(0, rows.values.flatten()).view(len(rows.values), -1)
    return vectors if rows.boxes is None else torch.cat([vectors, rows.boxes], 1)
