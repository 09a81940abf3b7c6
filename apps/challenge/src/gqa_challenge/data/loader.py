"""Batches, gathered from a data set's arrays ahead of their use.

Dimensions: B questions, S words, I images, R rows of all images, L labels, W words a label.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gqa_engine import Hardware
from gqa_mac import packed_size
from numpy.typing import NDArray
from torch import Tensor

from gqa_challenge.data.dataset import REGIONS, Dataset, Indices

_PREFETCH = 4


class Rows(NamedTuple):
    """One stream of the batch's images, image after image. Rows past the counts are padding."""

    values: Tensor  # (R, slots) indices of labels, or (R, width) features for regions
    counts: Tensor  # (I,)
    objects: Tensor | None  # (R, k) the objects a row speaks of; only where the recipe has boxes
    boxes: Tensor | None  # (R, 4k) their corners in [0, 1]
    capacity: int  # the size of every question's rows once packed, as R is of every image's


class Batch(NamedTuple):
    words: Tensor  # (B, S) word ids
    lengths: Tensor  # (B,)
    image: Tensor | None  # (B,) each question's image; None when question b is about image b
    answers: Tensor | None  # (B,) only in training
    label_words: Tensor  # (L, W) word ids of every label
    streams: dict[str, Rows]
    extras: dict[str, Any]  # from the reasoner's `collate`; its tensors go to the device

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """The same batch with every tensor changed, always in the same order."""

        def maybe(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else change(tensor)

        streams = {
            name: Rows(change(values), change(counts), maybe(objects), maybe(boxes), capacity)
            for name, (values, counts, objects, boxes, capacity) in self.streams.items()
        }
        asked = change(self.words), change(self.lengths), maybe(self.image), maybe(self.answers)
        extras = {k: change(v) if isinstance(v, Tensor) else v for k, v in self.extras.items()}
        return Batch(*asked, change(self.label_words), streams, extras)

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        self.map(lambda tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
        return found


class PaddedSizes(NamedTuple):
    images: int
    words: int
    rows: dict[str, int]  # by stream, for every image's rows
    question_rows: dict[str, int]  # by stream, for every question's rows


def round_up(size: float, step: int) -> int:
    return int(-(-size // step)) * step


def round_sizes(need: PaddedSizes) -> PaddedSizes:
    """Kernels are built for each shape, so each size takes one of sixteen values an octave."""

    def up(sizes: dict[str, int]) -> dict[str, int]:
        return {n: round_up(k, max(64, 2 ** k.bit_length() // 32)) for n, k in sizes.items()}

    return need._replace(rows=up(need.rows), question_rows=up(need.question_rows))


@dataclass(frozen=True)
class Loader:
    """In training each question brings its own rows, and its answer. Otherwise questions about
    one image share their rows, and the batch holds no answer."""

    data: Dataset
    hardware: Hardware
    training: bool
    boxes: bool
    collate: Callable[[Batch], dict[str, Any]] | None = None
    pad: Callable[[PaddedSizes], PaddedSizes] = round_sizes
    resident: Tensor | None = None  # every region's features, already on the device

    def __call__(self, plan: Iterable[Indices]) -> Iterator[Batch]:
        """One batch on the device for each array of question indices."""
        cuda = self.hardware.is_cuda
        # A new thread would pin its memory through the first GPU, whichever this process uses.
        start = partial(torch.cuda.set_device, self.hardware.device) if cuda else None
        with ThreadPoolExecutor(2 if cuda else 1, initializer=start) as workers:
            ready: deque[Future[Batch]] = deque()
            for questions in plan:
                ready.append(workers.submit(self._gather, questions))
                if len(ready) > _PREFETCH:
                    yield self._to_device(ready.popleft().result())
            for batch in ready:
                yield self._to_device(batch.result())

    def _gather(self, questions: Indices) -> Batch:
        data, table = self.data, self.data.questions
        images, image, answers = table.image[questions], None, None
        if self.training:
            answers = torch.from_numpy(data.answer_ids[table.answer[questions]])
        else:
            images, image = np.unique(images, return_inverse=True)
        starts = table.offsets[questions]
        lengths = table.offsets[questions + 1] - starts
        counts = {name: each[images] for name, each in data.counts.items()}
        rows = {name: packed_size(each) for name, each in counts.items()}
        asked = rows if image is None else {n: packed_size(c[image]) for n, c in counts.items()}
        sizes = self.pad(PaddedSizes(len(images), max(int(lengths.max()), 1), rows, asked))

        words = np.zeros((len(questions), sizes.words), np.int64)
        mask = np.arange(sizes.words) < lengths[:, None]
        words[mask] = data.word_ids[table.tokens[_ranges(starts, lengths)]]
        streams = {}
        for name, each in counts.items():
            values, objects, boxes = self._rows(name, images, each, sizes.rows[name])
            padded = _pad(each, sizes.images)
            streams[name] = Rows(values, padded, objects, boxes, sizes.question_rows[name])
        batch = Batch(
            torch.from_numpy(words),
            torch.from_numpy(lengths),
            None if image is None else torch.from_numpy(image),
            answers,
            torch.from_numpy(data.label_words),
            streams,
            {},
        )
        extras = self.collate(batch._replace(answers=None)) if self.collate else {}
        return batch._replace(extras=extras)

    def _rows(
        self, name: str, images: NDArray[np.int32], counts: Indices, size: int
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        data = self.data
        if name == REGIONS and self.resident is None:
            assert data.regions is not None
            pin = self.hardware.is_cuda
            features = torch.empty(size, data.regions.dim, dtype=torch.half, pin_memory=pin)
            data.regions.gather(data.stored[images], features.numpy())
            features.numpy()[counts.sum() :] = 0
            return features, None, None
        index = _ranges(data.starts[name][images], counts)
        if name == REGIONS or data.knowledge is None:
            return _pad(index[:, None], size), None, None
        stream = data.knowledge.streams[name]
        labels = _pad(stream.labels.take(index, 0), size)
        if not self.boxes:
            return labels, None, None
        boxes = _pad(stream.boxes.take(index, 0), size, np.float32).flatten(1)
        return labels, _pad(stream.objects.take(index, 0), size), boxes

    def _to_device(self, batch: Batch) -> Batch:
        if self.hardware.is_cuda:
            batch = _send(batch, self.hardware.device)
        if regions := batch.streams.get(REGIONS):
            features = regions.values
            if self.resident is not None:
                features = self.resident.index_select(0, features[:, 0])
            batch.streams[REGIONS] = regions._replace(values=features.to(self.hardware.dtype))
        return batch


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """start, start + 1, … for each range in turn."""
    shifts: Indices = (starts - counts.cumsum() + counts).repeat(counts)
    return shifts + np.arange(len(shifts))


def _pad(values: NDArray[Any], size: int, dtype: type[np.generic] = np.int64) -> Tensor:
    padded = np.zeros((size, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    return torch.from_numpy(padded)


def _send(batch: Batch, device: torch.device) -> Batch:
    """The many small index tensors travel as one."""
    parts = [t.numpy().ravel() for t in batch.tensors() if t.dtype == torch.int64]
    sizes = [len(part) for part in parts]
    joined = torch.empty(sum(sizes), dtype=torch.int64, pin_memory=True)
    np.concatenate(parts, out=joined.numpy())
    sent = iter(joined.to(device, non_blocking=True).split_with_sizes(sizes))
    return batch.map(
        lambda t: (
            next(sent).view(t.shape) if t.dtype == torch.int64 else t.to(device, non_blocking=True)
        )
    )
