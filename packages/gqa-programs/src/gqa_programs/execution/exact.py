"""Exact reasoning on an annotated graph, where what is not stated is false.

A set of objects is a dict of weights. Every member fits; the weights only say which one a
reference most likely means, where several fit.
"""

from itertools import combinations, product
from typing import Any

from gqa_programs import steps as ops
from gqa_programs.index import GraphIndex
from gqa_programs.lexicon import ANYTHING, POSITIONS, SCENE, short_answer
from gqa_programs.program import Program

Found = dict[int, float]
Answers = dict[str, float]
WHOLE_IMAGE = -1

_OTHER_WORD = 0.25  # a match by another word, such as the plural, a subtype or a synonym
_UNSTATED = 0.25  # an object that is "not red" only because it has no stated color
_MENTIONED = 0.1  # a name that the question contains is seldom its answer
_COMMON_TYPES = ("material", "shape", "color")  # GQA answers with the rarer of two agreements
_SIDES = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}


class UndecidedError(Exception):
    """The graph lacks what an open question asks for, so only a guess can answer it."""


def run_exactly(program: Program, index: GraphIndex) -> list[Found | Answers | bool]:
    """Each step's objects, truth or candidate answers."""
    values: list[Any] = []
    labels: list[str] = []  # the word for each step's objects
    for step in program.steps:
        if isinstance(step, ops.Select):
            values.append(_named(index, step.name))
            labels.append(step.name)
            continue
        first, last = values[step.inputs[0]], values[step.inputs[-1]]
        labels.append(step.name if isinstance(step, ops.Relate) else labels[step.inputs[0]])
        value: Found | Answers | bool
        match step:
            case ops.Filter():
                value = _filter(index, first, step)
            case ops.Relate():
                value = _relate(index, first, step.name, step.predicate, step.role)
            case ops.Query():
                value = _query(index, first, step.type, labels)
            case ops.Exist():
                value = bool(first)
            case ops.Logic():
                value = (first and last) if step.operator == "and" else (first or last)
            case ops.Verify():
                if not first and _lacks_edge(index, program.steps[step.inputs[0]]):
                    raise UndecidedError
                value = bool(_filter(index, _best(first), step))
            case ops.VerifyRelation():
                value = bool(_relate(index, first, step.name, step.predicate, step.role))
            case ops.Choose(type="name"):
                value = _decided({name: _name_fit(index, first, name) for name in step.options})
            case ops.Choose():
                value = _decided({o: _fit(index, first, step.type, o) for o in step.options})
            case ops.ChooseRelation():
                value = _choose_relation(index, first, step)
            case ops.Same():
                value = _same(index, first, last, step) != step.negated
            case ops.Common():
                value = _common(index, first, last)
            case ops.Compare():
                raise UndecidedError
        values.append(value)
    return values


def _named(index: GraphIndex, label: str) -> Found:
    if label == SCENE:
        return {WHOLE_IMAGE: 1.0}
    if label in ANYTHING:
        return dict.fromkeys(range(len(index.ids)), 1.0)
    name = index.lexicon.name(label)
    return {
        number: 1.0 if index.names[number].text == name.text else _OTHER_WORD
        for number in index.by_kind.get(name.singular, ())
    }


def _lacks_edge(index: GraphIndex, step: ops.ProgramStep) -> bool:
    """Whether "the tire of the truck" found nothing although the graph has a tire."""
    return isinstance(step, ops.Relate) and bool(_named(index, step.name))


def _best(found: Found) -> Found:
    most = max(found.values(), default=0.0)
    return {number: weight for number, weight in found.items() if weight == most}


def _has(index: GraphIndex, number: int, type_name: str, attribute: str) -> float:
    """0 if the object lacks the attribute. A position counts more the clearer it is."""
    if number == WHOLE_IMAGE:
        type_name = index.lexicon.type_of(attribute, type_name)
        stated = index.scene_values(type_name)
        # A place is an object of the graph, but few graphs state the weather or the location.
        if not stated and type_name not in ("place", "room"):
            raise UndecidedError
        return float(attribute in stated)
    if type_name in POSITIONS or (type_name == "position" and attribute in _SIDES):
        offsets = [2 * share - 1 for share in index.centers[number]]
        if attribute not in _SIDES:
            return max(1 - 2.5 * abs(offsets[0]), 0) * max(1 - abs(offsets[1]), 0.01)
        axis, sign = _SIDES[attribute]
        return min(max(sign * offsets[axis], 0.0), 1.0)
    if type_name in ("name", "type") and (weight := _named(index, attribute).get(number)):
        return weight
    if attribute in index.attributes[number]:
        return 1.0 if attribute in index.stated[number] else _OTHER_WORD
    return 0.0


def _filter(index: GraphIndex, found: Found, step: ops.Filter | ops.Verify) -> Found:
    kept = {}
    for number, weight in found.items():
        fit = _has(index, number, step.type, step.attribute)
        if not step.negated:
            if fit:
                kept[number] = weight * fit
        elif not fit:
            type_name = index.lexicon.type_of(step.attribute, step.type)
            stated = number == WHOLE_IMAGE or index.values(number, type_name)
            kept[number] = weight if stated else weight * _UNSTATED
    return kept


def _relate(index: GraphIndex, anchors: Found, label: str, predicate: str, role: ops.Role) -> Found:
    named = _named(index, label)
    word, _, type_name = predicate.partition(" ")
    compares = word in ("same", "different") and role == "_"
    if not compares and not index.edges:
        raise UndecidedError  # The graph does not record relations, but its boxes show them.
    found: Found = {}
    for anchor, weight in anchors.items():
        others: list[tuple[int, str]]
        if anchor == WHOLE_IMAGE:
            others = [(number, predicate) for number in named]
        elif compares:
            others = [
                (number, predicate)
                for number in named
                if number not in (anchor, WHOLE_IMAGE)
                and index.values(number, type_name)
                and _agree(index, anchor, number, type_name) == (word == "same")
            ]
        else:
            others = index.linked(anchor, predicate, role)
        for number, stated in others:
            if number in named:
                fit = weight * named[number] * (1.0 if stated == predicate else _OTHER_WORD)
                found[number] = max(found.get(number, 0.0), fit)
    return found


def _query(index: GraphIndex, found: Found, type_name: str, labels: list[str]) -> Answers:
    answers: Answers = {}
    for number, weight in found.items():
        if number == WHOLE_IMAGE:
            values = index.scene_values("place" if type_name == "name" else type_name)
        elif type_name in POSITIONS:
            values = [side for side in POSITIONS[type_name] if _has(index, number, type_name, side)]
            weight *= max((_has(index, number, type_name, side) for side in values), default=0)
        elif type_name in ("name", "type"):
            values = [index.names[number].text]
            weight *= (index.area(number) ** 0.1 + 0.1) * (
                _MENTIONED if index.names[number].singular in labels else 1
            )
        else:
            values = index.values(number, type_name)
        for rank, value in enumerate(values, 1):
            answers[value] = max(answers.get(value, 0.0), weight / rank)
    return _decided(answers)


def _fit(index: GraphIndex, found: Found, type_name: str, option: str) -> float:
    """How well the best object has an option."""
    fits = [weight * _has(index, number, type_name, option) for number, weight in found.items()]
    return max(fits, default=0.0)


def _name_fit(index: GraphIndex, found: Found, name: str) -> float:
    """The wrong option of "Which is not gray, the shelf or the chair?" has a gray member."""
    fit = _fit(index, found, "name", name)
    return fit if _named(index, name).keys() <= found.keys() else fit * _MENTIONED


def _choose_relation(index: GraphIndex, anchors: Found, step: ops.ChooseRelation) -> Answers:
    return _decided(
        {
            short_answer(option): sum(
                _relate(index, anchors, step.name, option, step.role).values()
            )
            for option in step.options
        }
    )


def _agree(index: GraphIndex, one: int, other: int, type_name: str) -> bool:
    if type_name in POSITIONS:
        side = POSITIONS[type_name][0]
        return bool(_has(index, one, type_name, side)) == bool(_has(index, other, type_name, side))
    if type_name in ("name", "type"):  # A polar bear is of the same type as a bear.
        a, b = index.names[one], index.names[other]
        return a.singular in b.kinds or b.singular in a.kinds
    return not set(index.values(one, type_name)).isdisjoint(index.values(other, type_name))


def _stating(index: GraphIndex, found: Found, type_name: str) -> Found:
    return {
        number: weight
        for number, weight in found.items()
        if number != WHOLE_IMAGE and (type_name in POSITIONS or index.values(number, type_name))
    }


def _same(index: GraphIndex, first: Found, second: Found, step: ops.Same) -> bool:
    first, second = _stating(index, first, step.type), _stating(index, second, step.type)
    if not first or not second:
        raise UndecidedError
    if len(step.inputs) == 1:
        return all(_agree(index, a, b, step.type) for a, b in combinations(first, 2))
    pairs = [(a, b) for a, b in product(_best(first), _best(second)) if a != b]
    return not pairs or any(_agree(index, a, b, step.type) for a, b in pairs)


def _common(index: GraphIndex, first: Found, second: Found) -> Answers:
    answers: Answers = {}
    for types in (_COMMON_TYPES, index.lexicon.ontology.attribute_types):
        for rank, type_name in enumerate(types, 1):
            pairs = product(_stating(index, first, type_name), _stating(index, second, type_name))
            weights = [first[a] * second[b] for a, b in pairs if _agree(index, a, b, type_name)]
            if weights:
                answers[type_name] = max(weights) / rank
        if answers:
            break
    return _decided(answers)


def _decided(answers: Answers) -> Answers:
    if not any(answers.values()):
        raise UndecidedError
    return answers
