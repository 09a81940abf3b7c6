"""The Faster R-CNN. This is the only module that imports detectron2, and is imported on use.

B images, each 3 x h x w after resizing; n boxes as x1 y1 x2 y2 in resized pixels;
D is the width of region features; K names, with the background as class K.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gqa_detect.errors import DetectError
from gqa_detect.photos.backbones import BACKBONES, PIXEL_MEAN, PIXEL_STD
from gqa_detect.photos.examples import Sample
from gqa_detect.photos.settings import PhotoSettings

try:
    from detectron2.config import get_cfg
    from detectron2.engine import launch
    from detectron2.modeling import build_model
    from detectron2.structures import Boxes, Instances
    from detectron2.utils.events import EventStorage
except ImportError as error:
    raise DetectError(
        f"detecting objects in photos needs detectron2 ({error}); install it with "
        "`uv sync --extra detectron2`, or from conda-forge as docs/detectron2.md shows"
    ) from error

__all__ = ["Network", "launch"]

_LEVELS = ["p2", "p3", "p4", "p5"]
_BOXES_AT_ONCE = 1024

# Detectron2 0.6 calls meshgrid in an old way that still gives the right anchors.
warnings.filterwarnings("ignore", message="torch.meshgrid: in an upcoming release")


class Network(nn.Module):
    """Detectron2's GeneralizedRCNN, run in steps so that one backbone pass serves any boxes."""

    def __init__(self, settings: PhotoSettings, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.rcnn = build_model(_config(settings, classes)).to(memory_format=torch.channels_last)

    @property
    def resnet(self) -> nn.Module:
        resnet: nn.Module = self.rcnn.backbone.bottom_up
        return resnet

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        """The training loss: the proposals' and the box head's, for class and for box."""
        truth = [
            Instances(pixels.shape[1:], gt_boxes=Boxes(boxes), gt_classes=labels).to(self._device)
            for pixels, boxes, labels in samples
        ]
        with EventStorage(), self._autocast():
            images, pyramid = self._backbone([sample.pixels for sample in samples])
            proposals, losses = self.rcnn.proposal_generator(images, pyramid, truth)
            losses |= self.rcnn.roi_heads(images, _for_pooling(pyramid), proposals, truth)[1]
        return torch.stack([loss.float() for loss in losses.values()]).sum()

    def detect(self, pixels: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor, Tensor]:
        """One image's feature pyramid, boxes (n, 4), labels (n,) and scores (n,), best first."""
        with self._autocast():
            images, pyramid = self._backbone([pixels])
            proposals, _ = self.rcnn.proposal_generator(images, pyramid)
        pyramid = _for_pooling(pyramid)
        (found,), _ = self.rcnn.roi_heads(images, pyramid, proposals)
        found = found[found.pred_boxes.nonempty()]
        return pyramid, found.pred_boxes.tensor, found.pred_classes, found.scores

    def pool(self, pyramid: dict[str, Tensor], boxes: Tensor) -> Tensor:
        """The box head's features (n, D) of boxes (n, 4)."""
        heads, levels = self.rcnn.roi_heads, [pyramid[level] for level in _LEVELS]
        parts = torch.split(boxes.to(self._device), _BOXES_AT_ONCE)
        return torch.cat([heads.box_head(heads.box_pooler(levels, [Boxes(p)])) for p in parts])

    def classify(self, features: Tensor) -> Tensor:
        """Probabilities (n, K) of each name, given that the box holds an object."""
        logits: Tensor = self.rcnn.roi_heads.box_predictor(features)[0]
        return logits[:, :-1].softmax(dim=1)

    @property
    def _device(self) -> torch.device:
        return torch.device(self.rcnn.device)

    def _backbone(self, pixels: Sequence[Tensor]) -> tuple[Any, dict[str, Tensor]]:
        images = self.rcnn.preprocess_image([{"image": image} for image in pixels])
        batch = images.tensor.contiguous(memory_format=torch.channels_last)
        return images, self.rcnn.backbone(batch)

    def _autocast(self) -> torch.autocast:
        lowered = self.settings.precision == "auto" and _has_bfloat16(self._device)
        return torch.autocast(self._device.type, torch.bfloat16, enabled=lowered)


def _for_pooling(pyramid: dict[str, Tensor]) -> dict[str, Tensor]:
    # Detectron2 casts boxes to the features' type, and bfloat16 would move them by whole pixels.
    return {
        level: pyramid[level].to(torch.float32, memory_format=torch.contiguous_format)
        for level in _LEVELS
    }


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _config(settings: PhotoSettings, classes: int) -> Any:
    config = get_cfg()
    config.INPUT.FORMAT = "RGB"
    config.TEST.DETECTIONS_PER_IMAGE = settings.max_detections
    model = config.MODEL
    model.DEVICE = "cpu"
    model.PIXEL_MEAN, model.PIXEL_STD = PIXEL_MEAN, PIXEL_STD

    backbone = BACKBONES[settings.backbone]
    model.BACKBONE.NAME = "build_resnet_fpn_backbone"
    model.BACKBONE.FREEZE_AT = settings.frozen_stages if settings.pretrained else 0
    # Random weights have no statistics to freeze, and batches are too small to gather any.
    model.RESNETS.NORM = "FrozenBN" if settings.pretrained else "GN"
    model.RESNETS.DEPTH = backbone.depth
    model.RESNETS.RES2_OUT_CHANNELS = backbone.first_stage_width
    model.RESNETS.NUM_GROUPS = backbone.groups
    model.RESNETS.WIDTH_PER_GROUP = backbone.group_width
    model.RESNETS.STRIDE_IN_1X1 = False  # torchvision and timm stride in the 3x3 convolution
    model.RESNETS.OUT_FEATURES = model.FPN.IN_FEATURES = ["res2", "res3", "res4", "res5"]
    model.FPN.OUT_CHANNELS = settings.channels

    model.ANCHOR_GENERATOR.SIZES = [[settings.smallest_anchor << level] for level in range(5)]
    model.RPN.IN_FEATURES = [*_LEVELS, "p6"]
    model.RPN.PRE_NMS_TOPK_TRAIN = model.RPN.POST_NMS_TOPK_TRAIN = 2 * settings.proposals
    model.RPN.PRE_NMS_TOPK_TEST = model.RPN.POST_NMS_TOPK_TEST = settings.proposals

    model.ROI_HEADS.NAME = "StandardROIHeads"
    model.ROI_HEADS.IN_FEATURES = _LEVELS
    model.ROI_HEADS.NUM_CLASSES = classes
    model.ROI_HEADS.BATCH_SIZE_PER_IMAGE = settings.sampled_regions
    model.ROI_HEADS.SCORE_THRESH_TEST = settings.min_score
    model.ROI_BOX_HEAD.NAME = "FastRCNNConvFCHead"
    model.ROI_BOX_HEAD.NUM_FC = 2
    model.ROI_BOX_HEAD.FC_DIM = settings.dim
    model.ROI_BOX_HEAD.POOLER_RESOLUTION = settings.pool_size
    model.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO = 2
    # Most of GQA's names have too few boxes to learn a box regression of their own.
    model.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG = True
    return config
