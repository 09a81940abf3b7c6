"""The processes of one `torchrun` job; usually there is just one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import torch
from torch import Tensor, distributed

# The leader may prepare data, or train a detector, for days while the others wait.
_PATIENCE = timedelta(days=20)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> Self:
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def leads(self) -> bool:
        """The leader alone prints and writes the run's files."""
        return self.rank == 0

    @contextmanager
    def leader_first(self, device: torch.device) -> Iterator[None]:
        """The others enter once the leader has left, and find its work in the cache."""
        if not self.leads:
            self._meet(device)
        yield
        if self.leads and self.size > 1:
            self._meet(device)

    def total(self, values: Tensor) -> Tensor:
        """The sum over all processes, on the CPU."""
        values = values.to("cpu", copy=True)
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def wait(self) -> None:
        """Returns once every process has come this far."""
        self.total(torch.zeros(1))

    def disband(self) -> None:
        if distributed.is_initialized():
            distributed.destroy_process_group()

    def _meet(self, device: torch.device) -> None:
        if not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)
        self.wait()
