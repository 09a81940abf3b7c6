"""Which predicted rows are true.

A row matches a true one when all its labels agree and each of its boxes has an IoU of 0.5 or
more with the true box. Matches are (predicted rows, true rows) matrices.
"""

from typing import NamedTuple

import numpy as np

from gqa_detect.boxes import MATCH_IOU, Bools, Floats, Ints, overlaps
from gqa_detect.facts import Facts, Guesses

KINDS = ("objects", "attributes", "relations", "left_right")
"""The kinds of row. Left and right are nine tenths of GQA's edges, so they stand apart."""


class Judged(NamedTuple):
    """The predicted rows of one kind in one image, best first."""

    scores: Floats
    correct: Bools
    true: int  # how many rows there were to find


def match_objects(boxes: Floats, names: Ints, truth: Facts) -> Bools:
    same: Bools = names[:, None] == truth.names
    return same & (overlaps(boxes, truth.boxes) >= MATCH_IOU)


def match_rows(rows: Ints, true_rows: Ints, objects: Bools) -> Bools:
    """For rows of object indices followed by one label, given the objects' own matches."""
    same: Bools = rows[:, -1:] == true_rows[:, -1]
    for column in range(rows.shape[1] - 1):
        same &= objects[rows[:, column]][:, true_rows[:, column]]
    return same


def judge(guesses: Guesses, truth: Facts, left_right: int) -> dict[str, Judged]:
    """Marks the rows of each kind. A second row for one truth is wrong."""
    objects = match_objects(guesses.boxes, guesses.names, truth)
    attributes = match_rows(guesses.attributes, truth.attributes, objects)
    edges = match_rows(guesses.edges, truth.edges, objects)
    side, true_side = guesses.edges[:, 2] < left_right, truth.edges[:, 2] < left_right
    return {
        "objects": _judged(guesses.name_scores, objects),
        "attributes": _judged(guesses.attribute_scores, attributes),
        "relations": _judged(guesses.edge_scores[~side], edges[~side][:, ~true_side]),
        "left_right": _judged(guesses.edge_scores[side], edges[side][:, true_side]),
    }


def _judged(scores: Floats, matches: Bools) -> Judged:
    correct = np.zeros(len(scores), np.bool_)
    free = np.ones(matches.shape[1], np.bool_)
    for row in np.flatnonzero(matches.any(1)):
        open_matches = matches[row] & free
        if open_matches.any():
            correct[row] = True
            free[open_matches.argmax()] = False
    return Judged(scores, correct, matches.shape[1])
