"""Programs: parsed from `semantic` or `semanticStr`, checked, and printed back."""

import re
from collections.abc import Sequence
from typing import Any, cast

from gqa_data import Question, Step
from msgspec import Struct
from msgspec.structs import replace

from gqa_programs import steps as ops
from gqa_programs.errors import ProgramError
from gqa_programs.steps import ProgramStep

_STEP = re.compile(r"([^:]*): ?(.*?)(?: \[(\d{1,9}(?:, ?\d{1,9})*)\])?", re.DOTALL)
_IDS = re.compile(r"(.*) \(([^()]*)\)")
_NEGATED = re.compile(r"not\((.*)\)")
_VALUE_NAMES = {"objects": "objects", "truth": "yes or no", "answer": "an answer"}


class Program(Struct, frozen=True, gc=False, cache_hash=True):
    """Steps that read only earlier steps. The last one gives the answer."""

    steps: tuple[ProgramStep, ...]

    def __str__(self) -> str:
        """The form of GQA's `semanticStr`."""
        return semantic_str(self.semantic())

    def semantic(self) -> list[Step]:
        """The form of GQA's `semantic`."""
        records = []
        for step in self.steps:
            operation, argument = step.written()
            if step.ids is not None:
                argument = f"{argument} ({step.ids})"
            records.append(Step(operation, argument + step.padding, list(step.inputs)))
        return records

    def canonical(self) -> "Program":
        """The same program without object ids and padding, and with its options sorted.

        Both can give the answer away: in GQA's `choose rel`, the first option is the right one.
        """
        plain = [replace(step, ids=None, padding="") for step in self.steps]
        return Program(
            tuple(
                replace(step, options=tuple(sorted(step.options)))
                if isinstance(step, ops.Choose | ops.ChooseRelation)
                else step
                for step in plain
            )
        )


def semantic_str(semantic: Sequence[Step]) -> str:
    """GQA's `semanticStr` for a `semantic` list."""
    return "->".join(
        [
            f"{step.operation}: {step.argument} {step.dependencies}"
            if step.dependencies
            else f"{step.operation}: {step.argument}"
            for step in semantic
        ]
    )


def parse_program(source: str | Sequence[Step]) -> Program:
    """Parse a `semanticStr` or a `semantic` list. An error names the step, counted from 0."""
    parts: Sequence[str | Step] = source.split("->") if isinstance(source, str) else source
    if not source:
        raise ProgramError("the program has no steps")
    steps: list[ProgramStep] = []
    for index, part in enumerate(parts):
        try:
            step = _typed_step(_split(part) if isinstance(part, str) else part)
            _check_inputs(step, steps)
            if index == len(parts) - 1 and step.gives == "objects":
                raise ProgramError("the last step gives objects, not an answer")
        except ProgramError as error:
            text = part if isinstance(part, str) else f"{part.operation}: {part.argument}"
            raise ProgramError(f"step {index} ({text[:80]!r}): {error}") from None
        steps.append(step)
    return Program(tuple(steps))


def program_of(question: Question) -> Program:
    """A question's program, from whichever field it has. An error names the question."""
    source = question.semantic_str or question.semantic
    if not source:
        raise ProgramError(f"question {question.id!r} has no program (semantic or semanticStr)")
    try:
        return parse_program(source)
    except ProgramError as error:
        raise ProgramError(f"question {question.id!r}: {error}") from None


def _split(text: str) -> Step:
    found = _STEP.fullmatch(text)
    if found is None:
        raise ProgramError("expected 'operation: argument [inputs]'")
    operation, argument, inputs = found.groups()
    return Step(operation, argument, [int(i) for i in inputs.split(",")] if inputs else [])


def _typed_step(record: Step) -> ProgramStep:
    verb, _, detail = record.operation.strip().partition(" ")
    argument = record.argument.rstrip()
    shared: dict[str, Any] = {
        "inputs": tuple(record.dependencies),
        "padding": record.argument[len(argument) :],
    }
    if argument.endswith(")") and (found := _IDS.fullmatch(argument)):
        argument, shared["ids"] = found.groups()
    match verb, detail:
        case "select", "":
            return ops.Select(_needed(argument, "a name"), **shared)
        case "filter", _:
            return ops.Filter(detail, *_attribute(argument), **shared)
        case "relate", "":
            return ops.Relate(*_relation(argument), **shared)
        case "query", _:
            return ops.Query(_needed(argument or detail, "a type"), **shared)
        case "verify", "rel":
            return ops.VerifyRelation(*_relation(argument), **shared)
        case "verify", _:
            return ops.Verify(detail, *_attribute(argument), **shared)
        case "choose", "rel":
            name, predicates, role = _relation(argument)
            return ops.ChooseRelation(name, _options(predicates), role, **shared)
        case "choose", _ if detail and not argument and len(record.dependencies) == 2:
            return ops.Compare(detail, **shared)
        case "choose", _:
            return ops.Choose(detail, _options(argument), **shared)
        case "exist", "":
            return ops.Exist(**shared)
        case "and" | "or", "":
            return ops.Logic("and" if verb == "and" else "or", **shared)
        case "same" | "different", _:
            return ops.Same(_needed(detail or argument, "a type"), verb == "different", **shared)
        case "common", "":
            return ops.Common(**shared)
    raise ProgramError(f"unknown operation {record.operation[:40]!r}")


def _needed(text: str, what: str) -> str:
    if not text.strip():
        raise ProgramError(f"the argument needs {what}")
    return text


def _attribute(argument: str) -> tuple[str, bool]:
    negated = _NEGATED.fullmatch(argument)
    if not negated and argument.startswith("not("):
        raise ProgramError("'not(' is not closed")
    return _needed(negated[1] if negated else argument, "an attribute"), negated is not None


def _relation(argument: str) -> tuple[str, str, ops.Role]:
    parts = argument.split(",")
    if len(parts) != 3 or not all(parts) or parts[2] not in ("s", "o", "_"):
        raise ProgramError("expected 'name,predicate,role', where the role is s, o or _")
    return parts[0], parts[1], cast(ops.Role, parts[2])


def _options(argument: str) -> tuple[str, ...]:
    options = tuple(argument.split("|"))
    if len(options) < 2 or not all(options):
        raise ProgramError("expected options such as 'red|blue'")
    return options


def _check_inputs(step: ProgramStep, earlier: Sequence[ProgramStep]) -> None:
    if len(step.inputs) not in step.arity:
        wanted = " or ".join(map(str, step.arity))
        raise ProgramError(f"expected {wanted} input step(s), not {len(step.inputs)}")
    for index in step.inputs:
        if not 0 <= index < len(earlier):
            raise ProgramError(f"input {index} is not an earlier step")
        if earlier[index].gives != step.takes:
            raise ProgramError(
                f"it needs {_VALUE_NAMES[step.takes]}, but step {index} gives "
                f"{_VALUE_NAMES[earlier[index].gives]}"
            )
