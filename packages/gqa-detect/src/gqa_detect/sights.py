"""What is seen of an image before any head reads it: its provided regions, or its photo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gqa_data import DataFolder, Regions, read_photo
from numpy.typing import NDArray

from gqa_detect.boxes import Floats, Ints, best_match, enclosing, extent
from gqa_detect.colours import Colours
from gqa_detect.errors import DetectError
from gqa_detect.photos import PhotoDetector, View


@dataclass(frozen=True)
class Sight:
    """An image's regions; with Detectron2, also what gives any box its features."""

    image_id: str
    regions: Regions
    view: View | None = None
    colours: Colours | None = None

    @property
    def features(self) -> Floats:
        """The regions' features, as the heads read them."""
        return self._with_colours(self.regions.features, self.boxes)

    @property
    def extent(self) -> Floats:
        return extent(self.regions.width, self.regions.height)

    @property
    def boxes(self) -> Floats:
        """The regions' boxes, as shares of the image."""
        return self.regions.boxes / self.extent

    def features_at(self, boxes: Floats) -> Floats:
        """Features of any boxes. Among provided regions, the best overlapping one stands in."""
        if not len(boxes) or (self.view is None and not len(self.regions.boxes)):
            return np.zeros((len(boxes), self.features.shape[1]), np.float32)
        if self.view is not None:
            return self._with_colours(self.view.pool(boxes * self.extent), boxes)
        return self.regions.features[best_match(boxes, self.boxes, least=0)]

    def union_features(self, boxes: Floats, pairs: Ints) -> Floats:
        """Features of the box around each pair, pooled once for a pair and its reverse."""
        around = enclosing(boxes[pairs[:, 0]], boxes[pairs[:, 1]])
        distinct, index = np.unique(around, axis=0, return_inverse=True)
        return self.features_at(distinct)[index.ravel()]

    def _with_colours(self, features: Floats, boxes: Floats) -> Floats:
        if self.colours is None:
            return features
        # Both parts get unit mean square, so that neither drowns the other.
        scale = np.sqrt(np.square(features).mean(1, keepdims=True) + 1e-6)
        return np.concatenate([features / scale, self.colours.of(boxes)], axis=1)


def provided_sights(data: DataFolder, image_ids: Sequence[str]) -> Iterator[Sight]:
    """The images' rows of the official object features."""
    with data.object_features() as features:
        missing = [image_id for image_id in image_ids if image_id not in features]
        if missing:
            raise DetectError(
                f"{data.root} has no object features for {len(missing)} of {len(image_ids)} "
                f"images, such as {missing[0]}"
            )
        for image_id in image_ids:
            regions = features[image_id]
            if not (np.isfinite(regions.features).all() and np.isfinite(regions.boxes).all()):
                raise DetectError(f"image {image_id}'s object features hold NaN or infinity")
            yield Sight(image_id, regions)


def photo_sight(detector: PhotoDetector, image_id: str, photo: NDArray[np.uint8]) -> Sight:
    """What the Detectron2 detector finds in one photo."""
    view = detector.look(photo)
    height, width = photo.shape[:2]
    regions = Regions(features=view.features, boxes=view.boxes, width=width, height=height)
    return Sight(image_id, regions, view, Colours(photo))


def sights_of(
    data: DataFolder, image_ids: Sequence[str], detector: PhotoDetector | None
) -> Iterator[Sight]:
    """Sights in the order asked for: from photos if there is a detector, else as provided."""
    if detector is None:
        return provided_sights(data, image_ids)
    # GQA's boxes refer to the pixels as stored, so EXIF rotation is not applied.
    return (photo_sight(detector, i, read_photo(data.photo(i), upright=False)) for i in image_ids)
