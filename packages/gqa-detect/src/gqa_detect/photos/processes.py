"""Running one function in every training process."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import ProcessException, start_processes

from gqa_detect.errors import DetectError
from gqa_detect.photos.settings import PhotoSettings

Work = Callable[[torch.device, int], None]


def run_everywhere(work: Work, settings: PhotoSettings, device: torch.device) -> None:
    """Call `work(device, rank)` in each process that the settings ask for on this machine.

    Only the settings count. A process group that the caller belongs to is never touched.
    """
    from gqa_detect.photos.rcnn import launch

    if device.type == "cuda" and torch.cuda.device_count() < settings.processes:
        raise DetectError(
            f"training needs {settings.processes} GPUs here, and {torch.cuda.device_count()} "
            "are visible"
        )
    if settings.world_size == 1:
        work(device, 0)
        return
    try:
        with _outside_torchrun():
            if device.type == "cuda":
                place = settings.machines, settings.machine_rank, settings.dist_url
                launch(_on_gpu, settings.processes, *place, args=(work,))
            else:
                _launch_on_cpu(work, settings)
    except ProcessException as error:
        cause = str(error).strip().splitlines()[-1]
        raise DetectError(f"a training process failed: {cause}") from error


@contextmanager
def _outside_torchrun() -> Iterator[None]:
    # With this set, new processes all wait for torchrun's agent to host their meeting point.
    name = "TORCHELASTIC_USE_AGENT_STORE"
    value = os.environ.pop(name, None)
    try:
        yield
    finally:
        if value is not None:
            os.environ[name] = value


def _on_gpu(work: Work) -> None:
    work(torch.device("cuda", torch.cuda.current_device()), dist.get_rank())
    dist.destroy_process_group()


def _launch_on_cpu(work: Work, settings: PhotoSettings) -> None:
    # Detectron2's launcher insists on CUDA in release 0.6, and later picks it wherever it exists.
    threads = max(1, torch.get_num_threads() // settings.processes)
    with tempfile.TemporaryDirectory() as folder:
        url = Path(folder, "meeting").as_uri() if settings.dist_url == "auto" else settings.dist_url
        start_processes(_on_cpu, (work, settings, url, threads), settings.processes)  # type: ignore[no-untyped-call]


def _on_cpu(local_rank: int, work: Work, settings: PhotoSettings, url: str, threads: int) -> None:
    torch.set_num_threads(threads)
    rank = settings.machine_rank * settings.processes + local_rank
    dist.init_process_group("gloo", init_method=url, world_size=settings.world_size, rank=rank)
    work(torch.device("cpu"), rank)
    dist.destroy_process_group()
