"""What the heads read of boxes.

Inside this module boxes are transposed to (4, rows), so that each coordinate is contiguous.
"""

import numpy as np

from gqa_detect.boxes import Floats, enclosing, left_of

BOX_FEATURES = 7
PAIR_FEATURES = 38
# GQA has boxes of no width or height; ratios and logarithms take this in their place.
_SMALLEST_SIDE = 1e-3


def box_features(boxes: Floats) -> Floats:
    """(rows, BOX_FEATURES): the corners, the share of the image covered, and the log sides."""
    box = np.ascontiguousarray(boxes.T)
    return np.concatenate([_placement(box), np.log(_sides(box)) + 2]).T


def pair_features(subjects: Floats, objects: Floats) -> Floats:
    """(pairs, PAIR_FEATURES): RelDN's 28 spatial inputs, and ten on how the two boxes meet.

    GQA computes left and right by a rule with sharp bounds, which a small network only blurs,
    so the rule's verdict is among the ten.
    """
    s, o, u = (np.ascontiguousarray(b.T) for b in (subjects, objects, enclosing(subjects, objects)))
    shared = np.minimum(s[2:], o[2:]) - np.maximum(s[:2], o[:2])
    of_subject, of_object = (np.clip(shared / _sides(box), -1, 1) for box in (s, o))
    inside = np.stack([np.maximum(share, 0).prod(0) for share in (of_subject, of_object)])
    rule = np.stack([left_of(subjects, objects), left_of(objects, subjects)])
    reldn = [_deltas(s, o), _deltas(s, u), _deltas(u, o), _placement(s), _placement(o)]
    meeting = [4 * shared, of_subject, of_object, inside, 4 * rule.astype(np.float32)]
    return np.concatenate(reldn + meeting).T


def _sides(box: Floats) -> Floats:
    return (box[2:] - box[:2]).clip(min=_SMALLEST_SIDE)


def _placement(box: Floats) -> Floats:
    return np.concatenate([box, _sides(box).prod(0, keepdims=True)])


def _deltas(a: Floats, b: Floats) -> Floats:
    shift = (b[:2] + b[2:] - a[:2] - a[2:]) / 2
    # A shift in units of a tiny box runs into the hundreds; asinh keeps it near the other inputs.
    there, back = np.arcsinh(shift / _sides(a)), np.arcsinh(-shift / _sides(b))
    return np.concatenate([there, np.log(_sides(b) / _sides(a)), back])
