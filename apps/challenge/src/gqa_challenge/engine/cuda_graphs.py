"""CUDA graphs, which launch the thousands of small kernels of a training step as one."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from gqa_knowledge import RegionStore
from gqa_mac import packed_size
from torch import Tensor

from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.loader import Batch, Loader, PaddedSizes, next_power_of_two, round_up
from gqa_challenge.models.model import Model

_EAGER_RUNS = 2  # the optimizer's state and the libraries' handles must exist before a capture
_BRANCHES = 4
_SAMPLE = 100_000  # questions that give the size of a typical batch
_branch_streams: ContextVar[Sequence[torch.cuda.Stream]] = ContextVar("streams", default=())

Step = Callable[[Batch], Tensor]


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Tensor


def can_record(model: Model) -> bool:
    """A reasoner with `run_branches` promises that a batch's shapes fix all of its own."""
    return hasattr(model.reasoner, "run_branches")


class CudaGraphRunner:
    """Runs a step, and records it once a shape recurs. A result is valid until the next call.

    It keeps no reference to the step's owner. In a cycle, a dead owner's graphs would wait for the
    garbage collector, and freeing a graph during another's capture fails.
    """

    def __init__(self, model: Model) -> None:
        model.reasoner.run_branches = _run_on_streams  # type: ignore[attr-defined]
        # Branches on different streams share parameters, whose gradients then wait for each other.
        torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
        self.recordings: dict[Hashable, Recording] = {}
        self._seen: Counter[Hashable] = Counter()
        self._pool = torch.cuda.graph_pool_handle()
        self._stream, *self._streams = (torch.cuda.Stream() for _ in range(1 + _BRANCHES))  # type: ignore[no-untyped-call]
        self._buckets: ShapeBuckets | None = None  # of the first epoch, so that shapes recur
        self._regions: RegionStore | None = None
        self._resident: Tensor | None = None

    def loader(self, loader: Loader, batch_size: int) -> Loader:
        """Returns the training loader with few shapes, and with the regions kept on the GPU."""
        regions = loader.data.regions
        if regions is not self._regions:
            self._regions = regions
            self._resident = _upload(regions, loader.hardware.device) if regions else None
        self._buckets = self._buckets or ShapeBuckets(loader.data, batch_size)
        return replace(loader, pad=self._buckets, resident=self._resident)

    def __call__(self, step: Step, batch: Batch) -> Tensor:
        shape = _shape_of(batch)
        if shape not in self.recordings:
            self._seen[shape] += 1
            if self._seen[shape] <= _EAGER_RUNS:
                return step(batch)
            self.recordings[shape] = self._record(step, batch.map(torch.clone))
        graph, inputs, result = self.recordings[shape]
        torch._foreach_copy_(inputs, batch.tensors())
        graph.replay()
        return result

    def _record(self, step: Step, batch: Batch) -> Recording:
        graph = torch.cuda.CUDAGraph()
        token = _branch_streams.set(self._streams)
        try:
            # The loader's threads go on pinning memory meanwhile.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"), _keep_saved():
                result = step(batch)
        finally:
            _branch_streams.reset(token)
        return Recording(graph, batch.tensors(), result)


class ShapeBuckets:
    """All sizes grow together from a typical batch's, so that a few graphs cover an epoch."""

    def __init__(self, data: Dataset, batch_size: int) -> None:
        sample = data.questions.image[:: max(1, len(data) // _SAMPLE)]
        self._rows = {}
        self._longest = {}
        for name, counts in data.counts.items():
            self._rows[name] = packed_size(counts[sample]) / len(sample) * batch_size
            self._longest[name] = next_power_of_two(int(counts.max()))

    def __call__(self, need: PaddedSizes) -> PaddedSizes:
        for bucket in count():
            growth = 1.1 * 1.2**bucket
            rows = {name: round_up(size * growth + 32, 32) for name, size in self._rows.items()}
            if all(rows[name] >= need.rows[name] for name in rows):
                break
        return PaddedSizes(
            words=round_up(need.words, 8),
            labels=next_power_of_two(need.labels),
            rows=rows,
            question_rows=rows,
            longest={name: max(size, need.longest[name]) for name, size in self._longest.items()},
        )


def _shape_of(batch: Batch) -> Hashable:
    """Returns all that a recording fixes: the tensors' shapes, and the numbers beside them."""
    shapes = [tensor.shape for tensor in batch.tensors()]
    sizes = [(rows.capacity, rows.longest) for rows in batch.streams.values()]
    numbers = [value for value in batch.extras.values() if isinstance(value, int)]
    return *shapes, *sizes, *numbers


@contextmanager
def _keep_saved() -> Iterator[None]:
    """Keeps the tensors that are saved for the backward pass, until the block ends.

    Autograd frees one as soon as its last kernel is queued. If that kernel is on another stream
    than the one that allocated the tensor, its memory may be used again before the kernel has run.
    """
    kept = []

    def keep(tensor: Tensor) -> Tensor:
        kept.append(tensor.detach())
        return kept[-1]

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        yield


def _run_on_streams(branches: Sequence[Callable[[], Any]]) -> list[Any]:
    """While a graph is recorded, each branch gets a CUDA stream of its own."""
    streams = _branch_streams.get()[: len(branches)]
    if len(streams) < max(len(branches), 2):
        return [branch() for branch in branches]
    main = torch.cuda.current_stream()
    results = []
    for stream, branch in zip(streams, branches, strict=True):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            results.append(branch())
    for stream in streams:
        main.wait_stream(stream)
    return results


def _upload(regions: RegionStore, device: torch.device) -> Tensor | None:
    """Returns every region on the GPU, if that takes under half of its free memory."""
    rows = int(regions.counts.sum())
    if rows * regions.dim * 2 > torch.cuda.mem_get_info(device)[0] / 2:
        return None
    resident = torch.zeros(max(rows, 1), regions.dim, dtype=torch.half, device=device)
    images = np.arange(len(regions.counts))
    done = 0
    for start in range(0, len(images), 512):
        part = torch.from_numpy(regions.gather(images[start : start + 512]))
        resident[done : done + len(part)] = part
        done += len(part)
    return resident
