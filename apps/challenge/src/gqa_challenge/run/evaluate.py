"""Scores every labelled split that a run predicted, and sums the run up."""

from dataclasses import replace
from pathlib import Path

from gqa_data import SUBMISSION_QUESTIONS, split_tier
from gqa_eval import score

from gqa_challenge.data.generated import GENERATED_VAL
from gqa_challenge.data.questions import SUBMISSION, TESTDEV, question_table
from gqa_challenge.engine.curves import CURVES_PICTURE
from gqa_challenge.run import manifest as files
from gqa_challenge.run.job import Job
from gqa_challenge.run.manifest import Manifest, Result, write_json
from gqa_challenge.run.plan import Plan


def scored_splits(job: Job) -> dict[str, str]:
    """The labelled splits inside the submission, each with the questions that score it.

    Accuracy counts balanced questions either way; the _all questions add consistency.
    """
    plan, data, test = job.plan, job.data, job.tables[2]
    if plan.test != SUBMISSION:
        twin = plan.test.endswith("_all") and plan.val == f"{split_tier(plan.test)}_balanced"
        twin = twin and not plan.limit
        return {plan.val if twin else plan.test: plan.test} if test.labelled else {}
    found, answered = {}, set(test.ids())
    for name, dense in (("val_balanced", "val_all"), (TESTDEV, "testdev_all")):
        if data.has_split(name):
            table = question_table(data.question_files(name), job.cache)
            unseen = job.trained_on.isdisjoint(table.image_ids)
            if table.labelled and unseen and answered.issuperset(table.ids()):
                whole = data.has_split(dense) and answered.issuperset(
                    question_table(data.question_files(dense), job.cache).ids()
                )
                found[name] = dense if whole else name
    return found


def evaluate(job: Job) -> None:
    """Writes the metrics, and then the manifest that calls the run finished."""
    plan, data, out = job.plan, job.data, job.out
    inputs = {plan.val: (plan.val, files.VAL_PREDICTIONS)}
    inputs |= {name: (split, files.SUBMISSION_FILE) for name, split in scored_splits(job).items()}
    results = {}
    for name, (split, predictions) in inputs.items():
        choices = data.choices_files(split) or None
        scores = score(
            data.question_files(split), out / predictions, choices=choices, partial=bool(plan.limit)
        )
        file = files.METRICS if name == plan.val else f"metrics_{name}.json"
        write_json(out / file, scores.to_dict())
        results[name] = Result(scores.accuracy, scores.intervals.get("accuracy"), file)
    replace(Manifest.load(out), results=results, predictions=len(job.tables[2])).save(out)
    (out / files.CHECKPOINT).unlink(missing_ok=True)


def caveat(plan: Plan, split: str) -> str | None:
    """What a reader must know before comparing this split's score with another."""
    if split == GENERATED_VAL:
        return "generated questions, which compare with no score on real ones"
    held_out = split_tier(split) in ("testdev", "test", "challenge")
    if plan.input.needs("features") and not plan.toy and not held_out:
        return "too high, if the extractor of the features trained on these images, as GQA's did"
    return None


def summary(out: Path) -> str:
    """About the stored run, whatever machine reads it. Testdev comes first."""
    manifest = Manifest.load(out)
    plan = manifest.plan
    lines = [f"Setting     {plan}"]
    if manifest.hardware:
        lines.append(f"Trained on  {'; then '.join(manifest.hardware)}")
    for split in sorted(manifest.results, key=lambda split: not split.startswith("testdev")):
        result, note = manifest.results[split], caveat(plan, split)
        spread = " (95%: {:.2f} to {:.2f})".format(*result.interval) if result.interval else ""
        kind = "Toy score" if plan.toy else "Accuracy"
        lines.append(
            f"{kind:<12}{result.accuracy:.2f}% on {split}{spread}" + (f"; {note}" if note else "")
        )
    if plan.toy:
        fit = "toy questions, not for upload"
    elif plan.test == SUBMISSION and manifest.predictions == SUBMISSION_QUESTIONS:
        fit = "fit to upload"
    else:
        fit = f"the server needs all {SUBMISSION_QUESTIONS:,} questions of {SUBMISSION}"
    return "\n".join(
        [
            *lines,
            f"Submission  {out / files.SUBMISSION_FILE}: "
            f"{manifest.predictions:,} predictions for {plan.test}; {fit}",
            f"Metrics     {out / files.METRICS}",
            *([f"Curves      {out / CURVES_PICTURE}"] if (out / CURVES_PICTURE).exists() else []),
            f"Model       {out / files.MODEL}",
        ]
    )
