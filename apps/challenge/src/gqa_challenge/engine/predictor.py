"""Answers for a data set."""

import copy
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from gqa_engine import Hardware, all_reduce, get_rank, get_world_size, progress
from numpy.typing import NDArray
from torch import Tensor, nn

from gqa_challenge.data.dataset import REGIONS, Dataset, Indices
from gqa_challenge.data.loader import Batch, Loader
from gqa_challenge.engine.cuda_graphs import CudaGraphRunner, can_record
from gqa_challenge.errors import RunError
from gqa_challenge.models.model import Model, ModelOutput

logger = logging.getLogger(__name__)


class Predictor:
    """Holds its own copy of the model, with parameters cast once and not at every batch."""

    def __init__(
        self,
        model: Model,
        hardware: Hardware,
        batch_size: int | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        self.model = copy.deepcopy(model).to(hardware.device).eval().requires_grad_(False)
        self.hardware = hardware
        self.batch_size = batch_size or (1024 if hardware.is_cuda else 256)
        for module in self.model.modules():
            if hardware.bfloat16 and isinstance(module, nn.Linear):
                module.bfloat16()
        self.runner = CudaGraphRunner(self.model) if cuda_graphs and can_record(model) else None

    @torch.no_grad()
    def answers(self, data: Dataset) -> Indices:
        """Each question's answer id. Every process takes a share, and gets all the answers."""
        plan, loader = self.plan(data)[get_rank() :: get_world_size()], self._loader(data)
        if self.runner:
            loader = self.runner.loader(loader, self.batch_size)
        found = [
            self.runner(self._best, batch).clone() if self.runner else self._best(batch)
            for batch in progress(loader(plan), "Predicting", len(plan), logger)
        ]
        answers = torch.zeros(len(data), dtype=torch.int64)
        if plan:
            answers[torch.from_numpy(np.concatenate(plan))] = torch.cat(found).cpu()
        return all_reduce(answers).numpy()

    @torch.no_grad()
    def outputs(self, data: Dataset, attend: bool = False) -> Iterator[tuple[Indices, ModelOutput]]:
        """Batch by batch: the questions' indices, and every branch's logits and attention."""
        plan = self.plan(data)
        for questions, batch in zip(plan, self._loader(data)(plan), strict=True):
            with self.hardware.autocast():
                output = self.model(batch, attend)
            yield questions, output

    def probabilities(self, data: Dataset, plan: list[Indices]) -> Iterator[Tensor]:
        """(questions, answers) for each batch. In float64 a sigmoid does not round to 1."""
        for batch in self._loader(data)(plan):
            with torch.no_grad(), self.hardware.autocast():
                logits = self.model(batch).logits
            yield self.model.probabilities(logits.cpu().double())

    def _best(self, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            output: ModelOutput = self.model(batch)
        return output.logits.argmax(1)

    def plan(self, data: Dataset) -> list[Indices]:
        """Batches of question indices, in which an image's questions lie together."""
        order = data.questions.image.argsort(kind="stable")
        return np.split(order, range(self.batch_size, len(order), self.batch_size))

    def _loader(self, data: Dataset) -> Loader:
        blueprint = self.model.blueprint
        if data.regions is not None and data.regions.dim != blueprint.streams[REGIONS].features:
            raise RunError(
                f"these object features are {data.regions.dim} wide, and the run's were "
                f"{blueprint.streams[REGIONS].features}; use data from the same extractor"
            )
        return self.model.loader(data, self.hardware, training=False)


class TopAnswers(NamedTuple):
    answers: list[str]
    ids: Indices  # (questions, k) into `answers`, best first
    probabilities: NDArray[np.float32]  # (questions, k)


def top_answers(members: Sequence[tuple[Predictor, Dataset]], k: int) -> TopAnswers:
    """By the mean of the members' probabilities. Their data sets hold the same questions."""
    answers = list(dict.fromkeys(a for _, data in members for a in data.lexicon.answers))
    number = {answer: index for index, answer in enumerate(answers)}
    columns = [torch.tensor([number[a] for a in data.lexicon.answers]) for _, data in members]
    smallest, questions = min(members, key=lambda member: member[0].batch_size)
    plan, k = smallest.plan(questions)[get_rank() :: get_world_size()], min(k, len(answers))
    ids, best = torch.zeros(len(questions), k, dtype=torch.int64), torch.zeros(len(questions), k)
    batches = zip(plan, *(p.probabilities(data, plan) for p, data in members), strict=True)
    for rows, *parts in progress(batches, "Predicting", len(plan), logger):
        mean = torch.zeros(len(rows), len(answers), dtype=torch.float64)
        for own, part in zip(columns, parts, strict=True):
            mean[:, own] += part / len(members)
        values, order = mean.sort(descending=True, stable=True)  # a tie goes as `argmax` has it
        ids[rows], best[rows] = order[:, :k], values[:, :k].float()
    return TopAnswers(answers, all_reduce(ids).numpy(), all_reduce(best).numpy())
