"""Scores every labelled split that a run predicted, and sums the run up."""

from pathlib import Path

from gqa_data import DataFolder
from gqa_eval import score

from gqa_challenge.cache import Cache
from gqa_challenge.manifest import (
    METRICS,
    MODEL,
    SUBMISSION_FILE,
    VAL_PREDICTIONS,
    Manifest,
    Result,
    write_json,
)
from gqa_challenge.plan import Plan
from gqa_challenge.prepare import Tables
from gqa_challenge.questions import question_table
from gqa_challenge.splits import SUBMISSION, tier


def score_run(
    plan: Plan, data: DataFolder, tables: Tables, cache: Cache, out: Path
) -> dict[str, Result]:
    jobs = {plan.val: (plan.val, VAL_PREDICTIONS)} | {
        name: (questions, SUBMISSION_FILE)
        for name, questions in _submitted(plan, data, tables, cache).items()
    }
    results = {}
    for name, (questions, predictions) in jobs.items():
        choices = data.choices_files(questions) or None
        scores = score(data.question_files(questions), out / predictions, choices=choices)
        file = METRICS if name == plan.val else f"metrics_{name}.json"
        write_json(out / file, scores.to_dict())
        results[name] = Result(scores.accuracy, scores.intervals.get("accuracy"), file)
    return results


def _submitted(plan: Plan, data: DataFolder, tables: Tables, cache: Cache) -> dict[str, str]:
    """The labelled splits inside the submission, each with the questions that score it.

    Accuracy counts balanced questions either way; the _all questions add consistency.
    """
    train, _, test = tables
    if plan.test != SUBMISSION:
        twin = plan.test.endswith("_all") and plan.val == f"{tier(plan.test)}_balanced"
        return {plan.val if twin else plan.test: plan.test} if test.labelled else {}
    found, answered = {}, set(test.ids())
    for name, dense in (("val_balanced", "val_all"), ("testdev_balanced", "testdev_all")):
        if data.has_split(name):
            table = question_table(data.question_files(name), cache, progress=False)
            unseen = set(train.image_ids).isdisjoint(table.image_ids)
            if table.labelled and unseen and answered.issuperset(table.ids()):
                found[name] = dense if data.has_split(dense) else name
    return found


def summary(manifest: Manifest, out: Path) -> str:
    plan = manifest.plan
    lines = [f"Setting     {plan}"]
    for split, result in manifest.results.items():
        spread = " (95%: {:.2f} to {:.2f})".format(*result.interval) if result.interval else ""
        kind = "Toy score" if plan.toy else "Accuracy"
        lines.append(f"{kind:<12}{result.accuracy:.2f}% on {split}{spread}")
    if plan.toy:
        fit = "toy questions, not for upload"
    elif plan.test == SUBMISSION:
        fit = "fit to upload"
    else:
        fit = f"the server needs {SUBMISSION}"
    return "\n".join(
        [
            *lines,
            f"Submission  {out / SUBMISSION_FILE}: "
            f"{manifest.predictions:,} predictions for {plan.test}; {fit}",
            f"Metrics     {out / METRICS}",
            f"Model       {out / MODEL}",
        ]
    )
