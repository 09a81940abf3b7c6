"""The colours inside boxes of a photo.

A detector that is trained on names learns to ignore colour, which is GQA's commonest kind of
attribute. RelDN trains a second backbone to see it again; here the heads read these histograms.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gqa_detect.boxes import Floats

_GRID = 128
_BINS = 64  # four levels each of red, green and blue


class Colours:
    """Running sums over a small copy of the photo, so that any box costs four look-ups."""

    def __init__(self, photo: NDArray[np.uint8]) -> None:
        small = np.asarray(Image.fromarray(photo).resize((_GRID, _GRID), Image.Resampling.NEAREST))
        bins = (small >> 6) @ np.array([16, 4, 1])
        self._sums = np.zeros((_GRID + 1, _GRID + 1, _BINS), np.int16)
        self._sums[1:, 1:] = np.eye(_BINS, dtype=np.int16)[bins].cumsum(0).cumsum(1)

    def of(self, boxes: Floats) -> Floats:
        """(boxes, 128): histograms of each box and of its middle, each of unit mean square."""
        inset = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * np.array([1, 1, -1, -1], np.float32) / 4
        return np.concatenate([self._histograms(boxes), self._histograms(boxes + inset)], axis=1)

    def _histograms(self, boxes: Floats) -> Floats:
        x1, y1 = np.floor(boxes[:, :2] * _GRID).astype(int).clip(0, _GRID - 1).T
        x2, y2 = np.ceil(boxes[:, 2:] * _GRID).astype(int).clip(1, _GRID).T
        x2, y2 = np.maximum(x2, x1 + 1), np.maximum(y2, y1 + 1)
        counts = self._sums[y2, x2] - self._sums[y1, x2] - self._sums[y2, x1] + self._sums[y1, x1]
        return np.asarray(np.sqrt(counts / counts.mean(1, keepdims=True)), np.float32)
