"""How much room a batch gets. Kernels and CUDA graphs are made per shape, so shapes must be few."""

from itertools import count
from typing import NamedTuple

import numpy as np
from gqa_mac import packed_size

from gqa_challenge.dataset import Dataset, Indices

_EMPTY = packed_size(np.zeros(1, np.int64))  # what an image without rows takes


class Room(NamedTuple):
    images: int
    words: int
    rows: dict[str, int]  # by stream, for every image's rows
    asked: dict[str, int]  # by stream, for every question's rows


def exact_room(counts: dict[str, Indices], image: Indices | None, words: int) -> Room:
    rows = {name: packed_size(each) for name, each in counts.items()}
    asked = rows if image is None else {n: packed_size(each[image]) for n, each in counts.items()}
    return Room(len(next(iter(counts.values()))), max(words, 1), rows, asked)


def rounded(need: Room) -> Room:
    """Each size on its own, to sixteen values an octave: enough for a CPU's kernel cache."""

    def up(sizes: dict[str, int]) -> dict[str, int]:
        return {n: _up(size, max(64, 2 ** size.bit_length() // 32)) for n, size in sizes.items()}

    return need._replace(rows=up(need.rows), asked=up(need.asked))


class Ladder:
    """All sizes grow together from a typical batch's, so that a few graphs cover an epoch."""

    def __init__(self, data: Dataset, batch_size: int, shared: bool) -> None:
        images, self.shared = len(data.questions.image_ids), shared
        self.images = batch_size * images / len(data) + 1 if shared else batch_size
        sample = data.questions.image[:: max(1, len(data) // 100_000)]
        self.asked = {
            name: packed_size(counts[sample]) / len(sample) * batch_size
            for name, counts in data.counts.items()
        }
        by_image = {
            n: packed_size(counts) / images * self.images for n, counts in data.counts.items()
        }
        self.rows = by_image if shared else self.asked

    def __call__(self, need: Room) -> Room:
        for rung in count():
            growth = 1.1 * 1.2**rung
            images = _up(self.images * growth, 1) if self.shared else need.images
            filler = (images - need.images) * _EMPTY
            rows = {name: _up(size * growth + 32, 32) for name, size in self.rows.items()}
            asked = {name: _up(size * growth + 32, 32) for name, size in self.asked.items()}
            if filler >= 0 and all(
                rows[name] >= need.rows[name] + filler and asked[name] >= need.asked[name]
                for name in rows
            ):
                break
        return Room(images, _up(need.words, 8), rows, asked)


def _up(size: float, step: int) -> int:
    return int(-(-size // step)) * step
