"""A program as the decoder writes it: each step is a template, followed by its labels.

`relate: shirt,wearing,o [0]` has the template `relate: <name>,<predicate>,o`, and the labels
`shirt` and `wearing`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gqa_data import Step
from gqa_programs import Program, parse_program
from gqa_programs import steps as ops
from msgspec.structs import replace

from gqa_parser.parsing.phrasebook import ontology

_SLOT = re.compile(r"<(name|attribute|predicate|type)>")
_USUAL_TYPE = "<usual>"  # stands for the type that the step's attribute usually has


class Template(NamedTuple):
    operation: str
    argument: str
    offsets: tuple[int, ...]  # how many steps back each input lies


class Filled(NamedTuple):
    template: Template
    labels: tuple[str, ...]


@cache
def slots(template: Template) -> tuple[str, ...]:
    """The kind of each label that follows the template."""
    return tuple(_SLOT.findall(template.operation + template.argument))


def labels_of(program: Program) -> list[tuple[str, str]]:
    """The kind and the text of every label."""
    return [pair for step in program.steps for pair in _labels(step)]


def usual_types(programs: Iterable[Program]) -> dict[str, str]:
    """Attribute -> the type that programs write most often for it, which may be ''."""
    counts = Counter(
        (label, step.type)
        for program in programs
        for step in program.steps
        if isinstance(step, ops.Filter | ops.Verify | ops.Choose)
        for kind, label in _labels(step)
        if kind == "attribute"
    )
    return dict(pair for pair, _ in counts.most_common()[::-1])


def with_usual_types(program: Program) -> Program:
    """The program with the ontology's type in each `filter` and `verify` that has none."""
    return Program(
        tuple(
            replace(step, type=_usual_type([step.attribute], {}))
            if isinstance(step, ops.Filter | ops.Verify) and not step.type
            else step
            for step in program.steps
        )
    )


def to_templates(
    program: Program, positions: Mapping[str, int], types: Mapping[str, str]
) -> list[Filled]:
    """`positions` says where the question has each label.

    GQA writes options and branches in any order. Here they follow the question, so that one
    meaning has one sequence.
    """
    order = _in_question_order(program, positions)
    result = []
    for place, index in enumerate(order):
        step = program.steps[index]
        if isinstance(step, ops.Choose | ops.ChooseRelation):
            options = sorted(step.options, key=lambda option: positions.get(option, 0))
            step = replace(step, options=tuple(options))
        labels = tuple(label for _, label in _labels(step))
        offsets = sorted((place - order.index(i) for i in step.inputs), reverse=True)
        operation, argument = _blanked(step, types).written()
        if isinstance(step, ops.Same):  # The parser of programs takes the type in either place.
            operation, argument = operation.partition(" ")[0], "<type>"
        result.append(Filled(Template(operation, argument, tuple(offsets)), labels))
    return result


def to_program(steps: Sequence[Filled], types: Mapping[str, str]) -> Program:
    """The canonical program. Steps that do not fit together raise a `ProgramError`."""
    records = []
    for index, (template, labels) in enumerate(steps):
        parts = _SLOT.split(f"{template.operation}:{template.argument}")
        parts[1::2] = labels
        operation, _, argument = "".join(parts).partition(":")
        if _USUAL_TYPE in operation:
            operation = operation.replace(_USUAL_TYPE, _usual_type(labels, types))
        records.append(Step(operation, argument, [index - n for n in template.offsets]))
    return parse_program(records).canonical()


def _usual_type(attributes: Sequence[str], types: Mapping[str, str]) -> str:
    """The type of the first attribute, unless another one's type fits them all."""
    found = []
    for attribute in attributes:
        main = ontology().attribute_type(attribute) or ""
        found.append(types.get(attribute, main if main in ontology().named_types else ""))
    shared = (t for t in found if all(t in ontology().types_of(a) for a in attributes))
    return next(shared, found[0])


def _labels(step: ops.ProgramStep) -> list[tuple[str, str]]:
    match step:
        case ops.Select():
            return [("name", step.name)]
        case ops.Filter() | ops.Verify():
            return [("attribute", step.attribute)]
        case ops.Relate() | ops.VerifyRelation():
            return [("name", step.name), ("predicate", step.predicate)]
        case ops.Choose():
            return [("name" if step.type == "name" else "attribute", o) for o in step.options]
        case ops.ChooseRelation():
            return [("name", step.name), *(("predicate", option) for option in step.options)]
        case ops.Query() | ops.Same():
            return [("type", step.type)]
        case ops.Compare():
            return [("attribute", step.comparative)]
    return []


def _blanked(step: ops.ProgramStep, types: Mapping[str, str]) -> ops.ProgramStep:
    match step:
        case ops.Select():
            return replace(step, name="<name>")
        case ops.Filter() | ops.Verify():
            is_usual = step.type == _usual_type([step.attribute], types)
            return replace(
                step, type=_USUAL_TYPE if is_usual else step.type, attribute="<attribute>"
            )
        case ops.Relate() | ops.VerifyRelation():
            return replace(step, name="<name>", predicate="<predicate>")
        case ops.Choose(type="name"):
            return replace(step, options=("<name>",) * len(step.options))
        case ops.Choose():
            is_usual = step.type == _usual_type(step.options, types)
            options = ("<attribute>",) * len(step.options)
            return replace(step, type=_USUAL_TYPE if is_usual else step.type, options=options)
        case ops.ChooseRelation():
            return replace(step, name="<name>", options=("<predicate>",) * len(step.options))
        case ops.Query():
            return replace(step, type="<type>")
        case ops.Compare():
            return replace(step, comparative="<attribute>")
    return step


def _in_question_order(program: Program, positions: Mapping[str, int]) -> list[int]:
    """The steps that the answer needs, with the branch that is mentioned first before the other."""
    orders: list[list[int]] = []

    def mentioned(branch: list[int]) -> list[int]:
        return [positions.get(label, 0) for i in branch for _, label in _labels(program.steps[i])]

    for index, step in enumerate(program.steps):
        branches = sorted((orders[i] for i in step.inputs), key=mentioned)
        orders.append([*dict.fromkeys(i for branch in branches for i in branch), index])
    return orders[-1]
