"""Choosing where the detectors run."""

import torch

from gqa_detect.errors import DetectError


def find_device(name: str | torch.device) -> torch.device:
    """The device called `name`; "auto" is a CUDA GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise DetectError(f"{name!r} is not a device: choose cpu, cuda or cuda:N") from error
    if device.type not in ("cpu", "cuda"):
        raise DetectError(f"the detectors do not run on {name}: choose cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DetectError(f"there is no {name}: PyTorch sees {torch.cuda.device_count()} GPUs")
    return device
