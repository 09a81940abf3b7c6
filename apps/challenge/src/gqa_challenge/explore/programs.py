"""A program's steps on the graph that the run saw and on the true graph, and what they suggest.

Nothing here depends on where the program comes from.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

from gqa_programs import Executor, Program, steps

from gqa_challenge.explore.graphs import Graph

_SHOWN = 12  # objects or answers of one step
_SAME_OBJECT = 0.3  # the IoU of two boxes; detected boxes are loose, and true ones are too

# Where a wrong answer probably comes from. "unknown" is "graph" or "program", without a true graph.
Cause = Literal["reasoner", "graph", "program", "unknown"]


@dataclass(frozen=True)
class TitledProgram:
    title: str
    note: str  # what the program has to do with the run's answer
    program: Program


@dataclass(frozen=True)
class Found:
    name: str
    box: list[float]
    probability: float


@dataclass(frozen=True)
class StepView:
    objects: list[Found]  # the most probable; a step that answers has those of its inputs
    count: int  # of all its objects
    answers: list[tuple[str, float]]  # empty for a step that only finds objects


@dataclass(frozen=True)
class Trace:
    """One execution."""

    graph: str  # its title
    exact: bool
    answer: str
    steps: list[StepView]


@dataclass(frozen=True)
class ProgramView:
    title: str
    note: str
    steps: list[tuple[str, str]]  # operation and argument; #1 is the result of the first step
    seen: Trace | None
    true: Trace | None  # the same as `seen` is left out
    differs_at: int | None  # the first step, from 0, at which the two traces part
    cause: Cause | None  # None unless the run's answer is known to be wrong


def view_program(
    titled: TitledProgram,
    executor: Executor,
    seen: Graph | None,
    true: Graph | None,
    missed_answer: str | None,
) -> ProgramView:
    """`missed_answer` is the true answer, where the run gave another.

    For a run that reads true graphs, `seen` and `true` are one object.
    """
    program = titled.program.canonical()
    on_seen = _trace(program, executor, seen) if seen else None
    other = _trace(program, executor, true) if true and true is not seen else None
    on_true = on_seen if true is seen else other
    return ProgramView(
        titled.title,
        titled.note,
        [_wording(step, index) for index, step in enumerate(program.steps)],
        on_seen,
        other,
        _first_difference(on_seen, on_true) if on_seen and on_true else None,
        _cause(on_seen, on_true, missed_answer) if on_seen and missed_answer else None,
    )


def _trace(program: Program, executor: Executor, graph: Graph) -> Trace:
    execution = executor.prepare(graph.graph).run(program)
    views = []
    for step, result in zip(program.steps, execution.steps, strict=True):
        objects = [
            Found(graph.graph.objects[key].name, graph.box(key), probability)
            for key, probability in islice(result.objects.items(), _SHOWN)
        ]
        if isinstance(step, steps.Select) and step.name == "scene" and not objects:
            objects = [Found("whole image", [0, 0, 1, 1], 1)]
        answers = list(islice(result.answers.items(), _SHOWN))
        views.append(StepView(objects, len(result.objects), answers))
    return Trace(graph.title, execution.exact, execution.answer, views)


def _cause(seen: Trace, true: Trace | None, answer: str) -> Cause:
    if seen.answer == answer:
        return "reasoner"
    if true is None:
        return "unknown"
    return "graph" if true.answer == answer else "program"


def _first_difference(seen: Trace, true: Trace) -> int | None:
    pairs = enumerate(zip(seen.steps, true.steps, strict=True))
    return next((index for index, pair in pairs if not _agree(*pair)), None)


def _agree(seen: StepView, true: StepView) -> bool:
    """The same best answer, or a best object that lies where a true one does."""
    if seen.answers:
        return seen.answers[0][0] == true.answers[0][0]
    if not true.objects:
        return sum(found.probability for found in seen.objects) < 0.5
    best = seen.objects[:1]
    return any(_iou(a.box, b.box) >= _SAME_OBJECT for a in best for b in true.objects)


def _iou(a: list[float], b: list[float]) -> float:
    def area(x1: float, y1: float, x2: float, y2: float) -> float:
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return 1.0 if a == b else shared / max(area(*a) + area(*b) - shared, 1e-12)


def _wording(step: steps.ProgramStep, place: int) -> tuple[str, str]:
    """GQA's own words, with a relation in reading order: `man,wearing,s` is `man wearing #1`."""
    operation, argument = step.written()
    inputs = ", ".join(f"#{index + 1}" for index in step.inputs)
    if isinstance(step, steps.Relate | steps.VerifyRelation | steps.ChooseRelation):
        predicate = argument.split(",")[1].replace("|", " | ")
        parts = ["anything" if step.name == "_" else step.name, predicate, inputs]
        return operation, " ".join(parts if step.role == "s" else reversed(parts))
    if step.inputs == (place - 1,):  # it goes without saying that a step reads the one above
        inputs = ""
    argument = "" if argument == "?" else argument.replace("|", " | ")
    return operation, f"{argument} ({inputs})" if argument and inputs else argument or inputs
