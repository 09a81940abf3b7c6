"""The official metrics on answers. Each needs all of its input, or raises `Unavailable`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from gqa_data import Source, iter_choices

from gqa_eval.answer_key import AnswerKey, Row
from gqa_eval.errors import counted, examples
from gqa_eval.marking import Marked, Marks

_OFFICIAL_NAMES = {
    "structural": "types.structural",
    "semantic": "types.semantic",
    "detailed": "types.detailed",
    "groups": "groups",
    "entailed": "entailed",
    "steps": "semantic",
    "whole_scene": "semantic",
    "objects": "annotations",
}
# "What do the two have in common?" takes these answers, whatever the choices file lists.
_COMMON_CHOICES = ("color", "material", "shape")


class Unavailable(Exception):
    """A metric cannot be computed. The message says why, and which file would supply it."""


def column(rows: Sequence[Row], field: str) -> list[Any]:
    """A field of every row, provided that every row has it."""
    values = [getattr(row, field) for row in rows]
    if lacking := values.count(None):
        raise Unavailable(absence(field, lacking, len(rows)))
    return values


def absence(field: str, lacking: int, questions: int) -> str:
    return (
        f"`{_OFFICIAL_NAMES[field]}` is absent from {lacking:,} of "
        f"{counted(questions, 'question')}; the official *_questions.json has it"
    )


def require_none(lacking: Collection[str], what: str, noun: str, remedy: str) -> None:
    if lacking:
        raise Unavailable(
            f"no {what} for {counted(len(lacking), noun)} {examples(lacking)}; {remedy}"
        )


def by_openness(key: AnswerKey, marked: Marked, *, is_open: bool) -> Marks:
    """Open questions are those of structural type `query`; all others count as binary."""
    applies = np.array([kind == "query" for kind in column(key.rows, "structural")]) == is_open
    if not applies.any():
        raise Unavailable(f"no question is {'open' if is_open else 'binary'}")
    return np.where(applies, marked.correct, np.nan)


def consistency(key: AnswerKey, marked: Marked) -> Marks:
    """For each right answer, the accuracy on the questions that it entails."""
    entailed: list[tuple[str, ...]] = column(key.rows, "entailed")
    needed = dict.fromkeys(other for others in entailed for other in others)
    require_none(
        [other for other in needed if key.answers.get(other) is None],
        "record with an answer",
        "entailed question",
        "give *_all_questions.json as the questions",
    )
    asked = key.answers if key.subset is None else needed
    require_none(
        [other for other in asked if other not in marked.predictions],
        "prediction",
        "question",
        "predict the unbalanced questions of *_all_questions.json too",
    )
    marks, rewrite = np.full(len(key.rows), np.nan), marked.rewrite
    for index in np.flatnonzero(marked.correct).tolist():
        if others := entailed[index]:
            right = sum(
                rewrite(marked.predictions[other]) == rewrite(key.answers[other] or "")
                for other in others
            )
            marks[index] = right / len(others)
    if np.isnan(marks).all():
        raise Unavailable("no question that was answered correctly entails another")
    return marks


def among_choices(key: AnswerKey, marked: Marked, choices: Source | None) -> dict[str, Marks]:
    """Whether each prediction is `valid`, and `plausible`, in one pass; NaN without such a list."""
    if not choices:
        raise Unavailable("needs --choices: *_choices.json from eval.zip (train and val only)")
    templates = column(key.rows, "detailed")
    places = {row.id: index for index, row in enumerate(key.rows)}
    marks = {kind: np.full(len(key.rows), np.nan) for kind in ("valid", "plausible")}
    for question_id, listed in iter_choices(choices):
        if (index := places.get(question_id)) is None:
            continue
        for kind, values in marks.items():
            allowed = _COMMON_CHOICES if "Common" in templates[index] else getattr(listed, kind)
            if allowed is not None:
                values[index] = marked.given[index] in map(marked.rewrite, allowed)
    return marks


def with_every_list(key: AnswerKey, listed: dict[str, Marks], kind: str) -> Marks:
    require_none(
        [key.rows[index].id for index in np.flatnonzero(np.isnan(listed[kind]))],
        f"`{kind}` choices",
        "question",
        "give this split's *_choices.json from eval.zip",
    )
    return listed[kind]


def distribution(key: AnswerKey, marked: Marked) -> float:
    """Chi-square of predicted against true answer counts in each global group, over 100."""
    true: dict[str, Counter[str]] = defaultdict(Counter)
    predicted: dict[str, Counter[str]] = defaultdict(Counter)
    for groups, row, given in zip(column(key.rows, "groups"), key.rows, marked.given, strict=True):
        if (group := groups.global_) is not None:  # Real files also have a group named "".
            true[group][marked.rewrite(row.answer)] += 1
            predicted[group][given] += 1
    if not true:
        raise Unavailable("no question belongs to a global group")
    weighted = sum(
        counts.total() * sum((predicted[group][a] - n) ** 2 / n for a, n in counts.items())
        for group, counts in true.items()
    )
    return weighted / sum(counts.total() for counts in true.values()) / 100
