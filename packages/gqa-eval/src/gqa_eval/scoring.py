"""The library's calls: score one set of predictions, or compare two."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from gqa_data import AnswerSource, Source, iter_choices, read_answers, source_files

from gqa_eval import metrics
from gqa_eval.alignment import align
from gqa_eval.answer_key import Ids, Questions, read_key
from gqa_eval.errors import reading
from gqa_eval.grounding import AttentionForm, grounding
from gqa_eval.intervals import bootstrap
from gqa_eval.marking import Marks, mark
from gqa_eval.results import BREAKDOWNS, Comparison, Scores
from gqa_eval.rules import RULES, Rewrite, chosen_rule, most_lenient

T = TypeVar("T")


@reading()
def score(
    questions: Questions,
    predictions: AnswerSource,
    *,
    choices: Source | None = None,
    scene_graphs: str | Path | None = None,
    attentions: str | Path | None = None,
    attention_form: AttentionForm | None = None,
    ids: Ids | None = None,
    rule: str | Rewrite | None = None,
    normalize: bool | Rewrite | None = None,
    seed: int = 0,
) -> Scores:
    """Every official metric that the inputs allow, over the balanced questions (among `ids`).

    `questions` are files, a folder of shards or records; `predictions` a file or id -> answer.
    """
    asked = chosen_rule(rule, normalize)
    _find_first([predictions], choices, scene_graphs, attentions)
    key = read_key(questions, ids)
    aligned = align(key, read_answers(predictions))
    used = asked or RULES[aligned.form.rule]
    marked = mark(key, aligned, used)
    unavailable: dict[str, str] = {}

    def attempt(name: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except metrics.Unavailable as reason:
            unavailable[name] = str(reason)
            return None

    listed = cache(partial(metrics.among_choices, key, marked, choices))
    averaged: dict[str, Callable[[], Marks]] = {
        "accuracy": lambda: marked.correct,
        "binary": lambda: metrics.by_openness(key, marked, is_open=False),
        "open": lambda: metrics.by_openness(key, marked, is_open=True),
        "consistency": lambda: metrics.consistency(key, marked),
        "validity": lambda: metrics.with_every_list(key, listed(), "valid"),
        "plausibility": lambda: metrics.with_every_list(key, listed(), "plausible"),
        "grounding": lambda: grounding(key, scene_graphs, attentions, attention_form),
    }
    marks = {name: m for name, f in averaged.items() if (m := attempt(name, f)) is not None}
    means = {name: _percent(values) for name, values in marks.items()}
    parts = {
        name: attempt(name, partial(metrics.breakdown, key, marked, name)) for name in BREAKDOWNS
    }
    image_ids = [row.image_id for row in key.rows]
    return Scores(
        accuracy=means["accuracy"],
        binary=means.get("binary"),
        open=means.get("open"),
        consistency=means.get("consistency"),
        validity=means.get("validity"),
        plausibility=means.get("plausibility"),
        distribution=attempt("distribution", lambda: metrics.distribution(key, marked)),
        grounding=means.get("grounding"),
        structural=parts["structural"],
        semantic=parts["semantic"],
        steps=parts["steps"],
        words=parts["words"],
        intervals=bootstrap(image_ids, marks, seed),
        unavailable=unavailable,
        questions=len(key.rows),
        correct=int(marked.correct.sum()),
        images=len(set(image_ids)),
        unbalanced=len(key.answers if key.subset is None else key.subset) - len(key.rows),
        extra_predictions=sum(i not in key.answers for i in aligned.predictions),
        empty_predictions=sum(not aligned.predictions[row.id].strip() for row in key.rows),
        restored_ids=aligned.restored_ids,
        near_misses=marked.near_misses,
        normalized_accuracy=marked.normalized_accuracy,
        normalized=used.name != "exact",
        rule=used.name,
        form=aligned.form.tool,
    )


@reading()
def compare(
    questions: Questions,
    first: AnswerSource,
    second: AnswerSource,
    *,
    ids: Ids | None = None,
    rule: str | Rewrite | None = None,
    normalize: bool | Rewrite | None = None,
    seed: int = 0,
) -> Comparison:
    """The difference in accuracy, with an interval that resamples the same images for both."""
    asked = chosen_rule(rule, normalize)
    _find_first([first, second])
    key = read_key(questions, ids)
    sides = [align(key, read_answers(predictions)) for predictions in (first, second)]
    # One rule for both, or the same answers in two forms would differ.
    used = asked or most_lenient(*(side.form.rule for side in sides))
    one, two = (mark(key, side, used) for side in sides)
    lead = one.correct - two.correct
    image_ids = [row.image_id for row in key.rows]
    return Comparison(
        first=_percent(one.correct),
        second=_percent(two.correct),
        difference=_percent(lead),
        interval=bootstrap(image_ids, {"lead": lead}, seed, widest=(-100.0, 100.0))["lead"],
        questions=len(key.rows),
        images=len(set(image_ids)),
        only_first=int((lead > 0).sum()),
        only_second=int((lead < 0).sum()),
        near_misses=(one.near_misses, two.near_misses),
        normalized_accuracies=(one.normalized_accuracy, two.normalized_accuracy),
        normalized=used.name != "exact",
        rule=used.name,
    )


@reading()
def check_scorable(questions: Questions, choices: Source | None = None) -> None:
    """Raise now what `score` would raise for these files later, whatever the predictions.

    It reads each file once. A metric that would only be unavailable is no error.
    """
    _find_first([], choices)
    read_key(questions)
    for _ in iter_choices(choices or ()):
        pass


def _percent(marks: Marks) -> float:
    return float(np.nanmean(marks)) * 100


def _find_first(predictions: list[AnswerSource], *files: Source | None) -> None:
    """Report a mistyped path before reading gigabytes, and even if no metric comes to need it."""
    for given in (*(p for p in predictions if isinstance(p, str | Path)), *files):
        if given is not None:
            source_files(given)
