"""Settings of the detectors, and their presets. Importing this module imports no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from gqa_detect.errors import DetectError

PresetName = Literal["small", "paper"]
BackboneName = Literal["resnet18", "resnet50", "resnext101_64x4d"]


@dataclass(frozen=True)
class PhotoSettings:
    """Detectron2's Faster R-CNN with FPN, and its training. No other source reads these."""

    backbone: BackboneName = "resnet18"
    """The ResNet under the feature pyramid."""
    weights: str = "imagenet"
    """Where the backbone starts: "imagenet" (fetched by name), "random", or a safetensors file."""
    frozen_stages: int = 2
    """Pretrained stages left untrained: 1 is the stem, 5 the whole backbone."""
    short_side: int = 256
    """Photos are resized to this shorter side."""
    long_side: int = 352
    """Their longer side is at most this."""
    channels: int = 64
    """The width of the feature pyramid."""
    dim: int = 512
    """The width of the box head, and so of region features."""
    pool_size: int = 5
    """The side of RoIAlign's grid."""
    smallest_anchor: int = 12
    """In resized pixels. It doubles at each of the pyramid's five levels."""
    proposals: int = 200
    """Proposals an image at prediction; training draws its regions from twice as many."""
    sampled_regions: int = 96
    """Regions an image that the box head trains on."""
    min_score: float = 0.05
    """The Faster R-CNN returns no box below this score."""
    max_detections: int = 50
    """Boxes that it returns for an image."""
    epochs: float = 30
    """Passes over the training photos."""
    max_steps: int = 1000
    """Training stops here if the epochs would take longer."""
    batch_size: int = 2
    """Images a step, over all processes together."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD has momentum 0.9."""
    learning_rate: float = 1e-3
    """The peak of the schedule."""
    backbone_rate: float = 0.2
    """A pretrained backbone's learning rate is multiplied by this."""
    weight_decay: float = 1e-4
    """Applied to every trained parameter."""
    checkpoint_steps: int = 200
    """Steps between checkpoints."""

    def __post_init__(self) -> None:
        _check_signs(self, ("frozen_stages", "min_score", "backbone_rate", "weight_decay"))
        backbones = get_args(BackboneName)
        _check(self, "backbone", f"one of {', '.join(backbones)}", lambda name: name in backbones)
        _check(self, "optimizer", "adamw or sgd", lambda name: name in ("adamw", "sgd"))
        _check(self, "frozen_stages", "at most 5", lambda stages: stages <= 5)
        _check(self, "long_side", "at least short_side", lambda side: side >= self.short_side)
        _check(self, "min_score", "at most 1", lambda score: score <= 1)

    @property
    def pretrained(self) -> bool:
        return self.weights != "random"

    def steps(self, images: int) -> int:
        """The length of training on so many images."""
        return min(self.max_steps, math.ceil(self.epochs * images / self.batch_size))


@dataclass(frozen=True)
class PretrainedSettings:
    """The frozen public models, and the heads over them. No other source reads these."""

    siglip: str = "google/siglip2-base-patch16-384"
    """A SigLIP model of fixed resolution: its name on the Hugging Face Hub, or a folder."""
    detr: str = "facebook/detr-resnet-50"
    """A DETR model for object detection: its name on the Hugging Face Hub, or a folder."""
    detr_side: int = 512
    """DETR reads a photo at the area of a square of this side."""
    names: str | None = None
    """A text file of object names, one a line, to add to those of the graphs."""
    attributes: str | None = None
    """A text file of attributes, one a line, to add to those of the graphs."""
    max_photos: int = 1000
    """The heads are fitted on at most this many annotated photos. With 0, on none."""
    box_epochs: int = 10
    """Passes of the box head over those photos."""
    top_names: int = 10
    """Names that an object keeps in `name_probs`."""

    def __post_init__(self) -> None:
        _check_signs(self, ("max_photos",))
        _check(self, "detr_side", "at least 64", lambda side: side >= 64)


@dataclass(frozen=True)
class DetectorSettings:
    """How the heads are built and trained, and what a predicted graph keeps."""

    folds: int = 4
    """Sets of heads. Each leaves one fold of the training images out, and detects on it."""
    width: int = 128
    """Width of the layers that read region features."""
    dropout: float = 0.2
    """Dropout after those layers."""
    epochs: int = 8
    """Passes of the heads over the training images."""
    batch_images: int = 16
    """Images a step."""
    learning_rate: float = 3e-3
    """The peak of AdamW's cosine schedule."""
    weight_decay: float = 0.05
    """Applied to matrices, not to biases."""
    sampled_pairs: int = 96
    """Pairs drawn from an image in an epoch, besides those related by more than left or right."""
    contrastive: bool = False
    """Add RelDN's three graphical contrastive losses."""
    merge_plurals: bool = True
    """Train on singular names."""
    rare_boost: float = 0.25
    """Logit adjustment: a predicate's odds grow by its rarity to this power. 0 turns it off."""
    min_score: float = 0.01
    """Nothing is detected below this score, whatever the thresholds fitted in training."""
    recall_weight: float = 1.5
    """The beta of the F-score that those thresholds maximize: higher keeps more rows."""
    max_objects: int = 64
    """Objects kept for an image."""
    max_attributes: int = 4
    """Attributes kept for one object."""
    max_paired: int = 32
    """Relationships are sought among this many of an image's best objects."""
    max_relations: int = 64
    """Triples kept for an image, left and right aside."""
    max_left_right: int = 64
    """Left and right triples kept for an image."""
    photos: PhotoSettings = field(default_factory=PhotoSettings)
    """Detectron2's Faster R-CNN, which no other source reads."""
    pretrained: PretrainedSettings = field(default_factory=PretrainedSettings)
    """The frozen public models, which no other source reads."""

    def __post_init__(self) -> None:
        limits = ("max_attributes", "max_paired", "max_relations", "max_left_right")
        _check_signs(self, (*limits, "weight_decay", "rare_boost", "dropout", "min_score"))
        _check(self, "folds", "at least 2, to leave one out", lambda folds: folds >= 2)
        for name in ("dropout", "min_score"):
            _check(self, name, "below 1", lambda share: share < 1)


_GROUPS: dict[type, str] = {PhotoSettings: "photos.", PretrainedSettings: "pretrained."}


def photo_preset(name: PresetName) -> PhotoSettings:
    """`small` trains in minutes on a CPU; `paper` is the scale of the authors' GQA models."""
    return detector_preset(name).photos


def detector_preset(name: PresetName) -> DetectorSettings:
    """`small` suits a CPU and up to some thousands of images, `paper` a GPU and all of GQA."""
    if name == "small":
        return DetectorSettings()
    if name != "paper":
        raise DetectError(f"there is no detector preset {name!r}: choose small or paper")
    photos = PhotoSettings(
        backbone="resnext101_64x4d", short_side=800, long_side=1333, channels=256, dim=1024,
        pool_size=7, smallest_anchor=32, proposals=1000, sampled_regions=512, max_detections=100,
        epochs=8, max_steps=72_000, batch_size=8, optimizer="sgd", learning_rate=0.01,
        backbone_rate=1.0, checkpoint_steps=1000,
    )  # fmt: skip
    return DetectorSettings(
        folds=5, width=1024, batch_images=64, learning_rate=5e-4, sampled_pairs=256, photos=photos,
        pretrained=PretrainedSettings(max_photos=5000),
    )  # fmt: skip


def _check_signs(settings: object, zero_allowed: tuple[str, ...]) -> None:
    for name, value in vars(settings).items():
        if name in zero_allowed:
            _check(settings, name, "finite, and 0 or more", lambda x: 0 <= x < math.inf)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            _check(settings, name, "finite and positive", lambda x: 0 < x < math.inf)


def _check(settings: object, name: str, rule: str, holds: Callable[[Any], bool]) -> None:
    if not holds(value := getattr(settings, name)):
        group = _GROUPS.get(type(settings), "")
        raise DetectError(f"the detector setting {group}{name} is {value}: it must be {rule}")
