"""The device, and which speed-ups it gets."""

import ctypes
import os
import platform
from dataclasses import dataclass
from typing import Self

import torch

from gqa_challenge.errors import RunError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool = False
    replay: bool = False  # compiled steps, CUDA graphs, and training regions kept on the GPU

    @classmethod
    def choose(cls, name: str | None = None, plain: bool = False, replay: bool = False) -> Self:
        """`plain` is eager float32, the path that the tuned one must agree with."""
        name = name or ("cuda" if torch.cuda.is_available() else "cpu")
        kind, _, number = name.partition(":")
        if replay and (plain or name == "cpu"):
            raise RunError("--cuda-graphs needs a GPU, and does not go with --plain")
        if name == "cpu":
            return cls(torch.device(name), not plain and _cpu_has_bfloat16())
        if kind != "cuda" or not (number or "0").isdecimal():
            raise RunError(f"--device {name} is unknown; use cpu, cuda or cuda:N")
        device = torch.device(kind, int(number or os.environ.get("LOCAL_RANK", "0")))
        if device.index >= torch.cuda.device_count():
            found = torch.cuda.device_count()
            raise RunError(f"there is no {device}: PyTorch finds {found} GPUs; try --device cpu")
        torch.cuda.set_device(device)
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return cls(device, native and not plain, replay)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def __str__(self) -> str:
        cuda = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if cuda else "CPU"
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}"


def keep_between_steps() -> None:
    """Keeps what one step made for the next: oneDNN's compiled kernels, and freed memory, which
    glibc would hand back to the system only to fault it in again."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)


def _cpu_has_bfloat16() -> bool:
    """Emulated bfloat16 is slower than float32. AMX processors have these instructions too."""
    return bool(torch.cpu._is_avx512_bf16_supported())
