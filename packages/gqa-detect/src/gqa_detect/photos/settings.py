"""The photo detector's settings and presets."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from gqa_detect.errors import DetectError

BackboneName = Literal["resnet18", "resnet50", "resnext101_64x4d"]

_BACKBONES = get_args(BackboneName)
_POSITIVE = (
    "short_side", "long_side", "channels", "dim", "pool_size", "smallest_anchor", "proposals",
    "sampled_regions", "max_detections", "epochs", "max_steps", "batch_size", "learning_rate",
    "checkpoint_steps", "processes", "machines",
)  # fmt: skip


@dataclass(frozen=True)
class PhotoSettings:
    """A Faster R-CNN with FPN and its training. The defaults are the small preset."""

    backbone: BackboneName = "resnet18"
    weights: str = "imagenet"
    """Where the backbone starts: "imagenet" (fetched by name), "random", or a safetensors file."""
    frozen_stages: int = 2
    """Pretrained stages left untrained: 1 is the stem, 5 the whole backbone."""
    short_side: int = 256
    """Photos are resized to this shorter side, unless the longer would pass long_side."""
    long_side: int = 352
    channels: int = 64
    """The width of the feature pyramid."""
    dim: int = 512
    """The width of the box head, and so of region features."""
    pool_size: int = 5
    smallest_anchor: int = 12
    """In resized pixels. It doubles at each of the pyramid's five levels."""
    proposals: int = 200
    """Proposals an image at prediction; training draws its regions from twice as many."""
    sampled_regions: int = 96
    """Regions an image that the box head trains on."""
    min_score: float = 0.05
    max_detections: int = 50

    epochs: float = 30
    max_steps: int = 1000
    """Training stops here if the epochs would take longer."""
    batch_size: int = 2
    """Images a step, over all processes together."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 1e-3
    backbone_rate: float = 0.2
    """A pretrained backbone's share of the learning rate."""
    weight_decay: float = 1e-4
    precision: Literal["auto", "float32"] = "auto"
    """With "auto", bfloat16 where the hardware has it."""
    checkpoint_steps: int = 200

    processes: int = 1
    """Training processes on this machine: one for each GPU."""
    machines: int = 1
    machine_rank: int = 0
    dist_url: str = "auto"
    """With several machines, tcp://HOST:PORT of the one whose rank is 0."""

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            if not 0 < getattr(self, name) < math.inf:
                raise DetectError(f"photo setting {name} is {getattr(self, name)}; it must be > 0")
        rules = {
            f"backbone must be one of {_BACKBONES}": self.backbone in _BACKBONES,
            "optimizer must be 'adamw' or 'sgd'": self.optimizer in ("adamw", "sgd"),
            "precision must be 'auto' or 'float32'": self.precision in ("auto", "float32"),
            "frozen_stages must be from 0 to 5": 0 <= self.frozen_stages <= 5,
            "long_side must not be below short_side": self.long_side >= self.short_side,
            "min_score must be from 0 to 1": 0 <= self.min_score <= 1,
            "backbone_rate must not be negative": self.backbone_rate >= 0,
            "weight_decay must not be negative": self.weight_decay >= 0,
            "machine_rank must be from 0 to machines - 1": 0 <= self.machine_rank < self.machines,
            "dist_url must be tcp://HOST:PORT with several machines": (
                self.machines == 1 or self.dist_url.startswith("tcp://")
            ),
            f"batch_size must be a multiple of the {self.world_size} processes": (
                self.batch_size % self.world_size == 0
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise DetectError(f"photo setting {rule}")

    @property
    def world_size(self) -> int:
        return self.processes * self.machines

    @property
    def pretrained(self) -> bool:
        return self.weights != "random"

    def steps(self, images: int) -> int:
        """The length of training on so many images."""
        return min(self.max_steps, math.ceil(self.epochs * images / self.batch_size))

    def portable(self) -> Self:
        """These settings without the ones that only say where and how safely training runs."""
        return replace(
            self, checkpoint_steps=1, processes=1, machines=1, machine_rank=0, dist_url="auto"
        )


def photo_preset(name: Literal["small", "paper"]) -> PhotoSettings:
    """`small` trains in minutes on a CPU; `paper` is the scale of the authors' GQA models."""
    if name == "small":
        return PhotoSettings()
    if name == "paper":
        return PhotoSettings(
            backbone="resnext101_64x4d",
            short_side=800,
            long_side=1333,
            channels=256,
            dim=1024,
            pool_size=7,
            smallest_anchor=32,
            proposals=1000,
            sampled_regions=512,
            max_detections=100,
            epochs=8,
            max_steps=72_000,
            batch_size=8,
            optimizer="sgd",
            learning_rate=0.01,
            backbone_rate=1.0,
            checkpoint_steps=1000,
        )
    raise DetectError(f"unknown preset {name!r}; choose 'small' or 'paper'")
