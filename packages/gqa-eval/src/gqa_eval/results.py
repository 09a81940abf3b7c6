"""What scoring returns: values for programs, tables for people."""

from dataclasses import asdict, dataclass
from typing import Any

from gqa_eval.errors import counted
from gqa_eval.intervals import Interval
from gqa_eval.metrics import Part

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
_NORMALIZED = "Case, outer spaces and final stops were ignored; the official score does not."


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
    near_misses: int  # Wrong only by case, outer spaces or a final stop.
    normalized: bool

    def to_dict(self) -> dict[str, Any]:
        """What `gqa-eval score --json` prints."""
        intervals = {name: list(interval) for name, interval in self.intervals.items()}
        return {"format_version": FORMAT_VERSION, **asdict(self), "intervals": intervals}

    def table(self) -> str:
        lines = [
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
        if self.normalized:
            notes.append(_NORMALIZED)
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
    normalized: bool

    def to_dict(self) -> dict[str, Any]:
        """What `gqa-eval compare --json` prints."""
        pairs = {"interval": list(self.interval), "near_misses": list(self.near_misses)}
        return {"format_version": FORMAT_VERSION, **asdict(self), **pairs}

    def table(self) -> str:
        low, high = self.interval
        if low <= 0 <= high:
            verdict = "The interval includes zero: these questions do not tell the two apart."
        else:
            verdict = f"The interval excludes zero: the {'first' if low > 0 else 'second'} leads."
        lines = [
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
        if self.normalized:
            lines.append(_NORMALIZED)
        return "\n".join(lines)


def _near_misses(which: str) -> str:
    return f"{which} would match but for case, spaces or a final stop; --normalize accepts that."
