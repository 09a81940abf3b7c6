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

from gqa_challenge.data.questions import Indices
from gqa_challenge.models.dataset import REGIONS, Dataset

_PREFETCH = 4


class Rows(NamedTuple):
    """One stream of the batch's images, image after image. Rows past the counts are padding."""

    values: Tensor  # (R, slots) indices of labels, or (R, width) features for regions
    counts: Tensor  # (I,)
    objects: Tensor | None  # (R, k) the objects a row speaks of; only where the recipe has boxes
    boxes: Tensor | None  # (R, 4k) their corners in [0, 1], or a region's own
    capacity: int  # the size of every question's rows once packed, as R is of every image's
    longest: int = 1  # at least the largest count, and one of few values
    scores: Tensor | None = None  # (R,) these four as in `Stream`, where the knowledge has them
    probs: Tensor | None = None
    hypernyms: Tensor | None = None
    frequencies: Tensor | None = None


class Batch(NamedTuple):
    words: Tensor  # (B, S) word ids
    lengths: Tensor  # (B,)
    image: Tensor | None  # (B,) each question's image; None when question b is about image b
    answers: Tensor | None  # (B,) only in training
    label_words: Tensor  # (L, W) word ids of every label
    streams: dict[str, Rows]
    extras: dict[str, Any]  # from the reasoner's `collate`; tensors in named tuples travel too

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """The same batch with every tensor changed, always in the same order."""

        def visit(value: Any) -> Any:
            if isinstance(value, Tensor):
                return change(value)
            if isinstance(value, dict):
                return {key: visit(part) for key, part in value.items()}
            return value._make(map(visit, value)) if hasattr(value, "_make") else value

        return Batch._make(map(visit, self))

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        self.map(lambda tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
        return found


class PaddedSizes(NamedTuple):
    words: int
    labels: int
    rows: dict[str, int]  # by stream, for every image's rows
    question_rows: dict[str, int]  # by stream, for every question's rows
    longest: dict[str, int]  # by stream, for one image's rows


def next_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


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
        longest = {name: next_power_of_two(int(each.max())) for name, each in counts.items()}
        most_words = max(int(lengths.max()), 1)
        sizes = self.pad(PaddedSizes(most_words, len(data.label_words), rows, asked, longest))

        words = np.zeros((len(questions), sizes.words), np.int64)
        mask = np.arange(sizes.words) < lengths[:, None]
        words[mask] = data.word_ids[table.tokens[_ranges(starts, lengths)]]
        streams = {}
        for name, each in counts.items():
            columns = self._columns(name, images, each, sizes.rows[name])
            streams[name] = Rows(
                columns.pop("labels"),
                torch.from_numpy(each.astype(np.int64)),
                columns.pop("objects", None),
                columns.pop("boxes").flatten(1) if "boxes" in columns else None,
                sizes.question_rows[name],
                longest=sizes.longest[name],
                **columns,
            )
        batch = Batch(
            torch.from_numpy(words),
            torch.from_numpy(lengths),
            None if image is None else torch.from_numpy(image),
            answers,
            pad_to(data.label_words, sizes.labels),
            streams,
            {},
        )
        return self._collate(batch) if self.hardware.is_cuda else batch

    def _collate(self, batch: Batch) -> Batch:
        extras = self.collate(batch._replace(answers=None)) if self.collate else {}
        return batch._replace(extras=extras)

    def _columns(
        self, name: str, images: NDArray[np.int32], counts: Indices, size: int
    ) -> dict[str, Tensor]:
        """The images' rows, by the names of `Stream.columns`. "labels" are `Rows.values`."""
        data = self.data
        index = _ranges(data.starts[name][images], counts)
        if name != REGIONS and data.knowledge is not None:
            columns = data.knowledge.streams[name].columns
            wanted = [key for key in columns if self.boxes or key not in ("objects", "boxes")]
            return {key: pad_to(columns[key].take(index, 0), size) for key in wanted}
        found = {"labels": pad_to(index[:, None], size)}
        if name == REGIONS:
            assert data.regions is not None
            stored = data.stored[images][counts > 0]
            if self.boxes:
                found["boxes"] = pad_to(data.regions.gather_boxes(stored), size)
            if self.resident is None:
                pin = self.hardware.is_cuda
                features = torch.empty(size, data.regions.dim, dtype=torch.half, pin_memory=pin)
                data.regions.gather(stored, features.numpy())
                features.numpy()[len(index) :] = 0
                found["labels"] = features
        return found

    def _to_device(self, batch: Batch) -> Batch:
        # On a CPU, PyTorch's operations stay in this thread. In a worker they would start a second
        # team of OpenMP threads, and then the model's threads sleep between their operations.
        batch = (
            _send(batch, self.hardware.device) if self.hardware.is_cuda else self._collate(batch)
        )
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


def pad_to(values: NDArray[Any], size: int) -> Tensor:
    dtype = np.int64 if values.dtype.kind in "iu" else values.dtype
    padded = np.zeros((size, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    return torch.from_numpy(padded)


def _send(batch: Batch, device: torch.device) -> Batch:
    """The many small tensors of each type travel as one. Region features are pinned already."""
    sent: dict[torch.dtype, Iterator[Tensor]] = {}
    tensors = batch.tensors()
    for dtype in {tensor.dtype for tensor in tensors} - {torch.half}:
        parts = [tensor.numpy().ravel() for tensor in tensors if tensor.dtype == dtype]
        sizes = [len(part) for part in parts]
        joined = torch.empty(sum(sizes), dtype=dtype, pin_memory=True)
        np.concatenate(parts, out=joined.numpy())
        sent[dtype] = iter(joined.to(device, non_blocking=True).split_with_sizes(sizes))
    return batch.map(
        lambda t: (
            next(sent[t.dtype]).view(t.shape)
            if t.dtype in sent
            else t.to(device, non_blocking=True)
        )
    )
