"""A trained run, saved and loaded. Its folder is all that prediction needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
import torch
from gqa_data import DataFolder, open_artifact, save_artifact
from gqa_detect import Detectors
from gqa_vocab import Vocabulary

from gqa_challenge.cache import Cache
from gqa_challenge.dataset import Dataset, Indices
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.lexicon import Lexicon
from gqa_challenge.manifest import DETECTORS, MODEL, Manifest
from gqa_challenge.model import Model
from gqa_challenge.plan import Plan, check_sight, open_data
from gqa_challenge.questions import question_table
from gqa_challenge.reasoner import Blueprint, Factory
from gqa_challenge.sources import Sources
from gqa_challenge.voice import Voice

_KIND, _VERSION = "gqa-model", 1


def save_model(path: Path, model: Model, vocabulary: Vocabulary) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
    meta = {"blueprint": msgspec.to_builtins(model.blueprint), "vocabulary": vocabulary.to_dict()}
    save_artifact(path, _KIND, _VERSION, arrays, meta)


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest
    model: Model
    vocabulary: Vocabulary
    hardware: Hardware

    @classmethod
    def load(
        cls, folder: Path, hardware: Hardware | None = None, reasoner: Factory | None = None
    ) -> Self:
        """`reasoner` is needed only for a run that was trained with one of your own."""
        folder = Path(folder)
        manifest = Manifest.load(folder)
        if not (folder / MODEL).exists():
            raise RunError(f"{folder} has no {MODEL} yet; repeat its `gqa submit` to finish it")
        artifact = open_artifact(folder / MODEL, _KIND, _VERSION)
        model = Model(msgspec.convert(artifact.meta["blueprint"], Blueprint), reasoner)
        weights = {name: torch.tensor(array) for name, array in artifact.arrays.items()}
        if _shapes(weights) != _shapes(model.state_dict()):
            raise RunError(f"{folder / MODEL} does not fit this reasoner; use the one it trained")
        model.load_state_dict(weights)
        vocabulary = Vocabulary.from_dict(artifact.meta["vocabulary"])
        return cls(folder, manifest, model.eval(), vocabulary, hardware or Hardware.choose())

    @property
    def plan(self) -> Plan:
        return self.manifest.plan

    @property
    def lexicon(self) -> Lexicon:
        return self.model.blueprint.lexicon

    @cached_property
    def detectors(self) -> Detectors | None:
        if self.plan.sight.detector is None:
            return None
        return Detectors.load(self.folder / DETECTORS, device=str(self.hardware.device))

    def data(self, folder: Path | None, cache: Cache) -> DataFolder:
        """The given data folder, or the one that the run was trained from."""
        if folder is None and self.manifest.data:
            folder = Path(self.manifest.data)
        return open_data(folder, cache, progress=False)

    def sources(self, data: DataFolder, cache: Cache, voice: Voice) -> Sources:
        sight, limits = self.plan.sight, self.plan.recipe.limits
        return Sources(data, cache, sight, limits, self.vocabulary, self.detectors, voice)

    def dataset(self, data: DataFolder, split: str, cache: Cache, voice: Voice) -> Dataset:
        """A split, seen as the run's training images were."""
        table = question_table(data.question_files(split), cache, voice.bars)
        check_sight(self.plan.sight, data, [split])
        sources = self.sources(data, cache, voice)
        knowledge = sources.knowledge([split], table.image_ids)
        return Dataset(table, self.lexicon, knowledge, sources.regions(table.image_ids))


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def spell_answers(data: Dataset, lexicon: Lexicon, answers: Indices) -> Iterator[tuple[str, str]]:
    """(question id, answer) pairs."""
    return zip(data.questions.ids(), map(lexicon.answers.__getitem__, answers), strict=True)
