"""What the toolkit's training loops share: devices, processes, schedules and checkpoints."""

from gqa_engine.checkpoint import load_checkpoint, save_checkpoint
from gqa_engine.device import DeviceError, Hardware, Precision, tune_cpu_runtime
from gqa_engine.distributed import (
    all_reduce,
    barrier,
    destroy_process_group,
    get_rank,
    get_world_size,
    init_process_group,
    is_main_process,
    main_process_first,
)
from gqa_engine.optim import parameter_groups, step_seed, warmup_cosine
from gqa_engine.progress import format_size, format_time, progress, require_space

__all__ = [
    "DeviceError",
    "Hardware",
    "Precision",
    "all_reduce",
    "barrier",
    "destroy_process_group",
    "format_size",
    "format_time",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_main_process",
    "load_checkpoint",
    "main_process_first",
    "parameter_groups",
    "progress",
    "require_space",
    "save_checkpoint",
    "step_seed",
    "tune_cpu_runtime",
    "warmup_cosine",
]
