"""Settings of the detectors, and their presets."""

from dataclasses import dataclass, field
from typing import Literal

from gqa_detect.errors import DetectError
from gqa_detect.photos import PhotoSettings, photo_preset

Source = Literal["regions", "detectron2", "boxes"]
PresetName = Literal["small", "paper"]


@dataclass(frozen=True)
class DetectorSettings:
    """How the heads are built, trained and cut off. The defaults are the small preset."""

    folds: int = 4
    """Sets of heads. Each leaves one fold of the training images out, and detects on it."""
    width: int = 128
    """Width of the layers that read region features."""
    dropout: float = 0.2
    epochs: int = 8
    batch_images: int = 16
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    sampled_pairs: int = 96
    """Pairs drawn from an image in an epoch, besides those related by more than left or right."""
    contrastive: bool = False
    """Add RelDN's three graphical contrastive losses."""
    merge_plurals: bool = True
    """Train on singular names."""
    rare_boost: float = 0.25
    """At prediction, a predicate's odds grow by its rarity to this power. 0 leaves them alone."""
    min_score: float = 0.01
    """Nothing is detected below this score, whatever the thresholds fitted in training."""
    recall_weight: float = 1.5
    """The beta of the F-score that those thresholds maximise: higher keeps more rows."""
    max_objects: int = 64
    max_attributes: int = 4
    """Attributes kept for one object."""
    max_paired: int = 32
    """Relationships are sought among this many of an image's best objects."""
    max_relations: int = 64
    """Triples kept for an image, left and right aside."""
    max_left_right: int = 64
    """Left and right triples kept for an image."""
    photos: PhotoSettings = field(default_factory=lambda: photo_preset("small"))
    """The Detectron2 detector's settings, which no other source reads."""

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise DetectError(f"folds is {self.folds}: leaving a fold out takes at least 2")
        counts = ("width", "epochs", "batch_images", "sampled_pairs", "max_objects")
        for name in (*counts, "learning_rate", "recall_weight"):
            if not getattr(self, name) > 0:
                raise DetectError(f"{name} is {getattr(self, name)}: it must be positive")
        limits = ("max_attributes", "max_paired", "max_relations", "max_left_right")
        for name in (*limits, "weight_decay", "rare_boost"):
            if not getattr(self, name) >= 0:
                raise DetectError(f"{name} is {getattr(self, name)}: it cannot be negative")
        for name in ("dropout", "min_score"):
            if not 0 <= getattr(self, name) < 1:
                raise DetectError(f"{name} is {getattr(self, name)}: it must lie in [0, 1)")


def detector_preset(name: PresetName) -> DetectorSettings:
    """`small` suits a CPU and up to some thousands of images, `paper` a GPU and all of GQA."""
    if name == "small":
        return DetectorSettings()
    if name == "paper":
        return DetectorSettings(
            folds=5,
            width=1024,
            batch_images=64,
            learning_rate=5e-4,
            sampled_pairs=256,
            photos=photo_preset("paper"),
        )
    raise DetectError(f"there is no detector preset {name!r}: choose small or paper")
