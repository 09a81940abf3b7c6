"""Runs a trained model over a data set, in batches that fit the device."""

import copy
import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from gqa_engine import Hardware, all_reduce, get_rank, get_world_size
from numpy.typing import NDArray
from torch import nn

from gqa_challenge.data.questions import Indices
from gqa_challenge.errors import RunError
from gqa_challenge.models.dataset import REGIONS, Dataset
from gqa_challenge.models.loader import Batch, Loader
from gqa_challenge.models.model import Model, ModelOutput

_GPU_BATCH_SIZE = 1024
_CPU_BATCH_SIZE = 256
# An estimate of memory that fits MS-CA, and is too high for the other reasoners.
_QUESTION_TOKENS = 16
_BYTES_PER_STATE = 96
_BYTES_PER_PAIR = 16


class Predictor:
    """Holds its own copy of the model, with parameters cast once and not at every batch."""

    def __init__(self, model: Model, hardware: Hardware, batch_size: int | None = None) -> None:
        self.model = copy.deepcopy(model).to(hardware.device).eval().requires_grad_(False)
        self.hardware = hardware
        self.batch_size = batch_size or (_GPU_BATCH_SIZE if hardware.is_cuda else _CPU_BATCH_SIZE)
        for module in self.model.modules():
            if hardware.bfloat16 and isinstance(module, nn.Linear):
                module.bfloat16()

    def answers(self, data: Dataset) -> Indices:
        """Returns each question's answer id. Every process takes a share, and gets all answers."""
        share = self._chunks(data)[get_rank() :: get_world_size()]
        best = [output.logits.argmax(1) for _, output in self._outputs(data, share, attend=False)]
        answers = torch.zeros(len(data), dtype=torch.int64)
        if share:
            answers[torch.from_numpy(np.concatenate(share))] = torch.cat(best).cpu()
        return all_reduce(answers).numpy()

    def outputs(self, data: Dataset, attend: bool = False) -> Iterator[tuple[Indices, ModelOutput]]:
        """Yields each batch's question indices, and every branch's logits and attention."""
        return self._outputs(data, self._chunks(data), attend)

    def _chunks(self, data: Dataset) -> list[Indices]:
        """Cuts the questions into batches, alike in every process. An image's lie together."""
        order = data.questions.image.argsort(kind="stable")
        return np.split(order, range(self.batch_size, len(order), self.batch_size))

    def _outputs(
        self, data: Dataset, chunks: list[Indices], attend: bool
    ) -> Iterator[tuple[Indices, ModelOutput]]:
        """Cuts the chunks into batches that fit the GPU, and halves those if they still do not."""
        loader = self._loader(data)
        pending = deque(self._fit_to_gpu(data, chunks) if self.hardware.is_cuda else chunks)
        while pending:
            try:
                for batch in loader(list(pending)):
                    output = self._forward(batch, attend)
                    yield pending.popleft(), output
            except torch.OutOfMemoryError:
                if len(pending[0]) == 1:
                    raise RunError("the GPU has no memory for even one question; free it") from None
                pending = deque(half for questions in pending for half in _split(questions, 2))

    def _forward(self, batch: Batch, attend: bool = False) -> ModelOutput:
        with torch.no_grad(), self.hardware.autocast():
            output: ModelOutput = self.model(batch, attend)
        return output

    def _fit_to_gpu(self, data: Dataset, chunks: list[Indices]) -> Iterator[Indices]:
        device = self.hardware.device
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = max((torch.cuda.mem_get_info(device)[0] + unused) / 2, 1)
        cost = self._bytes_per_question(data)
        for chunk in chunks:
            yield from _split(chunk, cost[data.questions.image[chunk]].sum() / budget)

    def _bytes_per_question(self, data: Dataset) -> NDArray[np.float64]:
        """Returns, for each image, an estimate of the memory that a question about it takes."""
        recipe = self.model.blueprint.recipe
        streams = self.model.blueprint.streams
        tokens = sum(data.counts[name] * max(shape.labels, 1) for name, shape in streams.items())
        states = (tokens + _QUESTION_TOKENS) * recipe.dim
        pairs = data.counts.get("objects", 0) ** 2 * recipe.steps * recipe.heads  # graph attention
        return np.asarray(states * _BYTES_PER_STATE + pairs * _BYTES_PER_PAIR, np.float64)

    def _loader(self, data: Dataset) -> Loader:
        shape = self.model.blueprint.streams.get(REGIONS)
        if data.regions is not None and shape and data.regions.dim != shape.features:
            raise RunError(
                f"these object features are {data.regions.dim} wide, and the run's were "
                f"{shape.features}; use data from the same extractor"
            )
        return self.model.loader(data, self.hardware, training=False)


def _split(questions: Indices, parts: float) -> list[Indices]:
    return np.array_split(questions, min(max(math.ceil(parts), 1), len(questions)))
