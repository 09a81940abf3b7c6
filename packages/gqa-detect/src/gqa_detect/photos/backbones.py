"""The backbones on offer, and their ImageNet weights under Detectron2's names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from gqa_detect.errors import DetectError
from gqa_detect.photos.settings import BackboneName, PhotoSettings

# What all of these weights were trained with, on RGB from 0 to 255.
PIXEL_MEAN = [255 * value for value in (0.485, 0.456, 0.406)]
PIXEL_STD = [255 * value for value in (0.229, 0.224, 0.225)]


class Backbone(NamedTuple):
    repository: str
    depth: int
    first_stage_width: int
    groups: int = 1
    group_width: int = 64


BACKBONES: dict[BackboneName, Backbone] = {
    "resnet18": Backbone("timm/resnet18.a1_in1k", 18, 64),
    "resnet50": Backbone("timm/resnet50.a1_in1k", 50, 256),
    "resnext101_64x4d": Backbone("timm/resnext101_64x4d.tv_in1k", 101, 256, 64, 4),
}


def weights_file(settings: PhotoSettings) -> Path | None:
    """The file that the backbone starts from, fetched if need be; None for random weights."""
    if not settings.pretrained:
        return None
    if settings.weights != "imagenet":
        if not Path(settings.weights).is_file():
            raise DetectError(
                f"backbone weights {settings.weights!r} are not 'imagenet', 'random' or a file"
            )
        return Path(settings.weights)

    from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]

    repository = BACKBONES[settings.backbone].repository
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise DetectError(
            f"cannot fetch {repository} from Hugging Face ({type(error).__name__}); without a "
            "network, set the photo setting weights to a copy of its model.safetensors, or 'random'"
        ) from error


def load_backbone(resnet: nn.Module, path: Path) -> None:
    """Fill a Detectron2 ResNet from a file in torchvision's and timm's naming."""
    try:
        weights = _rename(load_file(path))
    except SafetensorError as error:
        raise DetectError(f"{path} is not a safetensors file: {error}") from error
    wanted = {name: tensor.shape for name, tensor in resnet.state_dict().items()}
    found = {name: tensor.shape for name, tensor in weights.items()}
    if found != wanted:
        name = min(name for name, _ in wanted.items() ^ found.items())
        raise DetectError(f"{path} holds the weights of another backbone: {name} does not match")
    resnet.load_state_dict(weights)


def _rename(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        if name.startswith("fc.") or name.endswith("num_batches_tracked"):
            continue
        if not name.startswith("layer"):
            name = f"stem.{name}"
        name = re.sub(r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}", name)
        name = re.sub(r"bn(\d)", r"conv\1.norm", name)
        name = name.replace("downsample.0", "shortcut").replace("downsample.1", "shortcut.norm")
        renamed[name] = tensor
    return renamed
