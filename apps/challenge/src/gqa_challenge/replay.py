"""CUDA graphs: a step's thousands of small kernels are launched as one."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor

from gqa_challenge.batch import Batch

T = TypeVar("T")
_EAGER_RUNS = 2  # kernels are compiled and optimizer state is made before a capture
_lanes: ContextVar[Sequence[torch.cuda.Stream]] = ContextVar("lanes", default=())


class Replay:
    """Runs `step`, and records it once a shape recurs. A result is valid until the next call."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step = step
        self.seen: Counter[Hashable] = Counter()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self.pool = torch.cuda.graph_pool_handle()
        self.stream, *self.lanes = (torch.cuda.Stream() for _ in range(5))  # type: ignore[no-untyped-call]

    def __call__(self, batch: Batch) -> Tensor:
        tensors = batch.tensors()
        shape = (*(t.shape for t in tensors), *(r.asked_room for r in batch.streams.values()))
        if shape not in self.graphs:
            self.seen[shape] += 1
            if self.seen[shape] <= _EAGER_RUNS:
                return self.step(batch)
            self.graphs[shape] = self._record(batch.map(torch.clone))
        graph, inputs, result = self.graphs[shape]
        for place, tensor in zip(inputs, tensors, strict=True):
            place.copy_(tensor)
        graph.replay()
        return result

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph, token = torch.cuda.CUDAGraph(), _lanes.set(self.lanes)
        try:
            # The loader's threads go on pinning memory meanwhile.
            with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                result = self.step(batch)
        finally:
            _lanes.reset(token)
        return graph, batch.tensors(), result


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Runs independent jobs; in a recorded graph each gets a stream of its own."""
    lanes = _lanes.get()[: len(jobs)]
    if len(lanes) < max(len(jobs), 2):
        return [job() for job in jobs]
    main, results = torch.cuda.current_stream(), []
    for lane, job in zip(lanes, jobs, strict=True):
        lane.wait_stream(main)
        with torch.cuda.stream(lane):
            results.append(job())
    for lane in lanes:
        main.wait_stream(lane)
    return results
