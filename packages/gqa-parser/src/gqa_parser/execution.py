"""Runs all of a question's programs, and sums their answers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gqa_programs import Execution, PreparedGraph, Program

from gqa_parser.parsing.parser import Parse

_NEGLIGIBLE = 0.02  # a program with less than this share of the best one's probability is not run


class Outcome(NamedTuple):
    program: Program  # the most probable one
    execution: Execution  # of that program
    probabilities: dict[str, float]
    confidence: float


def execute(graph: PreparedGraph, parses: Sequence[Parse]) -> Outcome:
    """`parses` has at least one program, the best first."""
    kept = [parse for parse in parses if parse.probability >= _NEGLIGIBLE * parses[0].probability]
    executions = [graph.run(parse.program) for parse in kept]
    weights: dict[str, float] = defaultdict(float)
    for parse, execution in zip(kept, executions, strict=True):
        for answer, probability in execution.probabilities.items():
            weights[answer] += parse.probability * probability
    confidence = min(sum(parse.probability for parse in kept), 1.0)
    return Outcome(kept[0].program, executions[0], normalized(weights), confidence)


def normalized(weights: Mapping[str, float]) -> dict[str, float]:
    """Probabilities, the highest first. Ties go by the alphabet, as in the executor."""
    total = sum(weights.values())
    return {a: w / total for a, w in sorted(weights.items(), key=lambda item: (-item[1], item[0]))}
