"""A training run's whole state in one safetensors file."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from gqa_data import open_artifact, save_artifact
from torch import Tensor

from gqa_challenge.trainer import Trainer

_KIND, _VERSION = "gqa-checkpoint", 1


@dataclass
class Progress:
    step: int = 0
    epoch_loss: float = 0.0  # summed over this epoch's steps so far
    losses: list[float] = field(default_factory=list)  # the mean of each finished epoch


def save_checkpoint(path: Path, trainer: Trainer, progress: Progress) -> None:
    parts = {"model": trainer.model.state_dict(), "average": trainer.average.state_dict()}
    parts |= {str(number): s for number, s in trainer.optimizer.state_dict()["state"].items()}
    arrays = {
        f"{part}/{name}": tensor.cpu().numpy()
        for part, tensors in parts.items()
        for name, tensor in tensors.items()
    }
    save_artifact(path, _KIND, _VERSION, arrays, asdict(progress))


def load_checkpoint(path: Path, trainer: Trainer) -> Progress:
    artifact = open_artifact(path, _KIND, _VERSION)
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, array in artifact.arrays.items():
        part, _, name = key.partition("/")
        parts[part][name] = torch.tensor(array)
    trainer.model.load_state_dict(parts.pop("model"))
    trainer.average.load_state_dict(parts.pop("average"))
    state = {int(number): tensors for number, tensors in parts.items()}
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": state})
    for group in trainer.optimizer.param_groups:
        group["lr"] = trainer.rate  # loading made a copy, which the schedule would not reach
    return Progress(**artifact.meta)
