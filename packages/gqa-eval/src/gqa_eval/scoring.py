"""The library's calls: score one set of predictions, or compare two."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from gqa_data import Source, iter_choices, source_files

from gqa_eval import metrics
from gqa_eval.answer_key import Ids, Questions, read_key
from gqa_eval.errors import reading
from gqa_eval.grounding import AttentionForm, grounding
from gqa_eval.intervals import bootstrap
from gqa_eval.marking import Marks, Predictions, mark
from gqa_eval.results import BREAKDOWNS, Comparison, Scores

T = TypeVar("T")


@reading()
def score(
    questions: Questions,
    predictions: Predictions,
    *,
    choices: Source | None = None,
    scene_graphs: str | Path | None = None,
    attentions: str | Path | None = None,
    attention_form: AttentionForm | None = None,
    ids: Ids | None = None,
    normalize: bool = False,
    seed: int = 0,
) -> Scores:
    """Every official metric that the inputs allow, over the balanced questions (among `ids`).

    `questions` are files, a folder of shards or records; `predictions` a file or id -> answer.
    """
    _find_first(predictions, choices, scene_graphs, attentions)
    key = read_key(questions, ids, normalize=normalize)
    marked = mark(key, predictions, normalize=normalize)
    unavailable: dict[str, str] = {}

    def attempt(name: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except metrics.Unavailable as reason:
            unavailable[name] = str(reason)
            return None

    listed = cache(partial(metrics.among_choices, key, marked, choices, normalize=normalize))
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
        extra_predictions=marked.extra,
        near_misses=marked.near_misses,
        normalized=normalize,
    )


@reading()
def compare(
    questions: Questions,
    first: Predictions,
    second: Predictions,
    *,
    ids: Ids | None = None,
    normalize: bool = False,
    seed: int = 0,
) -> Comparison:
    """The difference in accuracy, with an interval that resamples the same images for both."""
    _find_first(first, second)
    key = read_key(questions, ids, normalize=normalize)
    one, two = (mark(key, predictions, normalize=normalize) for predictions in (first, second))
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
        normalized=normalize,
    )


@reading()
def check_scorable(questions: Questions, choices: Source | None = None) -> None:
    """Raise now what `score` would raise for these files later, whatever the predictions.

    It reads each file once. A metric that would only be unavailable is no error.
    """
    _find_first(choices)
    read_key(questions, None, normalize=False)
    for _ in iter_choices(choices or ()):
        pass


def _percent(marks: Marks) -> float:
    return float(np.nanmean(marks)) * 100


def _find_first(*inputs: object) -> None:
    """Report a mistyped path before reading gigabytes, and even if no metric comes to need it."""
    for given in inputs:
        if isinstance(given, str | Path | list | tuple):
            source_files(given)
