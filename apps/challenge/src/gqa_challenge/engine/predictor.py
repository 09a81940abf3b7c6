"""Answers for a data set."""

import copy
import logging
from collections.abc import Iterator

import numpy as np
import torch
from gqa_engine import Hardware, all_reduce, get_rank, get_world_size, progress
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
        plan, loader = self._plan(data)[get_rank() :: get_world_size()], self._loader(data)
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
        plan = self._plan(data)
        for questions, batch in zip(plan, self._loader(data)(plan), strict=True):
            with self.hardware.autocast():
                output = self.model(batch, attend)
            yield questions, output

    def _best(self, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            output: ModelOutput = self.model(batch)
        return output.logits.argmax(1)

    def _plan(self, data: Dataset) -> list[Indices]:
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
