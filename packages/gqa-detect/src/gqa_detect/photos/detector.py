"""A trained photo detector: its folder, and what it sees in a photo."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np
import torch
from gqa_data import DataError, open_artifact, save_artifact
from numpy.typing import NDArray
from torch import Tensor

from gqa_detect.errors import DetectError
from gqa_detect.photos.examples import clip_boxes, resize
from gqa_detect.photos.settings import PhotoSettings

if TYPE_CHECKING:
    from gqa_detect.photos.rcnn import Network

FILE_NAME = "faster_rcnn.safetensors"
KIND = "photo-detector"
VERSION = 1


def require_detectron2() -> None:
    """Raise a DetectError that names the install command unless detectron2 can be imported."""
    importlib.import_module("gqa_detect.photos.rcnn")


@dataclass(frozen=True, eq=False)
class View:
    """One photo's detections, best first, and the features of any other boxes in it.

    Boxes are x1 y1 x2 y2 in the photo's pixels. One box may appear under several labels.
    """

    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    scores: NDArray[np.float32]
    features: NDArray[np.float32]
    _pool: Callable[[NDArray[np.float32]], Tensor] = field(repr=False)
    _classify: Callable[[Tensor], Tensor] = field(repr=False)

    @torch.no_grad()
    def pool(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        """The features (m, dim) of boxes (m, 4), which are first clipped to the photo."""
        return self._pool(boxes).cpu().numpy()

    @torch.no_grad()
    def classify(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each name's probability (m, names), given that each box holds an object."""
        return self._classify(self._pool(boxes)).cpu().numpy()


class PhotoDetector:
    """Finds objects in photos. `record` counts the images, boxes and steps of its training."""

    def __init__(self, network: "Network", names: Sequence[str], record: Mapping[str, int]) -> None:
        self._network = network.eval()
        self.settings = network.settings
        self.names = list(names)
        self.dim = self.settings.dim
        self.record = dict(record)

    @classmethod
    def load(cls, folder: Path, device: str | torch.device = "cpu") -> Self:
        """Read a folder that `train_photo_detector` wrote. Nothing is downloaded."""
        from gqa_detect.photos.rcnn import Network

        path = Path(folder) / FILE_NAME
        if not path.is_file():
            raise DetectError(f"{folder} holds no photo detector: {FILE_NAME} is missing")
        try:
            stored = open_artifact(path, KIND, VERSION)
        except DataError as error:
            raise DetectError(str(error)) from error
        try:
            names, record = stored.meta["names"], stored.meta["record"]
            with torch.random.fork_rng(devices=[]):
                settings = msgspec.convert(stored.meta["settings"], PhotoSettings)
                network = Network(settings, len(names))
            network.load_state_dict({k: torch.tensor(v) for k, v in stored.arrays.items()})
        except (KeyError, RuntimeError, msgspec.ValidationError) as error:
            raise DetectError(f"{path} is damaged: its settings do not fit its weights") from error
        return cls(network.to(device), names, record)

    def save(self, folder: Path) -> None:
        arrays = {k: v.cpu().contiguous().numpy() for k, v in self._network.state_dict().items()}
        settings = asdict(self.settings.portable())
        meta = {"names": self.names, "settings": settings, "record": self.record}
        save_artifact(Path(folder) / FILE_NAME, KIND, VERSION, arrays, meta)

    @torch.no_grad()
    def look(self, photo: NDArray[np.uint8]) -> View:
        """Run the backbone once over an RGB photo (h, w, 3)."""
        if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3 or not photo.size:
            raise DetectError(f"a photo must be uint8 (h, w, 3), not {photo.dtype} {photo.shape}")
        height, width = photo.shape[:2]
        pixels, scale = resize(photo, self.settings)
        pyramid, found, labels, scores = self._network.detect(pixels)

        def pool(boxes: NDArray[np.float32]) -> Tensor:
            if boxes.ndim != 2 or boxes.shape[1] != 4:
                raise DetectError(f"boxes must have shape (m, 4), not {boxes.shape}")
            if not np.isfinite(boxes).all():
                raise DetectError("boxes must be finite")
            inside = torch.from_numpy(clip_boxes(boxes, width, height))
            return self._network.pool(pyramid, inside * scale)

        boxes = clip_boxes((found.cpu() / scale).numpy(), width, height)
        features = pool(boxes).cpu().numpy()
        return View(
            boxes,
            labels.cpu().numpy(),
            scores.cpu().numpy(),
            features,
            pool,
            self._network.classify,
        )
