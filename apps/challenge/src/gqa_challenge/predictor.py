"""Answers for a data set."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from gqa_challenge.batch import REGIONS, Batch
from gqa_challenge.dataset import Dataset, Indices
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.loader import Loader
from gqa_challenge.model import Model, Verdict
from gqa_challenge.replay import Replay
from gqa_challenge.team import Team

_ALONE = Team()


class Predictor:
    """Holds its own copy of the model, with weights cast once and not at every batch."""

    def __init__(self, model: Model, hardware: Hardware, batch_size: int | None = None) -> None:
        self.model = copy.deepcopy(model).to(hardware.device).eval().requires_grad_(False)
        self.hardware = replace(hardware, replay=hardware.replay and model.replayable)
        self.batch_size = batch_size or (1024 if hardware.device.type == "cuda" else 256)
        for module in self.model.modules():
            if hardware.bfloat16 and isinstance(module, nn.Linear):
                module.bfloat16()
        self.best = Replay(self._best) if self.hardware.replay else self._best

    @torch.no_grad()
    def answers(self, data: Dataset, team: Team = _ALONE, progress: bool = False) -> Indices:
        """Each question's answer id. Every process takes a share, and gets all the answers."""
        plan = self._plan(data)[team.rank :: team.size]
        batches = self._loader(data, self.hardware)(plan)
        bar = tqdm(batches, "answering", len(plan), leave=False, disable=not progress, delay=1)
        found = [self.best(batch).clone() for batch in bar]
        answers = torch.zeros(len(data), dtype=torch.int64)
        if plan:
            answers[torch.from_numpy(np.concatenate(plan))] = torch.cat(found).cpu()
        return team.total(answers).numpy()

    @torch.no_grad()
    def verdicts(self, data: Dataset, attend: bool = False) -> Iterator[tuple[Indices, Verdict]]:
        """Batch by batch: the questions' indices, and every branch's logits and attention."""
        plan = self._plan(data)
        loader = self._loader(data, replace(self.hardware, replay=False))
        for questions, batch in zip(plan, loader(plan), strict=True):
            with self.hardware.autocast():
                verdict = self.model(batch, attend)
            yield questions, verdict

    def _best(self, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            verdict: Verdict = self.model(batch)
        return verdict.logits.argmax(1)

    def _plan(self, data: Dataset) -> list[Indices]:
        order = data.questions.image.argsort(kind="stable")
        return np.split(order, range(self.batch_size, len(order), self.batch_size))

    def _loader(self, data: Dataset, hardware: Hardware) -> Loader:
        blueprint = self.model.blueprint
        if data.regions is not None and data.regions.dim != blueprint.streams[REGIONS].features:
            raise RunError(
                f"these object features are {data.regions.dim} wide, and the run's were "
                f"{blueprint.streams[REGIONS].features}; use data from the same extractor"
            )
        boxes = blueprint.recipe.boxes
        return Loader(data, hardware, self.batch_size, training=False, boxes=boxes)
