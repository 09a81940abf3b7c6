"""RelDN's relationship detector (Zhang et al. 2019): semantic, spatial and visual modules.

R: regions   D: feature width   W: hidden width   P: ordered pairs   C: predicates
G: groups of predicates that have members

A group is a softmax over its predicates and "none", whose logit is fixed at zero.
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
        """(R, D) to (R, 2, E): each region as a subject and as an object."""
        hidden = self.region(features)
        parts = [layer(hidden).unflatten(1, (2, -1)) for layer in (self.roles, self.ends)]
        return torch.cat(parts, dim=2)

    def forward(self, embedded: Tensor, pairs: Pairs) -> Tensor:
        """(P, self.width)."""
        # index_select, unlike indexing, adds its gradients up in a fixed order on a CPU.
        (subject, subject_end), (target, target_end) = (
            torch.split(embedded[:, role].index_select(0, pairs.regions[:, role]), self._split, 1)
            for role in (0, 1)
        )
        mixed = subject + target
        if self.union is not None:
            mixed = mixed + self.union(pairs.unions)
        hidden = nn.functional.leaky_relu(self.pair(mixed), _SLOPE)
        return torch.cat([hidden, subject_end, target_end], dim=1)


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
        """(P, C) logits; `embedded` is what the visual module's `embed` gave."""
        hidden = self.spatial(torch.cat([pairs.geometry, self.names(pairs.names).flatten(1)], 1))
        if self.visual is not None:
            hidden = torch.cat([hidden, self.visual(embedded, pairs)], dim=1)
        return torch.addcmul(self.output(hidden), self.trust, pairs.log_ratio)

    def normalizers(self, logits: Tensor) -> Tensor:
        """(P, G): each softmax's log denominator, which is also -log P(none)."""
        sums = [part.logsumexp(1) for part in logits.split_with_sizes(self.groups, dim=1)]
        return nn.functional.softplus(torch.stack(sums, dim=1))

    def best(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's likeliest predicate (P, G), and its logit (P, G)."""
        tops = [part.max(1) for part in logits.split_with_sizes(self.groups, dim=1)]
        firsts = [sum(self.groups[:group]) for group in range(len(self.groups))]
        predicates = [top.indices + first for top, first in zip(tops, firsts, strict=True)]
        return torch.stack(predicates, dim=1), torch.stack([top.values for top in tops], dim=1)


def box_features(boxes: Floats) -> Floats:
    """(rows, BOX_FEATURES): the corners, the share of the image covered, and the log sides."""
    box = boxes.T.copy()
    return np.concatenate([_placement(box), np.log(_sides(box)) + 2]).T


def pair_features(subjects: Floats, objects: Floats) -> Floats:
    """(pairs, PAIR_FEATURES): RelDN's 28 spatial inputs, and ten on how the two boxes meet.

    GQA computes left and right by a rule with sharp bounds, which a small network only blurs,
    so the rule's result is among the ten.
    """
    s, o, u = (b.T.copy() for b in (subjects, objects, union_boxes(subjects, objects)))
    shared = np.minimum(s[2:], o[2:]) - np.maximum(s[:2], o[:2])
    of_subject, of_object = (np.clip(shared / _sides(box), -1, 1) for box in (s, o))
    inside = np.stack([np.maximum(share, 0).prod(0) for share in (of_subject, of_object)])
    rule = np.stack([left_of(subjects, objects), left_of(objects, subjects)])
    reldn = [_deltas(s, o), _deltas(s, u), _deltas(u, o), _placement(s), _placement(o)]
    meeting = [4 * shared, of_subject, of_object, inside, 4 * rule.astype(np.float32)]
    return np.concatenate(reldn + meeting).T


def _sides(box: Floats) -> Floats:
    """Here and below, boxes are (4, rows), so that each coordinate is contiguous."""
    return (box[2:] - box[:2]).clip(min=_SMALLEST_SIDE)


def _placement(box: Floats) -> Floats:
    return np.concatenate([box, _sides(box).prod(0, keepdims=True)])


def _deltas(a: Floats, b: Floats) -> Floats:
    shift = (b[:2] + b[2:] - a[:2] - a[2:]) / 2
    # A shift in units of a tiny box runs into the hundreds; asinh keeps it near the other inputs.
    there, back = np.arcsinh(shift / _sides(a)), np.arcsinh(-shift / _sides(b))
    return np.concatenate([there, np.log(_sides(b) / _sides(a)), back])
