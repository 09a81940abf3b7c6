"""The state of an unfinished training: weights, the optimizer's tensors and the step."""

from collections import defaultdict
from pathlib import Path

import torch
from gqa_data import DataError, open_artifact, save_artifact
from torch import Tensor, nn
from torch.optim import Optimizer

from gqa_detect.errors import DetectError

KIND = "photo-detector-checkpoint"
VERSION = 1


def save_checkpoint(path: Path, network: nn.Module, optimizer: Optimizer, step: int) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
    save_artifact(path, KIND, VERSION, arrays, {"step": step})


def restore_checkpoint(path: Path, network: nn.Module, optimizer: Optimizer) -> int:
    """Load the checkpoint if there is one, and return the number of steps already taken."""
    if not path.exists():
        return 0
    try:
        stored = open_artifact(path, KIND, VERSION)
    except DataError as error:
        raise DetectError(f"{error} (delete the checkpoint to train afresh)") from error
    owners: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, array in stored.arrays.items():
        owner, name = key.split("/")
        tensor = torch.tensor(array)
        # Fused optimizers walk a weight and its state in memory order, so layouts must agree.
        owners[owner][name] = (
            tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
        )
    network.load_state_dict(owners.pop("network"))
    state = {int(index): tensors for index, tensors in owners.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(stored.meta["step"])
