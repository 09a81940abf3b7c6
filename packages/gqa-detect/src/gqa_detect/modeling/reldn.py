"""RelDN's relationship detector (Zhang et al. 2019): semantic, spatial and visual modules.

R: regions   D: feature width   W: hidden width   P: ordered pairs   C: predicates
G: groups of predicates that have members

A group is a softmax over its predicates and "none", whose logit is fixed at zero.

It differs from the authors' GQA models in these ways:

- Pairs that do not overlap count, because left and right mostly join such pairs.
- Left and right have a fourth softmax. GQA computes them from the boxes, so they should not
  compete with "near" or "behind".
- Beside their 28 box features, the spatial module reads how the boxes overlap, the result of GQA's
  left/right rule, and both names. The rule has sharp bounds, and most pairs of names are too rare
  for a table.
- The groups share the modules, over fixed features, so that all folds train in one pass. Theirs
  have a model and a trained backbone each.
- Object features have no union box, because there is no photo.
- Frequency tables are sparse and smoothed, have a learned weight for each label, and leave out the
  batch in training. Otherwise a pair of names that was seen once would give its own label away.
- Sampled pairs are weighted back to their true share, so that scores compare between images.
- At prediction, a predicate's odds grow with its rarity, because the likeliest predicate is nearly
  always a vague one such as "on".
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gqa_detect.data.boxes import Floats, left_of, union_boxes

BOX_FEATURES = 7
PAIR_FEATURES = 38
# GQA has boxes of no width or height; ratios and logarithms take this in their place.
_SMALLEST_SIDE = 1e-3
_USUAL_LOG_SIDE = -2
_MEETING_SCALE = 4  # so that small overlaps and the rule stand out among the inputs
_SLOPE = 0.1
_SPATIAL_WIDTH = 64
_NAME_WIDTH = 32


class Pairs(NamedTuple):
    """What the three modules read of each pair."""

    names: Tensor  # (P, 2): the subject's and the object's
    log_ratio: Tensor  # (P, C), from the frequency prior
    geometry: Tensor  # (P, PAIR_FEATURES)
    regions: Tensor  # (P, 2): rows of the embedded regions
    unions: Tensor | None  # (P, D): normalized features of the box around both


class VisualModule(nn.Module):
    """Subject, union and object features through two layers, with the two ends passed on too.

    The first layer is split by input, so that the subject's and object's shares are computed
    once a region, not once a pair.
    """

    def __init__(self, dim: int, width: int, unions: bool, dropout: float) -> None:
        super().__init__()
        self.region = nn.Sequential(nn.Linear(dim, width), nn.GELU(), nn.Dropout(dropout))
        self.roles = nn.Linear(width, 2 * width)
        self.union = nn.Linear(dim, width, bias=False) if unions else None
        self.pair = nn.Sequential(nn.LeakyReLU(_SLOPE), nn.Linear(width, width // 2 + 1))
        self.ends = nn.Linear(width, 2 * (width // 8 + 1))
        self.width = (width // 2 + 1) + self.ends.out_features
        self._split = [width, self.ends.out_features // 2]

    def embed(self, features: Tensor) -> Tensor:
        """Maps (R, D) to (R, 2, E): each region as a subject and as an object."""
        hidden = self.region(features)
        parts = [layer(hidden).unflatten(1, (2, -1)) for layer in (self.roles, self.ends)]
        return torch.cat(parts, dim=2)

    def forward(self, embedded: Tensor, pairs: Pairs) -> Tensor:
        """Returns (P, self.width)."""
        # index_select, unlike indexing, adds its gradients up in a fixed order on a CPU.
        subjects = embedded[:, 0].index_select(0, pairs.regions[:, 0])
        objects = embedded[:, 1].index_select(0, pairs.regions[:, 1])
        subject_share, subject_end = torch.split(subjects, self._split, dim=1)
        object_share, object_end = torch.split(objects, self._split, dim=1)
        mixed = subject_share + object_share
        if self.union is not None:
            mixed = mixed + self.union(pairs.unions)
        hidden = nn.functional.leaky_relu(self.pair(mixed), _SLOPE)
        return torch.cat([hidden, subject_end, object_end], dim=1)


class RelDN(nn.Module):
    """Sums the logits of the three modules. Without features there is no visual module."""

    group_of: Tensor

    def __init__(
        self, names: int, groups: list[int], rates: Tensor, visual: VisualModule | None
    ) -> None:
        super().__init__()
        self.groups = [size for size in groups if size]
        group_of = torch.repeat_interleave(torch.tensor(self.groups))
        self.register_buffer("group_of", group_of, persistent=False)
        self.trust = nn.Parameter(torch.full_like(rates, 0.5))
        # Most pairs of names are too rare for the table, so names are embedded as well.
        # Embeddings start at zero, and the last, for unknown names, stays there.
        self.names = nn.Embedding(names + 1, _NAME_WIDTH)
        nn.init.zeros_(self.names.weight)
        self.spatial = nn.Sequential(
            nn.Linear(PAIR_FEATURES + 2 * _NAME_WIDTH, _SPATIAL_WIDTH),
            nn.LeakyReLU(_SLOPE),
            nn.Linear(_SPATIAL_WIDTH, _SPATIAL_WIDTH),
            nn.LeakyReLU(_SLOPE),
        )
        self.visual = visual
        # One layer over the modules' outputs side by side is the sum of a layer over each.
        self.output = nn.Linear(_SPATIAL_WIDTH + (visual.width if visual else 0), len(rates))
        with torch.no_grad():
            self.output.bias.copy_(rates.logit())

    def forward(self, pairs: Pairs, embedded: Tensor | None) -> Tensor:
        """Returns (P, C) logits; `embedded` is what the visual module's `embed` gave."""
        hidden = self.spatial(torch.cat([pairs.geometry, self.names(pairs.names).flatten(1)], 1))
        if self.visual is not None:
            hidden = torch.cat([hidden, self.visual(embedded, pairs)], dim=1)
        return torch.addcmul(self.output(hidden), self.trust, pairs.log_ratio)

    def normalizers(self, logits: Tensor) -> Tensor:
        """Returns (P, G): each softmax's log denominator, which is also -log P(none)."""
        sums = [part.logsumexp(1) for part in logits.split_with_sizes(self.groups, dim=1)]
        return nn.functional.softplus(torch.stack(sums, dim=1))

    def best(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each group's likeliest predicate (P, G), and its logit (P, G)."""
        tops = [part.max(1) for part in logits.split_with_sizes(self.groups, dim=1)]
        firsts = [sum(self.groups[:group]) for group in range(len(self.groups))]
        predicates = [top.indices + first for top, first in zip(tops, firsts, strict=True)]
        return torch.stack(predicates, dim=1), torch.stack([top.values for top in tops], dim=1)


def box_features(boxes: Floats) -> Floats:
    """Returns (rows, BOX_FEATURES): the corners, the share of the image, and the log sides."""
    box = boxes.T.copy()
    return np.concatenate([_placement(box), np.log(_sides(box)) - _USUAL_LOG_SIDE]).T


def pair_features(subject_boxes: Floats, object_boxes: Floats) -> Floats:
    """Returns (pairs, PAIR_FEATURES): RelDN's 28 spatial inputs, and ten on how the boxes meet.

    GQA computes left and right by a rule with sharp bounds, which a small network only blurs,
    so the rule's result is among the ten.
    """
    subjects = subject_boxes.T.copy()
    objects = object_boxes.T.copy()
    unions = union_boxes(subject_boxes, object_boxes).T.copy()
    shared = np.minimum(subjects[2:], objects[2:]) - np.maximum(subjects[:2], objects[:2])
    of_subject = np.clip(shared / _sides(subjects), -1, 1)
    of_object = np.clip(shared / _sides(objects), -1, 1)
    inside = np.stack([np.maximum(of_subject, 0).prod(0), np.maximum(of_object, 0).prod(0)])
    rule = np.stack([left_of(subject_boxes, object_boxes), left_of(object_boxes, subject_boxes)])
    features = [
        _deltas(subjects, objects),
        _deltas(subjects, unions),
        _deltas(unions, objects),
        _placement(subjects),
        _placement(objects),
        _MEETING_SCALE * shared,
        of_subject,
        of_object,
        inside,
        _MEETING_SCALE * rule.astype(np.float32),
    ]
    return np.concatenate(features).T


def _sides(box: Floats) -> Floats:
    """Returns widths and heights. Here and below, boxes are (4, rows), which is faster."""
    return (box[2:] - box[:2]).clip(min=_SMALLEST_SIDE)


def _placement(box: Floats) -> Floats:
    return np.concatenate([box, _sides(box).prod(0, keepdims=True)])


def _deltas(start: Floats, end: Floats) -> Floats:
    shift = (end[:2] + end[2:] - start[:2] - start[2:]) / 2
    # A shift in units of a tiny box runs into the hundreds; asinh keeps it near the other inputs.
    there = np.arcsinh(shift / _sides(start))
    back = np.arcsinh(-shift / _sides(end))
    return np.concatenate([there, np.log(_sides(end) / _sides(start)), back])
