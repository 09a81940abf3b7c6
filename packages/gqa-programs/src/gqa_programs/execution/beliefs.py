"""A graph as arrays of probabilities.

N is the number of objects plus one. The last entry stands for an object that the detector missed,
which has no name and lies anywhere. V is the number of distinct names in the graph.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from gqa_programs.execution import constants as c
from gqa_programs.execution.geometry import Array, Geometry, sigmoid
from gqa_programs.execution.priors import Key, Priors, Weights
from gqa_programs.index import GraphIndex
from gqa_programs.lexicon import ANYTHING

_ANYWHERE = (0.3, 0.3, 0.7, 0.7)
_UNSCORED = 0.99
_STATED = 10.0  # the weight of a graph's own `weather` or `location`
# The box is evidence for these types: two opposite values, the measure at which they are equally
# likely, and the power of the measure in their odds.
_SIZED = {
    "size": ("large", "small", 0.34, 0.5),
    "height": ("tall", "short", 0.3, 0.7),
    "length": ("long", "short", 0.075, 0.7),
    "width": ("wide", "narrow", 0.075, 0.7),
    "pose": ("standing", "sitting", 2.0, 0.7),
}


class Beliefs:
    def __init__(self, index: GraphIndex, priors: Priors) -> None:
        self.index = index
        self.priors = priors
        graph, objects = index.graph, index.objects
        boxes = np.array([item.xyxy for item in objects], dtype=float).reshape(-1, 4)
        boxes /= [max(graph.width, 1), max(graph.height, 1)] * 2
        self.geometry = Geometry(np.vstack([boxes.clip(0, 1), _ANYWHERE]))
        scores = np.array([1.0 if item.score is None else item.score for item in objects] + [0.0])
        self.presence: Array = scores.clip(0, 1) ** c.PRESENCE  # (N,)
        self.prominence: Array = self.presence * (self.geometry.area / 0.05) ** c.SALIENCE  # (N,)

        columns: dict[str, int] = {}
        entries = [
            (row, columns.setdefault(index.lexicon.name(name).text, len(columns)), probability)
            for row, item in enumerate(objects)
            for name, probability in (item.name_probs or {item.name: 1.0}).items()
        ]
        self.names = list(columns)
        self.name_probs = np.zeros((len(objects) + 1, len(columns)))  # (N, V)
        for row, column, probability in entries:
            self.name_probs[row, column] += probability

        self.pooled_names = self.name_probs**c.POOL
        self._attributes: dict[str, tuple[Array, Array]] = {}
        self._scene: dict[str, Array] = {}
        self._relations: dict[tuple[str, str], Array] = {}
        self._likeness: dict[str, Array] = {}

    @cached_property
    def columns(self) -> dict[Key, list[int]]:
        """A key of `Priors.keys` -> the names that have it."""
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            for key in self.priors.keys(name):
                columns[key].append(column)
        return dict(columns)

    @cached_property
    def singulars(self) -> list[str]:
        return [self.index.lexicon.name(name).singular for name in self.names]

    @cached_property
    def number_pairs(self) -> tuple[list[int], list[int]]:
        """The names whose other grammatical number is a name too, and those other names."""
        groups = (found for (how, _), found in self.columns.items() if how == "singular")
        pairs = [found for found in groups if len(found) == 2]
        return [i for pair in pairs for i in pair], [i for pair in pairs for i in pair[::-1]]

    def weighed(self, names: Array, weights: Weights) -> Array:
        """(V,): `names` times `weights`, which are looked up only where it matters."""
        pairs = zip(names.tolist(), self.names, strict=True)
        return np.array([fit and fit * weights[name] for fit, name in pairs])

    def likeness(self, label: str) -> Array:
        """(V,): how well each name fits a program's label."""
        if label not in self._likeness:
            fits = [float(label in ANYTHING)] * len(self.names)
            for key, fit in () if label in ANYTHING else self.priors.matches(label):
                for column in self.columns.get(key, ()):
                    fits[column] = fit
            self._likeness[label] = np.array(fits)
        return self._likeness[label]

    @cached_property
    def askable(self) -> Array:
        return np.array([self.priors.askable[name] for name in self.names])

    def attributes(self, type_name: str, label: str) -> Array:
        """(N, values): each object's distribution over a type, if it is called `label`."""
        base = self.priors.distribution("", type_name)
        if type_name not in self._attributes:
            self._attributes[type_name] = self._seen(type_name, base)
        seen, prior_power = self._attributes[type_name]
        joint = seen * (self.priors.distribution(label, type_name) / base) ** prior_power
        return np.asarray(joint / joint.sum(1, keepdims=True))

    @cached_property
    def _claims(self) -> dict[str, list[tuple[int, float]]]:
        """Attribute -> the objects that are said to have it, each with a probability."""
        claims = defaultdict(list)
        attribute = self.index.lexicon.attribute
        for row, item in enumerate(self.index.objects):
            scores = item.attribute_scores or [_UNSCORED] * len(item.attributes)
            for label, score in zip(item.attributes, scores, strict=False):
                claims[attribute(label)[0]].append(
                    (row, min(max(c.SCORE_GAIN * score, 0), _UNSCORED))
                )
        return claims

    def _seen(self, type_name: str, base: Array) -> tuple[Array, Array]:
        """What the detector says, (N, values), and how much the name's prior adds to it, (N, 1).

        Base rates fill the probability that the detector leaves over.
        """
        lexicon, values = self.index.lexicon, self.priors.values(type_name)
        columns = {value: column for column, value in enumerate(values)}
        seen = np.zeros((len(self.presence), len(values)))
        for attribute, claims in self._claims.items():
            for value in lexicon.attribute(attribute):
                if value in columns:
                    for row, probability in claims:
                        seen[row, columns[value]] = probability
                    break
        prior_power = np.full((len(seen), 1), c.PRIOR_ON_SCORES)
        for row, item in enumerate(self.index.objects):
            if item.attribute_probs and (
                probs := _of_type(item.attribute_probs, type_name, values)
            ):
                seen[row] = [probs.get(value, 0.0) for value in values]
                prior_power[row] = c.PRIOR_ON_PROBS
        total = seen.sum(1, keepdims=True)
        seen = (
            _UNSCORED * seen / np.maximum(total, 1) + (1 - _UNSCORED * np.minimum(total, 1)) * base
        )
        if type_name in _SIZED:
            more, less, even, power = _SIZED[type_name]
            ratio = self.geometry.measure(more) / even
            ratio[-1] = 1
            resemblance = self.priors.resemblance
            signs = resemblance(more, type_name) - resemblance(less, type_name)
            seen *= ratio[:, None] ** (signs * power / 2)
        return seen, prior_power

    def side(self, side: str) -> Array:
        """(N,): whether each object is on the left, right, top or bottom, or in the middle."""
        x, y = self.geometry.center - 0.5
        offsets = {"left": -x, "right": x, "top": -y, "bottom": y}
        fit = sigmoid(offsets.get(side, 0.17 - abs(x)) / c.SIDE_SOFTNESS)
        fit[-1] = 0.5
        return fit

    def relation(self, label: str) -> Array:
        """(N, N): whether [subject, object] holds, from the edges and from the boxes."""
        predicate = self.index.lexicon.predicate(label)
        key = predicate.meaning, predicate.layout
        if key not in self._relations:
            fit = self.geometry.layout(predicate.layout) + c.RELATION_FLOOR
            fit[-1] = fit[:, -1] = c.RELATION_MISSED
            for lower, upper in (("left", "right"), ("above", "below")):
                if predicate.layout in (lower, upper):
                    # A missed object is more likely on the side that has more room.
                    before = self.side("left" if lower == "left" else "top")
                    before = before if predicate.layout == lower else 1 - before
                    fit[:, -1] *= 0.5 + before
                    fit[-1] *= 1.5 - before
            fit += c.EDGE * self._edges(label)
            np.fill_diagonal(fit[:-1, :-1], 0)
            self._relations[key] = fit
        return self._relations[key]

    def _edges(self, label: str) -> Array:
        lexicon = self.index.lexicon
        asked = lexicon.predicate(label)
        found = np.zeros((len(self.presence),) * 2)
        for name, (subjects, targets, scores) in self._edges_by_predicate.items():
            stated = lexicon.predicate(name)
            if asked.meaning in stated.implies:
                found[subjects, targets] += scores
            elif asked.layout == stated.layout:
                found[subjects, targets] += c.EDGE_LAYOUT * scores
            if stated.converse == asked.layout:
                found[targets, subjects] += scores
        return np.asarray(np.minimum(found, 1) ** c.EDGE_POWER)

    @cached_property
    def _edges_by_predicate(self) -> dict[str, tuple[list[int], list[int], Array]]:
        rows = {object_id: row for row, object_id in enumerate(self.index.ids)}
        edges = defaultdict(list)
        for row, item in enumerate(self.index.objects):
            for edge in item.relations:
                if edge.object in rows:
                    score = 1.0 if edge.score is None else edge.score
                    edges[edge.name].append((row, rows[edge.object], score))
        return {
            name: (
                [e[0] for e in found],
                [e[1] for e in found],
                np.clip([e[2] for e in found], 0, 1),
            )
            for name, found in edges.items()
        }

    def scene(self, type_name: str) -> Array:
        """The whole image's distribution over a type, such as the weather or the place."""
        values, lexicon = self.priors.values(type_name), self.index.lexicon
        if type_name in self._scene:
            return self._scene[type_name]
        mass = self.prominence @ self.name_probs
        by_kind: dict[str, float] = defaultdict(float)
        for name, weight in zip(self.names, mass.tolist(), strict=True):
            for kind in lexicon.name(name).kinds:
                by_kind[kind] += weight
        cues = lexicon.common_sense.cues
        found = np.array(
            [
                by_kind.get(value, 0) + c.CUE * sum(by_kind.get(n, 0) for n in cues.get(value, ()))
                for value in values
            ]
        )
        if type_name not in ("place", "room", "location"):
            skies = self.presence * (self.name_probs @ self.likeness("sky"))
            found += skies @ self.attributes(type_name, "sky")
        found += c.MISSED * self.priors.distribution("scene", type_name)
        found /= found.sum()
        probs = (self.index.graph.attribute_probs or {}).get(type_name)
        graph = self.index.graph
        stated = {"weather": graph.weather, "location": graph.location}.get(type_name)
        if probs := probs or ({stated: _STATED} if stated else {}):
            found += np.array([probs.get(value, 0.0) for value in values])
        self._scene[type_name] = found / found.sum()
        return self._scene[type_name]


def _of_type(
    distributions: dict[str, dict[str, float]], type_name: str, values: tuple[str, ...]
) -> dict[str, float] | None:
    """An attribute that the ontology lacks may be in a type that only the detector knows."""
    if type_name in distributions or "" not in values:
        return distributions.get(type_name)
    found = next((probs[type_name] for probs in distributions.values() if type_name in probs), None)
    return None if found is None else {type_name: found, "": 1 - found}
