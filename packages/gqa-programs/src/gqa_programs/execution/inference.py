"""Probabilistic reasoning on a graph that may be wrong or incomplete."""

from typing import Any

from gqa_programs import steps as ops
from gqa_programs.execution import open_answers, yes_no
from gqa_programs.execution.beliefs import Beliefs
from gqa_programs.execution.candidates import (
    Candidates,
    filtered,
    related,
    select,
    with_usual_names,
)
from gqa_programs.program import Program

Value = Candidates | open_answers.Answers | float


def infer(program: Program, beliefs: Beliefs) -> list[Value]:
    """Each step's candidates, weighted answers, or probability of "yes"."""
    values: list[Any] = []
    for step in program.steps:
        if isinstance(step, ops.Select):
            values.append(select(beliefs, step.name))
            continue
        first, last = values[step.inputs[0]], values[step.inputs[-1]]
        value: Value
        match step:
            case ops.Filter():
                value = filtered(first, step)
            case ops.Relate():
                value = with_usual_names(related(first, step.name, step.predicate, step.role))
            case ops.Query():
                value = open_answers.query(first, step.type)
            case ops.Exist():
                value = yes_no.exists(first)
            case ops.Logic():
                value = yes_no.combine(first, last, step.operator)
            case ops.Verify():
                value = yes_no.verify(first, step)
            case ops.VerifyRelation():
                value = yes_no.exists(related(first, step.name, step.predicate, step.role))
            case ops.Choose():
                value = open_answers.choose(first, step)
            case ops.ChooseRelation():
                value = open_answers.choose_relation(first, step)
            case ops.Same():
                same = (
                    yes_no.all_same(first, step.type)
                    if len(step.inputs) == 1
                    else yes_no.same(first, last, step.type)
                )
                value = 1 - same if step.negated else same
            case ops.Common():
                value = open_answers.common(first, last)
            case ops.Compare():
                value = open_answers.compare(first, last, step.comparative)
        values.append(value)
    return values
