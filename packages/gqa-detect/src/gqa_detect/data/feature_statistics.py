"""Tells one extractor's region features from another's of the same width.

An image has two measures. Its pattern is how often each dimension lies above its region's mean,
and correlates with the training images' mean pattern. Its scale is the root mean square.

An image is refused if it correlates less than half as well as the worst training image, or if its
scale lies well outside the training range. One such image in 100 is allowed, so that a blank photo
does not stop a long run. A small change of scale is missed. Detectors of format version 1 check
only the width.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

import msgspec
import numpy as np
from gqa_data import Regions
from numpy.typing import NDArray

from gqa_detect.data.boxes import Floats
from gqa_detect.errors import DetectError

_FEWEST_IMAGES = 8
_MOST_IMAGES = 1000
_DEVIATIONS = 4
_SCALE_MARGIN = 1.5
_OUTLIER_SHARE = 0.01


class FeatureStatistics(msgspec.Struct, frozen=True):
    """`msgspec.to_builtins` and `msgspec.convert` turn it into JSON-able data and back."""

    pattern: list[float]
    # The least correlation, least scale and greatest scale, for 1, 2, 4, ... regions or more.
    limits: list[tuple[float, float, float]]

    @classmethod
    def fit(cls, images: Iterable[Floats]) -> Self:
        """Reads up to 1,000 arrays of (regions, dim). Under 8, only the width is checked."""
        patterns: list[Floats] = []
        # Few regions give noisy measures, so each number of regions has limits of its own.
        by_level: dict[int, list[tuple[int, Floats, float]]] = defaultdict(list)
        dim = 0
        for features in islice(images, _MOST_IMAGES):
            count, dim = features.shape
            for level in range(count.bit_length()):
                pattern, scale = _measure(features[: 2**level])
                by_level[level].append((len(patterns), pattern, scale))
            if count:
                patterns.append(_measure(features)[0])
        total = sum(patterns, np.zeros(dim))
        limits = []
        for measures in by_level.values():
            if len(measures) < _FEWEST_IMAGES:
                continue
            # An image is compared with the others, as a new image will be.
            fits = np.array([_correlation(part, total - patterns[i]) for i, part, _ in measures])
            least = float(min(fits.min() / 2, fits.mean() - _DEVIATIONS * fits.std()))
            scales = [scale for _, _, scale in measures]
            limits.append((least, min(scales) / _SCALE_MARGIN, max(scales) * _SCALE_MARGIN))
        return cls((total / max(len(patterns), 1)).round(3).tolist(), limits)

    def check(self, image_id: str, features: Floats) -> None:
        """Raises `DetectError` if one image's features are unlike those of training."""
        cause = self._difference(features)
        if cause:
            raise DetectError(f"image {image_id}'s features {cause}: is it the same extractor?")

    def checked(self, images: Iterable[tuple[str, Regions]]) -> Iterator[tuple[str, Regions]]:
        """Checks many images. One outlier in 100 passes, so a blank photo stops no long run."""
        outliers = 0
        for count, (image_id, regions) in enumerate(images, 1):
            try:
                self.check(image_id, regions.features)
            except DetectError:
                outliers += 1
                if outliers > _OUTLIER_SHARE * count:
                    raise
            yield image_id, regions

    def _difference(self, features: Floats) -> str | None:
        count, dim = features.shape
        if dim != len(self.pattern):
            return f"are {dim} wide, and those of training were {len(self.pattern)}"
        limits = self.limits[: count.bit_length()]
        if not limits:
            return None
        least, low, high = limits[-1]
        pattern, scale = _measure(features)
        if _correlation(pattern, np.array(self.pattern)) < least:
            return "are active in other dimensions than those of training"
        if not low <= scale <= high:
            return f"have a root mean square of {scale:.3g}, outside {low:.3g} to {high:.3g}"
        return None


def _measure(features: Floats) -> tuple[Floats, float]:
    features = features.astype(np.float32, copy=False)
    pattern = (features > features.mean(1, keepdims=True)).mean(0, dtype=np.float32)
    return pattern, float(np.sqrt(np.square(features).mean()))


def _correlation(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    first = first - first.mean()
    second = second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
