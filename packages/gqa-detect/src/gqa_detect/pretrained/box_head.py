"""A dense, class-agnostic box head on the frozen maps, for what DETR never learned to find.

B: photos   A: anchors, three for each cell of the finest map   T: true boxes
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from gqa_engine import Hardware
from torch import Tensor, nn
from torchvision.ops import box_iou, generalized_box_iou_loss, nms

from gqa_detect.pretrained.backbones import PhotoFeatures
from gqa_detect.pretrained.optimize import optimize, shuffled_batches

_WIDTH = 96
_DILATIONS = (1, 2, 4)
_ANCHOR_SIDES = (0.06, 0.18, 0.5)
_INPUT_DROPOUT = 0.2
_POSITIVES = 9  # anchors for each true box
_STATISTICS_PHOTOS = 32


class BoxHead(nn.Module):
    """`channels` are those of `PhotoFeatures.maps`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.channels = list(channels)
        self.register_buffer("mean", torch.zeros(sum(channels)))
        self.register_buffer("deviation", torch.ones(sum(channels)))
        self.inputs = nn.ModuleList(nn.Linear(count, _WIDTH) for count in channels)
        self.position = nn.Linear(4, _WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(_WIDTH) for _ in _DILATIONS)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in _DILATIONS
        )
        self.norm, self.output = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 5 * len(_ANCHOR_SIDES))
        nn.init.normal_(self.output.weight, std=0.01)
        with torch.no_grad():
            self.output.bias.zero_()[::5] = -4

    def embed(self, maps: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        """Maps (B, side, side, channels) of any sides, summed at the side of the first."""
        parts = []
        means, deviations = (torch.split(s, self.channels) for s in (self.mean, self.deviation))
        for layer, grid, mean, deviation in zip(self.inputs, maps, means, deviations, strict=True):
            scale = F.dropout(1 / deviation, _INPUT_DROPOUT, self.training)
            part = layer((grid.to(dtype) - mean.to(dtype)).mul_(scale.to(dtype)))
            parts.append(F.interpolate(part.movedim(3, 1), maps[0].shape[1], mode="bilinear"))
        return torch.stack(parts).sum(0).movedim(1, 3)

    def forward(self, embedded: Tensor, flip: bool) -> tuple[Tensor, Tensor]:
        """Logits (B, A) and boxes (B, A, 4). `flip` mirrors the maps, and the result back."""
        centers = _cell_centers(embedded.shape[1], embedded.device)
        signed = 2 * centers - 1
        hidden = embedded.flip(2) if flip else embedded
        hidden = hidden + self.position(torch.cat([signed, signed.square()], dim=2))
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            hidden = hidden + F.gelu(convolution(norm(hidden).movedim(3, 1))).movedim(1, 3)
        output = self.output(self.norm(hidden)).float().unflatten(3, (-1, 5))
        if flip:
            output = output.flip(2) * output.new_tensor([1, -1, 1, 1, 1])
        sizes = output.new_tensor(_ANCHOR_SIDES)[:, None] * output[..., 3:].clamp(-4, 4).exp()
        middles = centers[:, :, None] + output[..., 1:3] * sizes.detach() / 2
        boxes = torch.cat([middles - sizes / 2, middles + sizes / 2], dim=4)
        return output[..., 0].flatten(1), boxes.flatten(1, 3).clamp(-0.05, 1.05)


def propose_boxes(
    heads: Sequence[BoxHead], photo: PhotoFeatures, hardware: Hardware, limit: int
) -> tuple[Tensor, Tensor]:
    """Boxes and scores, best first: the mean of all heads, each with and without the flip."""
    with hardware.autocast():
        maps = [grid[None].to(hardware.dtype) for grid in photo.maps]
        embedded = [(head, head.embed(maps, hardware.dtype)) for head in heads]
        outputs = [head(grid, flip) for head, grid in embedded for flip in (False, True)]
    scores = torch.cat([logits for logits, _ in outputs]).sigmoid().mean(0)
    boxes = torch.cat([boxes for _, boxes in outputs]).mean(0).clamp(0, 1)
    kept = nms(boxes, scores, 0.5)[:limit]
    # Box voting: each kept box moves to the mean of those that nearly repeat it.
    iou = box_iou(boxes[kept], boxes).nan_to_num()
    votes = F.normalize(scores * iou * (iou > 0.6), p=1, dim=1)
    return votes @ boxes, scores[kept]


def train_box_head(
    read: Callable[[str], PhotoFeatures], true: dict[str, Tensor], epochs: int, hardware: Hardware
) -> BoxHead:
    """`true` has the boxes of each photo to train on, and `read` gives a photo's features."""
    image_ids = list(true)

    def maps_of(members: Sequence[str]) -> list[Tensor]:
        return [torch.stack(grids) for grids in zip(*(read(i).maps for i in members), strict=True)]

    sample = [grid.flatten(0, 2).float() for grid in maps_of(image_ids[:_STATISTICS_PHOTOS])]
    head = BoxHead([grid.shape[1] for grid in sample]).to(hardware.device)
    head.mean = torch.cat([grid.mean(0) for grid in sample])
    head.deviation = torch.cat([grid.std(0) + 0.05 * grid.std() + 1e-6 for grid in sample])
    del sample

    def loss_of(batch: Tensor) -> Tensor:
        members = [image_ids[index] for index in batch]
        maps = maps_of(members)
        with hardware.autocast():
            logits, boxes = head(head.embed(maps, hardware.dtype), bool(torch.rand(()) < 0.5))
        side = maps[0].shape[1]
        losses = [_loss(logits[row], boxes[row], true[i], side) for row, i in enumerate(members)]
        return torch.stack(losses).mean() / 100

    batches = shuffled_batches(len(image_ids), 2, epochs)
    optimize(head, batches, loss_of, "Training a box head", 2e-3, weight_decay=0.1)
    return head


def _loss(logits: Tensor, boxes: Tensor, true: Tensor, side: int) -> Tensor:
    """Task-aligned assignment, as in TOOD: a true box trains the anchors that find it best."""
    true = true[(true[:, 2:] > true[:, :2]).all(1)]
    if not len(true):
        return 0 * logits.sum()
    with torch.no_grad():
        centers = _cell_centers(side, true.device).flatten(0, 1)
        centers = centers.repeat_interleave(len(_ANCHOR_SIDES), dim=0)
        reach = ((true[:, 2:] - true[:, :2]) / 2).clamp(min=0.75 / side)
        offsets = centers - (true[:, None, :2] + true[:, None, 2:]) / 2
        distance = (offsets / reach[:, None]).abs().amax(2)  # (T, A)
        iou = box_iou(true, boxes)
        fit = (distance <= 1) * (iou + 1e-3) ** 3 * logits.sigmoid().sqrt() * (-(distance**2)).exp()
        best = fit.topk(_POSITIVES, dim=1)
        chosen = torch.zeros_like(fit).scatter_(1, best.indices, best.values)
        owner = ((chosen > 0) * (iou + 1e-6)).argmax(0, keepdim=True)
        weights = (chosen / best.values[:, :1].clamp(min=1e-20)).gather(0, owner)[0].sqrt()
        quality = ((iou.gather(0, owner)[0] - 0.2) / 0.4).clamp(0.05, 1)
    positive = weights > 0
    regression = generalized_box_iou_loss(boxes[positive], true[owner[0, positive]])
    objectness = F.binary_cross_entropy_with_logits(logits, weights * quality, reduction="sum")
    return torch.add(objectness, (regression * weights[positive]).sum(), alpha=2)


def _cell_centers(side: int, device: torch.device) -> Tensor:
    """(side, side, 2): x and y."""
    steps = (torch.arange(side, device=device) + 0.5) / side
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
