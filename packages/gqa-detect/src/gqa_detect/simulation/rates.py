"""How large the detector's errors are, and the statistics by which those rates are fitted."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from gqa_data import SceneGraph

from gqa_detect.data.boxes import MATCH_IOU, Floats, box_iou, image_scale
from gqa_detect.data.labels import LEFT, RIGHT

MEDIAN_SIDE = 0.14  # of GQA's boxes: the root of their share of the photo

_EVIDENT = 0.01
# About the inverse of each statistic's slope. Evidence has a steep effect, and a shift lowers IoU.
_GAINS = dict.fromkeys(("name_small", "name_large", "name_false", "color", "attribute"), 0.25)
_GAINS |= {"shift": -1.0, "extra_copies": 1.5, "extra_usual": 1.2}


@dataclass(frozen=True)
class ErrorRates:
    """Each is a logit or a logarithm. `small` and `large` are for boxes of 1/e and e times the
    median side. The defaults were measured on GQA's photos, for heads that were fitted on none."""

    found_small: float = -1.4  # a true object is found
    found_large: float = 0.1
    shift: float = -2.4  # of a found box's edges, in its sides
    copies: float = 1.4  # misplaced boxes for each found object
    extra_copies: float = 2.0  # for each of the extras
    extras: float = 3.3  # objects in a photo that its graph lacks
    extra_same: float = 1.4  # one of those has the name of an annotated object
    extra_usual: float = 0.0  # another one has a name that often goes with the annotated ones
    score_small: float = -1.6  # of a found object
    score_large: float = -0.6
    score_spread: float = 0.7
    score_copy: float = -3.9
    score_extra: float = -5.4
    false_spread: float = 0.6  # of the last two
    false_size: float = 0.5  # how much they grow with a box's side
    name_small: float = 0.5  # the evidence for a found object's name, in standard deviations
    name_large: float = 0.6
    name_false: float = 0.6  # the same for any other object
    color: float = 0.4  # the evidence for the true color
    attribute: float = 0.2  # for the true value of any other type
    attribute_false: float = -0.2  # for a value that nobody annotated
    edges: float = 0.2  # a factor of the edges' scores
    left_right: float = 0.0

    def step(self, real: dict[str, float], simulated: dict[str, float]) -> "ErrorRates":
        """Moves each rate so that its statistic comes nearer to the real detector's."""
        moved = {}
        for name in real.keys() & simulated.keys():
            change = _GAINS.get(name, 0.7) * np.clip(real[name] - simulated[name], -1.5, 1.5)
            moved[name] = float(np.clip(getattr(self, name) + change, -8, 5))
        return replace(self, **moved)


def statistics(pairs: Iterable[tuple[SceneGraph, SceneGraph]]) -> dict[str, float]:
    """For pairs of a true and a detected graph: a statistic that grows with each of the rates."""
    seen: dict[str, list[float]] = defaultdict(list)
    earlier: list[set[str]] = []
    for true, found in pairs:
        names, evidence = {thing.name for thing in true.objects.values()}, name_evidence(found)
        _observe(true, found, seen)
        # The names of a similar image stand for the decoys of "is there" questions.
        similar = max(
            earlier[-50:], key=lambda other: len(other & names) * (other != names), default=names
        )
        seen["extra_usual"] += [evidence.get(name, 0) > _EVIDENT for name in similar - names]
        earlier.append(names)
    means = {name: float(np.mean(values)) for name, values in seen.items() if len(values) >= 20}
    shares = ("found_small", "found_large", "name_small", "name_large", "name_false")
    for name in means.keys() & {
        *shares,
        "color",
        "attribute",
        "attribute_false",
        "extra_same",
        "extra_usual",
        "shift",
    }:
        means[name] = _logit(means[name])
    for name in means.keys() & {"copies", "extras", "extra_copies"}:
        means[name] = float(np.log(means[name] + 0.01))
    spreads = {"score_spread": ("small", "large"), "false_spread": ("copy", "extra")}
    for name, kinds in spreads.items():
        if variances := [np.var(seen[key]) for kind in kinds if (key := f"score_{kind}") in means]:
            means[name] = float(np.log(np.mean(variances) + 1e-4) / 2)
    return means


def _observe(true: SceneGraph, found: SceneGraph, seen: dict[str, list[float]]) -> None:
    targets, things = list(true.objects.values()), list(found.objects.values())
    boxes = relative_boxes(true)
    iou = box_iou(relative_boxes(found), boxes)
    sizes = ["small" if small else "large" for small in log_sides(boxes) < 0]
    free, copies, extras = np.ones(len(targets), np.bool_), 0, 0
    annotated = {target.name for target in targets}
    for thing, overlaps, side in zip(things, iou, log_sides(relative_boxes(found)), strict=True):
        score, names = _logit(thing.score or 0), thing.name_probs or {}
        if (overlaps * free).max(initial=0) >= MATCH_IOU:
            free[index := int((overlaps * free).argmax())] = False
            seen["shift"].append(overlaps[index])
            seen[f"score_{sizes[index]}"].append(score)
            seen[f"name_{sizes[index]}"].append(names.get(targets[index].name, 0))
            for kind, probs in (thing.attribute_probs or {}).items():
                if held := [probs[value] for value in targets[index].attributes if value in probs]:
                    seen["color" if kind == "color" else "attribute"].append(sum(held))
        else:
            near = {targets[index].name for index in np.flatnonzero(overlaps > 0.1)}
            copy = not near.isdisjoint(list(names)[:3])
            copies, extras = copies + copy, extras + (not copy)
            seen["score_copy" if copy else "score_extra"].append(score)
            seen["name_false"].append(max(names.values(), default=0))
            if not copy:
                seen["extra_same"].append(thing.name in annotated)
            seen["false_size"].append(side)
            if colors := (thing.attribute_probs or {}).get("color"):
                seen["attribute_false"].append(max(colors.values()))
    for size, missed in zip(sizes, free, strict=True):
        seen[f"found_{size}"].append(not missed)
    seen["extra_copies"].append(len(things) / max(len({thing.name for thing in things}), 1))
    seen["copies"].append(copies)
    seen["extras"].append(extras)
    for name, side in (("edges", False), ("left_right", True)):
        edges = (edge for thing in things for edge in thing.relations)
        mass = sum(edge.score or 0 for edge in edges if (edge.name in (LEFT, RIGHT)) == side)
        seen[name].append(np.log(mass + 0.05))


def name_evidence(graph: SceneGraph) -> dict[str, float]:
    """For each name, the highest probability that one object is there and has that name."""
    evidence: dict[str, float] = {}
    for thing in graph.objects.values():
        for name, probability in (thing.name_probs or {}).items():
            evidence[name] = max(evidence.get(name, 0), probability * (thing.score or 0))
    return evidence


def relative_boxes(graph: SceneGraph) -> Floats:
    corners = np.array([thing.xyxy for thing in graph.objects.values()], np.float32).reshape(-1, 4)
    return (corners / image_scale(max(graph.width, 1), max(graph.height, 1))).clip(0, 1)


def log_sides(boxes: Floats) -> Floats:
    """The log of each box's side over the median side."""
    area = (boxes[..., 2:] - boxes[..., :2]).clip(0.005).prod(-1)
    return np.asarray(np.log(area / MEDIAN_SIDE**2) / 2, np.float32)


def _logit(share: float) -> float:
    share = min(max(share, 1e-3), 1 - 1e-3)
    return float(np.log(share / (1 - share)))
