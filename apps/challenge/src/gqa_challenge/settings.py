"""The flags of `gqa submit`. Whatever is left unset is decided from the data in `plan.py`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gqa_challenge.hardware import Hardware
from gqa_challenge.recipe import Preset, ReasonerName

KnowledgeName = Literal["detected", "statistical", "ground-truth", "regions", "none"]
RegionsName = Literal["gqa", "detector", "off"]
DetectorName = Literal["regions", "detectron2"]


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where work is done. None of this changes what a run is."""

    cache: Path | None = None
    """Prepared data, shared between runs. Default: the user's cache folder."""
    device: str | None = None
    """cpu, cuda or cuda:N. Default: a GPU if there is one."""
    plain: bool = False
    """float32, also where the hardware has bfloat16."""
    cuda_graphs: bool = False
    """Compile MAC's steps, replay them as CUDA graphs and keep regions on the GPU. Untried."""

    def hardware(self) -> Hardware:
        return Hardware.choose(self.device, self.plain, self.cuda_graphs)


@dataclass(frozen=True, kw_only=True)
class Experiment(Place):
    """What `gqa submit` and `gqa study` have in common."""

    data: Path | None = None
    """The unpacked GQA download, which is only read. Default: a generated toy world."""
    regions: RegionsName | None = None
    """Whose region features feed the fourth branch. Default: gqa if the data has them."""
    detector: DetectorName | None = None
    """What finds objects: a classifier over GQA's regions (the default), or Detectron2."""
    detectors: Path | None = None
    """A folder from `gqa-detect train`, used in place of training detectors."""
    preset: Preset | None = None
    """Default: paper on a GPU; small on a CPU and for the toy world."""
    train: tuple[str, ...] = ("train_balanced",)
    """The splits to train on."""
    val: str = "val_balanced"
    """The split to score."""
    threshold: float | None = None
    """A word is knowledge when counted more often than this. Default: 10 with the _all files,
    and scaled to the questions an image has without them."""
    glove: Path | None = None
    """GloVe's .txt or .zip. Default: glove.6B.300d in the data folder, else random vectors."""
    epochs: int | None = None
    """Default: the preset's."""
    batch_size: int | None = None
    """Questions a step, over all processes. Default: the preset's."""
    rate: float | None = None
    """The learning rate. Default: the preset's."""


@dataclass(frozen=True, kw_only=True)
class Submit(Experiment):
    """Build knowledge, train a reasoner, score it and write the submission."""

    out: Path | None = None
    """The run's folder. Default: under runs/, named from the settings."""
    knowledge: KnowledgeName = "detected"
    """What the model knows of an image. regions is the one-branch MAC; none sees nothing."""
    reasoner: ReasonerName = "mac"
    """Late-fusion MAC, late-fusion MS-CA, or one reasoner over the whole scene graph."""
    test: str | None = None
    """The split to submit. Default: submission_all, else testdev_balanced, else the val split."""
    boxes: bool = False
    """Add the objects' boxes to the rows that MAC reads."""
    seed: int = 0
