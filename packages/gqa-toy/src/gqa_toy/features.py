"""Object features as a detector would give them: unlabelled boxes, described from pixels."""

from functools import cache
from io import BytesIO
from random import Random

import numpy as np
from gqa_data import Regions
from numpy.typing import NDArray
from PIL import Image

from gqa_toy.scenes import MAX_THINGS, Scene

_BACKGROUND_BOXES = 3
MAX_REGIONS = MAX_THINGS + _BACKGROUND_BOXES
_JITTER = 0.06  # of a box's side, for each edge
_CROP = 32

Box = tuple[float, float, float, float]


def find_regions(scene: Scene, jpeg: bytes, rng: Random) -> Regions:
    """A loose box for each thing and a few that miss, in random order, with their features."""
    boxes = _propose(scene, rng)
    with Image.open(BytesIO(jpeg)) as photo:
        features = describe(photo, boxes)
    return Regions(
        features=features,
        boxes=np.array(boxes, np.float32),
        width=scene.width,
        height=scene.height,
    )


def _propose(scene: Scene, rng: Random) -> list[Box]:
    def nudge(edge: int, side: int, limit: int) -> float:
        return min(max(edge + side * rng.uniform(-_JITTER, _JITTER), 0), limit)

    boxes: list[Box] = [
        (
            nudge(t.x, t.w, scene.width),
            nudge(t.y, t.h, scene.height),
            nudge(t.x + t.w, t.w, scene.width),
            nudge(t.y + t.h, t.h, scene.height),
        )
        for t in scene.things
    ]
    wanted = len(boxes) + rng.randint(1, _BACKGROUND_BOXES)
    while len(boxes) < wanted:
        w, h = rng.randint(30, 90), rng.randint(30, 90)
        x, y = rng.randint(0, scene.width - w), rng.randint(0, scene.height - h)
        covered = (
            max(min(x + w, t.x + t.w) - max(x, t.x), 0)
            * max(min(y + h, t.y + t.h) - max(y, t.y), 0)
            / (t.w * t.h)
            for t in scene.things
        )
        if max(covered) < 0.3:
            boxes.append((x, y, x + w, y + h))
    rng.shuffle(boxes)
    return boxes


def describe(photo: Image.Image, boxes: list[Box]) -> NDArray[np.float32]:
    """(boxes, 192) non-negative features. This sees pixels and boxes, and no label.

    64 values each: how unlike a pale sky each cell of an 8 x 8 grid is; edge strength in four
    directions on a 4 x 4 grid; and a 4 x 4 x 4 colour histogram.
    """
    size = (_CROP, _CROP)
    strip = Image.new("RGB", (_CROP, _CROP * len(boxes)))  # One conversion serves all the crops.
    for row, box in enumerate(boxes):
        strip.paste(photo.resize(size, Image.Resampling.BOX, box), (0, row * _CROP))
    pixels = np.asarray(strip).reshape(len(boxes), *size, 3)
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.float32, order="C") / 255

    darkest = np.minimum(np.minimum(red, green), blue)
    shape = _pool(np.clip(2.5 * (0.7 - darkest), 0, 1), 8)

    dy, dx = np.gradient(darkest, axis=(1, 2))
    across, down = np.abs(dx), np.abs(dy)
    slant = 1.4 * np.minimum(across, down)
    rising = dx * dy > 0
    strengths = (across - down, down - across, slant * rising, slant * ~rising)
    edges = [8 * _pool(np.maximum(strength, 0), 4) for strength in strengths]

    levels = pixels >> 6
    bins = (levels[..., 0] * 16 + levels[..., 1] * 4 + levels[..., 2]).reshape(len(boxes), -1)
    slots = bins + 64 * np.arange(len(boxes))[:, None]
    counts = np.bincount(slots.ravel(), minlength=64 * len(boxes)).reshape(len(boxes), 64)
    colors = np.sqrt(counts / _CROP**2)

    return np.concatenate([shape, *edges, 2 * colors], axis=1, dtype=np.float32)


def _pool(maps: NDArray[np.floating], cells: int) -> NDArray[np.floating]:
    """Average (n, side, side) maps over a square grid, to (n, cells * cells)."""
    mean = _cell_means(cells)
    return np.asarray(mean @ maps @ mean.T).reshape(len(maps), -1)


@cache
def _cell_means(cells: int) -> NDArray[np.floating]:
    step = _CROP // cells
    return np.repeat(np.eye(cells, dtype=np.float32), step, axis=1) / step
