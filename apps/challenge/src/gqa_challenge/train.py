"""The training loop."""

import copy
import math
import time
from pathlib import Path

import torch
from tqdm import tqdm

from gqa_challenge.checkpoint import Progress, load_checkpoint, save_checkpoint
from gqa_challenge.dataset import Dataset
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.loader import Loader
from gqa_challenge.model import Model
from gqa_challenge.predictor import Predictor
from gqa_challenge.schedule import Schedule
from gqa_challenge.team import Team
from gqa_challenge.trainer import Trainer
from gqa_challenge.voice import Voice

_LOOK_EVERY = 25  # steps; reading the loss makes the host wait for the GPU
_SAVE_EVERY = 300  # seconds, beside the end of each epoch


class Training:
    def __init__(
        self, model: Model, data: Dataset, hardware: Hardware, team: Team, seed: int, voice: Voice
    ) -> None:
        recipe = model.blueprint.recipe
        self.team, self.voice = team, voice
        self.schedule = Schedule(recipe, len(data), seed)
        self.trainer = Trainer(model, hardware, team)
        share = recipe.batch_size // team.size
        self.loader = Loader(data, self.trainer.hardware, share, training=True, boxes=recipe.boxes)
        self.progress = Progress()

    def run(self, val: Dataset, checkpoint: Path) -> Model:
        """Trains, going on from `checkpoint` if it is there, and returns the averaged weights."""
        schedule, trainer = self.schedule, self.trainer
        if checkpoint.exists():
            self.progress = load_checkpoint(checkpoint, trainer)
            self.voice.say(f"Resuming at step {self.progress.step:,} of {schedule.steps:,}")
        while len(self.progress.losses) < schedule.epochs:
            self.epoch(checkpoint)
            answers = Predictor(trainer.average, trainer.hardware).answers(val, self.team)
            self.voice.say(
                f"Epoch {len(self.progress.losses)}/{schedule.epochs}: "
                f"loss {self.progress.losses[-1]:.3f}, "
                f"val {100 * (answers == val.answers()).mean():.2f}%"
            )
        return trainer.average

    def epoch(self, checkpoint: Path | None = None) -> None:
        schedule, progress, team = self.schedule, self.progress, self.team
        epoch, done = divmod(progress.step, schedule.epoch_steps)
        plan = schedule.batches(epoch, team)[done:]
        bar = tqdm(
            self.loader(plan),
            f"epoch {epoch + 1}",
            schedule.epoch_steps,
            initial=done,
            leave=False,
            disable=not self.voice.bars,
        )
        torch.manual_seed(schedule.dropout_seed(progress.step, team))
        recent, saved = torch.zeros((), device=self.trainer.hardware.device), time.monotonic()
        for done, batch in enumerate(bar, done + 1):  # noqa: B020
            rate = schedule.rate(progress.step, progress.losses)
            recent += self.trainer.step(batch, rate, progress.step)
            progress.step += 1
            last = done == schedule.epoch_steps
            if done % _LOOK_EVERY and not last:
                continue
            progress.epoch_loss += float(team.total(recent)) / team.size
            recent.zero_()
            if not math.isfinite(progress.epoch_loss):
                raise RunError(
                    f"the loss stopped being finite by step {progress.step:,}; "
                    "train again with a lower --rate, or with --plain"
                )
            bar.set_postfix(loss=f"{progress.epoch_loss / done:.3f}", refresh=False)
            if last:
                progress.losses.append(progress.epoch_loss / done)
                progress.epoch_loss = 0.0
            if checkpoint and team.leads and (last or time.monotonic() - saved > _SAVE_EVERY):
                save_checkpoint(checkpoint, self.trainer, progress)
                saved = time.monotonic()
            torch.manual_seed(schedule.dropout_seed(progress.step, team))

    def rehearse(self) -> float:
        """The seconds that all the steps should take, from a few steps of a throwaway model."""
        hardware = self.trainer.hardware
        trainer = Trainer(copy.deepcopy(self.trainer.average).requires_grad_(), hardware, Team())
        plan = self.schedule.batches(0, self.team)[:1]
        (batch,) = self.loader(plan)
        times = []
        for number in range(5 if hardware.replay else 3):
            start = time.perf_counter()
            trainer.step(batch, 0.0, number)
            hardware.wait()
            times.append(time.perf_counter() - start)
        return min(times) * self.schedule.steps
