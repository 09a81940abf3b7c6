"""Trained detectors: photos or regions in, scene graphs out."""

import itertools
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
from gqa_data import DataFolder, Regions, SceneGraph
from gqa_vocab import Vocabulary
from numpy.typing import NDArray
from tqdm import tqdm

from gqa_detect.devices import find_device
from gqa_detect.errors import DetectError
from gqa_detect.facts import GraphDecoder, Guesses
from gqa_detect.heads import Heads
from gqa_detect.inference import Inference
from gqa_detect.photos import PhotoDetector
from gqa_detect.record import PHOTOS_FOLDER, Record, load_heads
from gqa_detect.selection import guess
from gqa_detect.sights import Sight, photo_sight, sights_of

Result = TypeVar("Result")

_IMAGES_AT_ONCE = 128


@dataclass(frozen=True)
class Detection:
    """An image's predicted graph, whose objects come best first, and all of its regions."""

    image_id: str
    graph: SceneGraph
    regions: Regions


class Detectors:
    """Object, attribute and relationship detectors, with a set of heads for each fold.

    Every image is read by exactly one set: a training image by the set that left it out, any
    other by a set chosen from its id. An ensemble would make the other images' graphs better
    than those that a reasoner learns from.
    """

    def __init__(
        self,
        record: Record,
        heads: Sequence[Heads],
        photos: PhotoDetector | None,
        device: torch.device,
    ) -> None:
        self.source, self.settings, self.labels = record.source, record.settings, record.labels
        self.thresholds = record.thresholds
        self.inputs, self.fingerprint = record.inputs, record.fingerprint
        self.vocabulary = Vocabulary.from_dict(record.vocabulary)
        self._fold = {image: fold for fold, images in enumerate(record.folds) for image in images}
        self.trained_on = frozenset(self._fold)
        self._dim, self._photos = record.dim, photos
        self._inference = [
            Inference(fold.to(device), self.labels, self.settings.rare_boost, device)
            for fold in heads
        ]
        self._decode = GraphDecoder(self.labels, self.vocabulary)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str | torch.device = "cpu") -> Self:
        """Reads a folder that `train_detectors` wrote. It needs no training data or WordNet."""
        folder, device = Path(folder), find_device(device)
        record, heads = load_heads(folder)
        photos = None
        if record.source == "detectron2":
            photos = PhotoDetector.load(folder / PHOTOS_FOLDER, device)
        return cls(record, heads, photos, device)

    @property
    def notes(self) -> list[str]:
        """What a run that uses these detectors should tell its user."""
        if self.source != "detectron2":
            return []
        return [
            "The Detectron2 detector trained on every training image, so their boxes and names are "
            "better than other images'. Only the attribute and relationship heads leave them out."
        ]

    def detect(
        self, data: DataFolder, image_ids: Sequence[str], *, progress: bool = False
    ) -> Iterator[Detection]:
        """Detections in the order asked for. No scene graph is read."""
        guessed = self.by_fold(self.sights(data, image_ids), self._guess)
        bar = tqdm(guessed, "Detecting", len(image_ids), unit=" images", disable=not progress)
        return (self._detection(sight, guesses) for sight, guesses in bar)

    def detect_photo(self, photo: NDArray[np.uint8]) -> Detection:
        """The detection of one RGB photo (height, width, 3), with an empty `image_id`."""
        if self._photos is None:
            raise DetectError(
                f"these detectors read {self.source}, not photos: train with the source detectron2"
            )
        sight = photo_sight(self._photos, "", photo)
        return self._detection(sight, self._guess(self.heads_for(""), [sight])[0])

    def sights(self, data: DataFolder, image_ids: Sequence[str]) -> Iterator[Sight]:
        """The images' regions, from this source."""
        if self.source == "boxes":
            raise DetectError(
                "these detectors learned from boxes alone and cannot find objects: they can only "
                "be scored; to detect, train with the source regions or detectron2"
            )
        return map(self._checked, sights_of(data, image_ids, self._photos))

    def heads_for(self, image_id: str) -> Inference:
        """The set of heads that reads an image."""
        fold = self._fold.get(image_id, zlib.crc32(image_id.encode()))
        return self._inference[fold % len(self._inference)]

    def by_fold(
        self, sights: Iterator[Sight], read: Callable[[Inference, list[Sight]], Sequence[Result]]
    ) -> Iterator[tuple[Sight, Result]]:
        """Calls `read` on batches of images that share their heads, and keeps the order."""
        # A photo's view holds its whole feature pyramid, so photos go one at a time.
        while chunk := list(itertools.islice(sights, 1 if self._photos else _IMAGES_AT_ONCE)):
            members: dict[Inference, list[int]] = {}
            for index, sight in enumerate(chunk):
                members.setdefault(self.heads_for(sight.image_id), []).append(index)
            results: dict[int, Result] = {}
            for heads, indices in members.items():
                results.update(zip(indices, read(heads, [chunk[i] for i in indices]), strict=True))
            yield from ((sight, results[index]) for index, sight in enumerate(chunk))

    def _guess(self, heads: Inference, sights: list[Sight]) -> list[Guesses]:
        return guess(heads, sights, self.thresholds, self.settings)

    def _detection(self, sight: Sight, guesses: Guesses) -> Detection:
        graph = self._decode(guesses, sight.regions.width, sight.regions.height)
        return Detection(sight.image_id, graph, sight.regions)

    def _checked(self, sight: Sight) -> Sight:
        if (dim := sight.features.shape[1]) != self._dim:
            raise DetectError(
                f"image {sight.image_id}'s features are {dim} wide, but these detectors were "
                f"trained on {self._dim}: use the features that they were trained with"
            )
        return sight
