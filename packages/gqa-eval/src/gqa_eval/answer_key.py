"""The answer key: the little that scoring keeps of each question as the file streams by."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from sys import intern
from typing import cast

from gqa_data import Groups, Question, Source, read_ids, read_questions
from msgspec import Struct

from gqa_eval.errors import EvalError, counted, examples

Questions = Source | Iterable[Question]
Ids = str | Path | Iterable[str]

# The official script takes steps with these texts to add no reasoning.
_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")


class Row(Struct, gc=False):
    """A question that counts. None marks what its record lacks."""

    id: str
    image_id: str
    answer: str
    words: int
    steps: int | None
    structural: str | None
    semantic: str | None
    detailed: str | None
    groups: Groups | None
    entailed: tuple[str, ...] | None  # Without the question itself.
    objects: tuple[str, ...] | None  # Those that the question and its full answer point to.
    whole_scene: bool | None


@dataclass(frozen=True)
class AnswerKey:
    rows: list[Row]  # The balanced questions, of the subset if there is one.
    answers: dict[str, str | None]  # Every question, since any may be entailed.
    subset: list[str] | None


def normalized(answer: str) -> str:
    """An answer without its case, outer spaces and final stop."""
    return answer.strip().removesuffix(".").rstrip().lower()


def sort_source(questions: Questions) -> tuple[list[str | Path], Iterator[Question]]:
    """Tell paths from records: one of the two results is empty."""
    if isinstance(questions, str | Path):
        return [questions], iter(())
    rest = iter(questions)
    first = next(rest, None)
    everything = rest if first is None else chain([first], rest)
    if isinstance(first, str | Path):
        return cast("list[str | Path]", list(everything)), iter(())
    return [], cast("Iterator[Question]", everything)


def read_key(questions: Questions, ids: Ids | None, *, normalize: bool) -> AnswerKey:
    paths, records = sort_source(questions)
    name = ", ".join(map(str, paths)) or "questions"
    if isinstance(ids, str | Path):
        ids = read_ids(ids)
    subset = None if ids is None else dict.fromkeys(ids)
    rows = []
    answers: dict[str, str | None] = {}
    unlabelled = []
    for question in chain(read_questions(paths), records):
        if question.id in answers:
            raise EvalError(f"{name}: question {question.id!r} appears twice; give each once")
        answer = question.answer
        if answer is not None:
            answer = intern(normalized(answer) if normalize else answer)
        answers[question.id] = answer
        if question.is_balanced and (subset is None or question.id in subset):
            if answer is None:
                unlabelled.append(question.id)
            else:
                rows.append(_row(question, answer))
    if unknown := [key for key in subset or () if key not in answers]:
        raise EvalError(
            f"{name}: lacks {counted(len(unknown), 'id')} of the subset {examples(unknown)}; "
            "give the questions that the subset was drawn from"
        )
    if unlabelled:
        raise EvalError(
            f"{name}: no answer for {counted(len(unlabelled), 'balanced question')} "
            f"{examples(unlabelled)}; only the server can score the test, challenge and "
            "submission splits, and `gqa-eval check` checks a file for it"
        )
    if not rows:
        where = "" if subset is None else " in the subset"
        raise EvalError(
            f"{name}: no balanced question{where}, so there is nothing to score; accuracy counts "
            "only the questions whose `isBalanced` is true or absent"
        )
    return AnswerKey(rows, answers, None if subset is None else list(subset))


def _row(question: Question, answer: str) -> Row:
    types, groups, pointers = question.types, question.groups, question.annotations
    program = _program(question)
    steps = whole_scene = entailed = objects = None
    if program is not None:
        steps = sum(not any(text in step for text in _UNCOUNTED_STEPS) for step in program)
        whole_scene = any(step.strip() == "select: scene" for step in program)
    if question.entailed is not None:
        entailed = tuple(other for other in question.entailed if other != question.id)
    if pointers is not None:
        objects = tuple(map(intern, {*pointers.question.values(), *pointers.full_answer.values()}))
    return Row(
        id=question.id,
        image_id=intern(question.image_id),
        answer=answer,
        words=len(question.question.split()),
        steps=steps,
        structural=_shared(types.structural) if types else None,
        semantic=_shared(types.semantic) if types else None,
        detailed=_shared(types.detailed) if types else None,
        groups=Groups(_shared(groups.global_)) if groups else None,
        entailed=entailed,
        objects=objects,
        whole_scene=whole_scene,
    )


def _program(question: Question) -> list[str] | None:
    """Each step as "operation: argument". `semanticStr` holds the same text, joined by arrows."""
    if question.semantic is not None:
        return [f"{step.operation}: {step.argument}" for step in question.semantic]
    return question.semantic_str.split("->") if question.semantic_str else None


def _shared(text: str | None) -> str | None:
    return None if text is None else intern(text)
