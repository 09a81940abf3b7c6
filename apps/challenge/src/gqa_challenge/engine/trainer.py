"""The training loop.

A step's questions, random numbers and learning rate all follow from the seed and the step's
number, so a resumed run repeats an unbroken one.
"""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gqa_engine import (
    Hardware,
    all_reduce,
    get_rank,
    get_world_size,
    is_main_process,
    load_checkpoint,
    parameter_groups,
    progress,
    save_checkpoint,
    step_seed,
    warmup_cosine,
)
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gqa_challenge.config.recipe import Recipe
from gqa_challenge.data.questions import Accuracy, Indices, describe_types
from gqa_challenge.engine.cuda_graphs import CudaGraphRunner, can_record
from gqa_challenge.engine.curves import Point, write_curves
from gqa_challenge.engine.muon import Muon
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.errors import RunError
from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.loader import Batch, Loader
from gqa_challenge.models.model import Model

logger = logging.getLogger(__name__)

_KIND = "gqa-checkpoint"
_LOG_EVERY = 25  # steps; reading the loss makes the host wait for the GPU
_SAVE_EVERY = 300  # seconds, beside the end of each epoch


@dataclass
class TrainState:
    step: int = 0
    epoch_loss: float = 0.0  # summed over this epoch's steps so far
    losses: list[float] = field(default_factory=list)  # the mean of each finished epoch
    curves: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    questions: int
    seed: int

    @property
    def epoch_steps(self) -> int:
        return -(-self.questions // self.recipe.batch_size)

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.epoch_steps

    def batches(self, epoch: int, questions: int | None = None) -> Indices:
        """Returns (steps, this process's share). The last batch is filled up from the first.

        An epoch of fresh questions gives its own number of them, and keeps the first one's steps.
        """
        order = np.random.default_rng([self.seed, epoch]).permutation(questions or self.questions)
        shape = self.epoch_steps, get_world_size(), self.recipe.batch_size // get_world_size()
        return np.resize(order, shape)[:, get_rank()]

    def learning_rate(self, state: TrainState) -> float:
        rate = self.recipe.learning_rate
        if self.recipe.schedule == "one-cycle":
            return rate * warmup_cosine((state.step + 1) / (self.steps + 1), warmup=0.15)
        for before, after in pairwise(state.losses):
            if before - after < 0.02 and rate > 5e-5:
                rate /= 2
        return rate


class Trainer:
    def __init__(self, model: Model, hardware: Hardware, cuda_graphs: bool = True) -> None:
        self.recipe, self.hardware, self.state = model.blueprint.recipe, hardware, TrainState()
        self.ema_model = copy.deepcopy(model).to(hardware.device).requires_grad_(False)
        self.model = model.to(hardware.device).train()
        self._parameters = list(model.parameters())
        self._averages = list(self.ema_model.parameters())
        self._network: nn.Module = model
        self._runner = None
        if get_world_size() > 1:  # CUDA graphs would leave out DDP's hooks
            skips = not can_record(model)  # a step of fixed shape uses every parameter
            self._network = DistributedDataParallel(model, find_unused_parameters=skips)
        elif cuda_graphs and hardware.is_cuda and can_record(model):
            self._runner = CudaGraphRunner(model)
        self._learning_rate = torch.tensor(self.recipe.learning_rate, device=hardware.device)
        settings: dict[str, Any] = {
            "lr": self._learning_rate,
            "weight_decay": self.recipe.weight_decay,
            "fused": True,
            "capturable": self._runner is not None,
        }
        self.optimizer = (
            Muon(model, hardware.dtype, **settings)
            if self.recipe.muon
            else torch.optim.AdamW(parameter_groups(model), **settings)
        )

    def fit(
        self,
        epoch_data: Callable[[int], Dataset],
        val: Dataset,
        seed: int,
        checkpoint: Path,
        *,
        val_name: str = "val",
        validate_first: bool = False,
        tensorboard: bool = False,
    ) -> Model:
        """Trains, from `checkpoint` if it exists, and returns the moving average of the model.

        `epoch_data` gives each epoch's data. The learning curves are written beside the checkpoint.
        """
        schedule = Schedule(self.recipe, len(epoch_data(0)), seed)
        if checkpoint.exists():
            saved = load_checkpoint(checkpoint, _KIND, self._modules(), self.optimizer)
            self.state = TrainState(**saved)
            logger.info("Resuming at step %s of %s", f"{self.state.step:,}", f"{schedule.steps:,}")
        last_drawn = time.monotonic()
        while True:
            epoch, step_in_epoch = divmod(self.state.step, schedule.epoch_steps)
            # A checkpoint is written before its epoch is validated, so this also runs on resuming.
            if step_in_epoch == 0 and (epoch > 0 or validate_first):
                self._log_epoch(epoch, self.validate(val), val_name)
            finished = epoch >= self.recipe.epochs
            draw = finished or time.monotonic() - last_drawn > _SAVE_EVERY
            if self.state.curves and is_main_process():
                write_curves(checkpoint.parent, self.state.curves, draw, tensorboard)
            if finished:
                return self.ema_model
            if draw:
                last_drawn = time.monotonic()
            if self.state.step == 0:
                self.model.begin_training()
                self.ema_model.begin_training()
            self.train_one_epoch(self.loader(epoch_data(epoch)), schedule, checkpoint)

    def validate(self, val: Dataset) -> Accuracy:
        predictor = Predictor(self.ema_model, self.hardware)
        return val.questions.accuracy(predictor.answers(val) == val.answers())

    def _log_epoch(self, epoch: int, accuracy: Accuracy, val_name: str) -> None:
        state = self.state
        state.curves.append({"step": state.step, "epoch": epoch, "val_accuracy": accuracy.overall})
        logger.info(
            "Epoch %d/%d: %s%s %.2f%% (%s)",
            epoch,
            self.recipe.epochs,
            f"loss {state.losses[-1]:.3f}, " if epoch else "",
            val_name,
            accuracy.overall,
            describe_types(accuracy.yes_no, accuracy.open),
        )

    def loader(self, train: Dataset) -> Loader:
        loader = self.model.loader(train, self.hardware, training=True)
        return self._runner.loader(loader, self.recipe.batch_size) if self._runner else loader

    def train_one_epoch(
        self, loader: Loader, schedule: Schedule, checkpoint: Path | None = None
    ) -> None:
        state, steps = self.state, schedule.epoch_steps
        epoch, first = divmod(state.step, steps)
        batches = loader(schedule.batches(epoch, len(loader.data))[first:])
        torch.manual_seed(step_seed(schedule.seed, state.step, get_rank()))
        recent, saved = torch.zeros((), device=self.hardware.device), time.monotonic()
        shown = progress(batches, f"Epoch {epoch + 1}", steps, logger, initial=first)
        for done, batch in enumerate(shown, first + 1):
            learning_rate = schedule.learning_rate(state)
            recent += self.train_step(batch, learning_rate)
            if done % _LOG_EVERY and done < steps:
                continue
            total = float(all_reduce(recent)) / get_world_size()
            recent.zero_()
            state.epoch_loss += total
            loss, when = total / ((done - 1) % _LOG_EVERY + 1), state.step / steps
            point = {
                "step": state.step,
                "epoch": when,
                "loss": loss,
                "learning_rate": learning_rate,
            }
            state.curves.append(point)
            if not math.isfinite(state.epoch_loss):
                raise RunError(
                    f"the loss stopped being finite by step {state.step:,}; "
                    "train again with a lower --learning-rate, or with --precision float32"
                )
            if done == steps:
                state.losses.append(state.epoch_loss / steps)
                state.epoch_loss = 0.0
            due = done == steps or time.monotonic() - saved > _SAVE_EVERY
            if checkpoint and due and is_main_process():
                save_checkpoint(checkpoint, _KIND, self._modules(), self.optimizer, asdict(state))
                saved = time.monotonic()
            torch.manual_seed(step_seed(schedule.seed, state.step, get_rank()))

    def train_step(self, batch: Batch, learning_rate: float) -> Tensor:
        """Learns from a batch and returns its loss, which is valid until the next step."""
        self._learning_rate.fill_(learning_rate)
        loss = self._runner(self._optimize, batch) if self._runner else self._optimize(batch)
        # Without this ramp the average of a short run would stay near the random start.
        decay = min(self.recipe.ema_decay, (1 + self.state.step) / (10 + self.state.step))
        get_ema_multi_avg_fn(decay)(self._averages, self._parameters, None)  # type: ignore[no-untyped-call]
        self.state.step += 1
        return loss

    def _optimize(self, batch: Batch) -> Tensor:
        assert batch.answers is not None
        with self.hardware.autocast():
            logits, _, extra_loss = self._network(batch)
        loss = self.model.loss(logits, batch.answers)
        torch.autograd.backward(loss if extra_loss is None else loss + extra_loss)
        nn.utils.clip_grad_norm_(self._parameters, self.recipe.max_grad_norm, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self.model, "average": self.ema_model}
