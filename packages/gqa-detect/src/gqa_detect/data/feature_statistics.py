"""Tells one extractor's region features from another's of the same width.

An image has two measures. Its pattern is how often each dimension lies above its region's mean,
and correlates with the training images' mean pattern. Its scale is the root mean square.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

import msgspec
import numpy as np
from gqa_data import Regions

from gqa_detect.data.boxes import Floats
from gqa_detect.errors import DetectError

_FEWEST_IMAGES, _MOST_IMAGES = 8, 1000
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
        patterns, cuts, dim = [], defaultdict(list), 0
        for features in islice(images, _MOST_IMAGES):
            count, dim = features.shape
            patterns += [_measure(features)[0]] if count else []
            # Few regions give noisy measures, so each size has limits of its own.
            for level in range(count.bit_length()):
                cuts[level].append((len(patterns) - 1, *_measure(features[: 2**level])))
        total, limits = sum(patterns, np.zeros(dim)), []
        for cut in (cut for cut in cuts.values() if len(cut) >= _FEWEST_IMAGES):
            # An image is compared with the others, as a new image will be.
            fits = np.array([_correlation(own, total - patterns[i]) for i, own, _ in cut])
            least = float(min(fits.min() / 2, fits.mean() - 4 * fits.std()))
            scales = [scale for _, _, scale in cut]
            limits.append((least, min(scales) / _SCALE_MARGIN, max(scales) * _SCALE_MARGIN))
        return cls((total / max(len(patterns), 1)).round(3).tolist(), limits)

    def check(self, image_id: str, features: Floats) -> None:
        """Raises `DetectError` if one image's features are unlike those of training."""
        limits, cause = self.limits[: len(features).bit_length()], None
        if (dim := features.shape[1]) != len(self.pattern):
            cause = f"are {dim} wide, and those of training were {len(self.pattern)}"
        elif limits:
            (least, low, high), (pattern, scale) = limits[-1], _measure(features)
            if _correlation(pattern, np.array(self.pattern)) < least:
                cause = "are active in other dimensions than those of training"
            elif not low <= scale <= high:
                cause = f"have a root mean square of {scale:.3g}, outside {low:.3g} to {high:.3g}"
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


def _measure(features: Floats) -> tuple[Floats, float]:
    features = features.astype(np.float32, copy=False)
    pattern = (features > features.mean(1, keepdims=True)).mean(0, dtype=np.float32)
    return pattern, float(np.sqrt(np.square(features).mean()))


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
