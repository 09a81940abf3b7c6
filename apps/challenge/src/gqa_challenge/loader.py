"""Gathers batches from a data set's arrays, ahead of their use."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from gqa_knowledge import RegionStore
from numpy.typing import NDArray
from torch import Tensor

from gqa_challenge.batch import REGIONS, Batch, Rows
from gqa_challenge.dataset import Dataset, Indices
from gqa_challenge.hardware import Hardware, keep_between_steps
from gqa_challenge.shapes import Ladder, exact_room, rounded

_AHEAD = 4


class Loader:
    """In training each question brings its own rows, and its answer. Otherwise questions about
    one image share them, and no answer is ever put in a batch."""

    def __init__(
        self, data: Dataset, hardware: Hardware, batch_size: int, *, training: bool, boxes: bool
    ) -> None:
        self.data, self.device, self.training, self.boxes = data, hardware.device, training, boxes
        self.fit = Ladder(data, batch_size, shared=not training) if hardware.replay else rounded
        self.feature_type = torch.bfloat16 if hardware.bfloat16 else torch.float32
        self.cuda = self.device.type == "cuda"
        self.resident = None
        keep_between_steps()
        if training and self.cuda and hardware.replay and data.regions is not None:
            self.resident = _upload(data.regions, self.device)

    def __call__(self, plan: Iterable[Indices]) -> Iterator[Batch]:
        """One batch on the device for each array of question indices."""
        # A new thread would pin its memory through the first GPU, whichever this process uses.
        start = partial(torch.cuda.set_device, self.device) if self.cuda else None
        with ThreadPoolExecutor(2 if self.cuda else 1, initializer=start) as workers:
            ready: deque[Future[Batch]] = deque()
            for questions in plan:
                ready.append(workers.submit(self._gather, questions))
                if len(ready) > _AHEAD:
                    yield self._place(ready.popleft().result())
            for batch in ready:
                yield self._place(batch.result())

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
        room = self.fit(exact_room(counts, image, int(lengths.max())))

        words = np.zeros((len(questions), room.words), np.int64)
        spoken = np.arange(room.words) < lengths[:, None]
        words[spoken] = data.word_ids[table.tokens[_runs(starts, lengths)]]
        streams = {}
        for name, each in counts.items():
            values, objects, boxes = self._rows(name, images, each, room.rows[name])
            streams[name] = Rows(values, _fill(each, room.images), objects, boxes, room.asked[name])
        return Batch(
            torch.from_numpy(words),
            torch.from_numpy(lengths),
            None if image is None else torch.from_numpy(image),
            answers,
            torch.from_numpy(data.label_words),
            streams,
        )

    def _rows(
        self, name: str, images: NDArray[np.int32], counts: Indices, room: int
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        data = self.data
        if name == REGIONS and self.resident is None:
            assert data.regions is not None
            features = torch.empty(room, data.regions.dim, dtype=torch.half, pin_memory=self.cuda)
            data.regions.gather(data.stored[images], features.numpy())
            features.numpy()[counts.sum() :] = 0
            return features, None, None
        index = _runs(data.starts[name][images], counts)
        if name == REGIONS or data.knowledge is None:
            return _fill(index[:, None], room), None, None
        stream = data.knowledge.streams[name]
        labels = _fill(stream.labels.take(index, 0), room)
        if not self.boxes:
            return labels, None, None
        boxes = _fill(stream.boxes.take(index, 0), room, np.float32).flatten(1)
        return labels, _fill(stream.objects.take(index, 0), room), boxes

    def _place(self, batch: Batch) -> Batch:
        if self.cuda:
            batch = _send(batch, self.device)
        if regions := batch.streams.get(REGIONS):
            features = regions.values
            if self.resident is not None:
                features = self.resident.index_select(0, features[:, 0])
            batch.streams[REGIONS] = regions._replace(values=features.to(self.feature_type))
        return batch


def _runs(starts: Indices, counts: Indices) -> Indices:
    """start, start + 1, … for each run in turn."""
    shifts: Indices = (starts - counts.cumsum() + counts).repeat(counts)
    return shifts + np.arange(len(shifts))


def _fill(values: NDArray[Any], size: int, dtype: type[np.generic] = np.int64) -> Tensor:
    filled = np.zeros((size, *values.shape[1:]), dtype)
    filled[: len(values)] = values
    return torch.from_numpy(filled)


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


def _upload(regions: RegionStore, device: torch.device) -> Tensor | None:
    """Every region on the GPU, if that takes under half of its free memory."""
    rows = int(regions.counts.sum())
    if rows * regions.dim * 2 > torch.cuda.mem_get_info(device)[0] / 2:
        return None
    resident = torch.zeros(max(rows, 1), regions.dim, dtype=torch.half, device=device)
    done, images = 0, np.arange(len(regions.counts))
    for start in range(0, len(images), 512):
        part = torch.from_numpy(regions.gather(images[start : start + 512]))
        resident[done : done + len(part)] = part
        done += len(part)
    return resident
