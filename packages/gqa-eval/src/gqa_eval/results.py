"""What scoring returns: values for programs, tables for people."""

from dataclasses import dataclass
from typing import Any

import msgspec

from gqa_eval.errors import counted
from gqa_eval.intervals import Interval
from gqa_eval.metrics import Part
from gqa_eval.rules import described

FORMAT_VERSION = 1
METRICS = (
    "accuracy",
    "binary",
    "open",
    "consistency",
    "validity",
    "plausibility",
    "distribution",
    "grounding",
)
BREAKDOWNS = {
    "structural": "Structural type",
    "semantic": "Semantic type",
    "steps": "Steps",
    "words": "Words",
}


@dataclass(frozen=True)
class Scores:
    """Percentages, but for `distribution`. None is unavailable, and `unavailable` says why."""

    accuracy: float
    binary: float | None
    open: float | None
    consistency: float | None
    validity: float | None
    plausibility: float | None
    distribution: float | None
    grounding: float | None
    structural: dict[str, Part] | None
    semantic: dict[str, Part] | None
    steps: dict[str, Part] | None
    words: dict[str, Part] | None
    intervals: dict[str, Interval]
    unavailable: dict[str, str]
    questions: int  # Balanced ones, which are those that count.
    correct: int
    images: int
    unbalanced: int
    extra_predictions: int
    empty_predictions: int
    restored_ids: int  # Matched although one side had lost its leading zeros.
    near_misses: int  # Wrong only by case, outer spaces or a final stop.
    normalized_accuracy: float  # By the rule `normalize`, whichever rule was used.
    normalized: bool  # Whether the rule is another than the server's.
    rule: str
    form: str | None  # The tool that wrote the answers, where their form is a tool's own.

    def to_dict(self) -> dict[str, Any]:
        """What `gqa-eval score --json` prints."""
        return _as_json(self)

    def table(self) -> str:
        tool = f", on answers in {self.form}'s form" if self.form else ""
        lines = [f"Accuracy {self.accuracy:.2f} by {described(self.rule)}{tool}"]
        if self.near_misses:
            lines.append(f"Accuracy {self.normalized_accuracy:.2f} by {described('normalize')}")
        lines += [
            f"{counted(self.questions, 'balanced question')} about "
            f"{counted(self.images, 'image')}, {self.correct:,} correct",
            "",
            f"{'Metric':<18}{'Score':>7}   95% interval",
        ]
        for name in METRICS:
            if (value := getattr(self, name)) is None:
                lines.append(f"{name.title():<18}unavailable: {self.unavailable[name]}")
            elif name in self.intervals:
                low, high = self.intervals[name]
                lines.append(f"{name.title():<18}{value:7.2f}   {low:.2f} to {high:.2f}")
            else:
                lines.append(f"{name.title():<18}{value:7.2f}   (lower is better)")
        for name, title in BREAKDOWNS.items():
            if (parts := getattr(self, name)) is None:
                lines += ["", f"{title:<18}unavailable: {self.unavailable[name]}"]
            else:
                lines += ["", f"{title:<17}Accuracy   Questions"]
                lines += [f"  {k:<16}{p.accuracy:7.2f}   {p.count:9,}" for k, p in parts.items()]
        if notes := self._notes():
            lines += ["", *notes]
        return "\n".join(lines)

    def _notes(self) -> list[str]:
        notes = []
        if self.unbalanced:
            unbalanced = counted(self.unbalanced, "unbalanced question")
            notes.append(f"Left out of accuracy, as officially: {unbalanced}.")
        if self.extra_predictions:
            extra = counted(self.extra_predictions, "prediction")
            notes.append(f"Ignored {extra} for ids that are not among the questions.")
        if self.near_misses:
            notes.append(_near_misses(counted(self.near_misses, "prediction")))
        if self.empty_predictions:
            empty = counted(self.empty_predictions, "prediction")
            notes.append(f"Counted as wrong: {empty} with no text (empty, null or NaN).")
        if self.restored_ids:
            restored = counted(self.restored_ids, "id")
            notes.append(f"Matched {restored} whose leading zeros one of the files has lost.")
        return notes


@dataclass(frozen=True)
class Comparison:
    """Two accuracies on the same questions, and the paired interval of first minus second."""

    first: float
    second: float
    difference: float
    interval: Interval
    questions: int
    images: int
    only_first: int  # Questions that the first gets right and the second wrong.
    only_second: int
    near_misses: tuple[int, int]
    normalized_accuracies: tuple[float, float]
    normalized: bool
    rule: str

    def to_dict(self) -> dict[str, Any]:
        """What `gqa-eval compare --json` prints."""
        return _as_json(self)

    def table(self) -> str:
        low, high = self.interval
        if low <= 0 <= high:
            verdict = "The interval includes zero: these questions do not tell the two apart."
        else:
            verdict = f"The interval excludes zero: the {'first' if low > 0 else 'second'} leads."
        lines = [f"Accuracy {self.first:.2f} and {self.second:.2f} by {described(self.rule)}"]
        if any(self.near_misses):
            first, second = self.normalized_accuracies
            lines.append(f"Accuracy {first:.2f} and {second:.2f} by {described('normalize')}")
        lines += [
            f"{counted(self.questions, 'balanced question')} about {counted(self.images, 'image')}",
            "",
            f"First      {self.first:7.2f}   alone right on {self.only_first:,}",
            f"Second     {self.second:7.2f}   alone right on {self.only_second:,}",
            f"Difference {self.difference:+7.2f}   95% interval {low:+.2f} to {high:+.2f}",
            "",
            verdict,
        ]
        for side, count in zip(("first", "second"), self.near_misses, strict=True):
            if count:
                lines.append(_near_misses(f"{counted(count, 'prediction')} of the {side}"))
        return "\n".join(lines)


def _as_json(result: Scores | Comparison) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **msgspec.json.decode(msgspec.json.encode(result))}


def _near_misses(which: str) -> str:
    return f"{which} would match but for case, spaces or a final stop; --normalize accepts that."
