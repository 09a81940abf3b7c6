"""What a source of detections is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from gqa_data import DataFolder, Regions, SceneGraph, read_photo
from gqa_engine import Hardware, Precision
from gqa_vocab import Vocabulary
from numpy.typing import NDArray

from gqa_detect.config import DetectorSettings
from gqa_detect.data.labels import Labels, ListedLabels
from gqa_detect.engine.postprocess import Thresholds
from gqa_detect.engine.train import TrainingJob
from gqa_detect.errors import DetectError
from gqa_detect.evaluation.evaluator import Evaluator


@dataclass(frozen=True)
class Detection:
    """An image's predicted graph, whose objects come best first, and all of its regions."""

    image_id: str
    graph: SceneGraph
    regions: Regions


class Estimate(NamedTuple):
    """Rough costs, known before training."""

    seconds: float = 0  # of training
    scratch_bytes: float = 0  # beside the output folder, until training ends
    disk_bytes: float = 0  # of the output folder
    seconds_per_image: float = 0  # of detection


@dataclass(frozen=True)
class Stored:
    """A trained source as it is kept: arrays, JSON-able `meta`, and any files in `folder`."""

    folder: Path
    settings: DetectorSettings
    labels: Labels
    vocabulary: Vocabulary
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""  # of all this, once it is saved


class Source(ABC):
    """A way to detect. Class methods describe and train it; an instance is a loaded detector.

    A subclass sets `needs`, and writes `train` and either `detect_photo` or `detect`.
    """

    needs: ClassVar[Literal["features", "photos", "graphs"]]  # what the data folder must hold
    detects: ClassVar[bool] = True  # False if it can only be scored
    has_features: ClassVar[bool] = False  # whether its regions have features of its own
    out_of_fold: ClassVar[bool] = False  # whether nothing that reads an image trained on it
    simulates: ClassVar[bool] = False  # whether its folder has an `ErrorModel`
    caches_photos: ClassVar[bool] = False  # whether it keeps its work on each photo in `cache`
    min_images: ClassVar[int] = 2  # annotated images that training needs
    notes: Sequence[str] = ()  # what a run that uses it should tell its user
    thresholds: Thresholds | None = None

    def __init__(self, stored: Stored, hardware: Hardware, precision: Precision) -> None:
        self.stored, self.hardware, self.precision = stored, hardware, precision

    @classmethod
    def check(cls, data: DataFolder) -> None:
        """Raises if the data or the installed libraries do not allow this source."""
        if cls.needs == "features" and not data.has_features:
            raise DetectError(f"{data.root} has no object features: choose another source")
        if cls.needs == "photos" and not data.has_photos:
            raise DetectError(f"{data.root} has no photos: choose another source")

    @classmethod
    def inputs(cls, data: DataFolder, image_ids: Sequence[str]) -> object:
        """What it reads of these images, for `gqa_data.fingerprint`."""
        if cls.needs == "features":
            with data.object_features() as features:
                return features.files
        return [data.photo(image_id) for image_id in image_ids] if cls.needs == "photos" else None

    @classmethod
    def training_inputs(cls, job: TrainingJob) -> object:
        """What decides its weights, besides the graphs, vocabulary, seed and its own module."""
        return cls.inputs(job.data, job.image_ids), job.settings

    @classmethod
    def listed_labels(cls, job: TrainingJob) -> ListedLabels:
        """The names and attributes that it detects besides those of the training graphs."""
        return (), ()

    @classmethod
    def estimate(cls, job: TrainingJob) -> Estimate:
        return Estimate()

    @classmethod  # noqa: B027 (optional)
    def prepare(cls, job: TrainingJob, work: Path) -> None:
        """Long work that all processes share. What it leaves in `work` survives an interruption."""

    @classmethod
    @abstractmethod
    def train(cls, job: TrainingJob, work: Path, stored: Stored) -> None:
        """Fills `stored`: its `arrays`, `meta` or `folder`. The main process alone runs this."""

    def detect(self, data: DataFolder, image_ids: Sequence[str]) -> Iterator[Detection]:
        """Detections in the order asked for. It must read no scene graph."""
        for image_id in image_ids:
            # GQA's boxes refer to the pixels as stored, so EXIF rotation is not applied.
            photo = read_photo(data.photo(image_id), upright=False)
            yield replace(self.detect_photo(photo), image_id=image_id)

    def detect_photo(self, photo: NDArray[np.uint8]) -> Detection:
        raise NotImplementedError

    def evaluate(self, data: DataFolder, evaluator: Evaluator) -> Iterator[None]:
        """Adds its predictions to the evaluator, and yields after each image."""
        for found in self.detect(data, list(evaluator.targets)):
            evaluator.add_graph(found.image_id, found.graph)
            yield
