"""What a source offers the heads: an image's candidate regions, and the objects among them."""

from dataclasses import dataclass

import numpy as np
from gqa_data import DataError, DataFolder, Regions
from numpy.typing import NDArray

from gqa_detect.data.boxes import Floats, Ints, best_match, image_scale, union_boxes
from gqa_detect.errors import DetectError


class Proposals:
    """An image's regions: `boxes` as shares of the image, and the `features` that heads read."""

    def __init__(self, image_id: str, regions: Regions) -> None:
        self.image_id, self.regions, self.features = image_id, regions, regions.features
        self.scale = image_scale(regions.width, regions.height)
        self.boxes = regions.boxes / self.scale

    def features_at(self, boxes: Floats) -> Floats:
        """Features of any boxes: here, those of the region that overlaps each most."""
        if not len(self.boxes):
            return np.zeros((len(boxes), self.features.shape[1]), np.float32)
        return self.features[best_match(boxes, self.boxes, least=0)]

    def union_features(self, boxes: Floats, pairs: Ints) -> Floats:
        """Features of the box around each pair, pooled once for a pair and its reverse."""
        around = union_boxes(boxes[pairs[:, 0]], boxes[pairs[:, 1]])
        distinct, index = np.unique(around, axis=0, return_inverse=True)
        return self.features_at(distinct)[index.ravel()]


@dataclass(frozen=True)
class Objects:
    """Named boxes of one image, found or given."""

    boxes: Floats
    names: Ints  # the index after the last name stands for any unknown one
    scores: Floats
    features: Floats
    proposals: Proposals


def has_photo(data: DataFolder, image_id: str) -> bool:
    try:
        data.photo(image_id)
    except DataError:
        return False
    return True


def check_photo(photo: NDArray[np.uint8]) -> None:
    if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3 or not photo.size:
        raise DetectError(f"a photo must be uint8 (h, w, 3), not {photo.dtype} {photo.shape}")
