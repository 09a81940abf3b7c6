"""What a study found, as study.json holds it. Accuracies and gaps are in percent."""

from dataclasses import dataclass, field
from typing import Literal

from gqa_challenge.study.grid import Setting

FORMAT_VERSION = 1
Interval = tuple[float, float]


@dataclass(frozen=True)
class TypeAccuracy:
    accuracy: float
    questions: int


@dataclass(frozen=True)
class Score:
    accuracy: float  # the mean over seeds
    interval: Interval
    by_seed: list[float]
    questions: int
    images: int
    types: dict[str, dict[str, TypeAccuracy]]  # structural and semantic, where questions have them


@dataclass(frozen=True)
class BranchAblation:
    """One pass over the val split."""

    accuracy: float
    without: dict[str, float]  # by branch, with its logits left out; empty for a single branch
    threshold: float | None = None  # these two for statistical knowledge alone
    mean_words: float | None = None


@dataclass(frozen=True)
class Row:
    setting: Setting
    status: Literal["finished", "unfinished", "unavailable"]
    reason: str | None = None  # why there is no score
    sight: str | None = None  # what the model is shown, in words
    cells: list[str] = field(default_factory=list)
    scores: dict[str, Score] = field(default_factory=dict)  # by split
    unscored: dict[str, str] = field(default_factory=dict)  # by split, why not
    worth: BranchAblation | None = None


@dataclass(frozen=True)
class Gap:
    """`first` minus `second` on the val split, with a paired interval."""

    first: Setting
    second: Setting
    difference: float
    interval: Interval


@dataclass(frozen=True)
class Gaps:
    knowledge: list[Gap]
    reasoner: list[Gap]
    graph: list[Gap]


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["supported", "not supported", "inconclusive", "withheld", "no evidence"]
    text: str
    missing: list[Setting]


@dataclass(frozen=True)
class StudyResults:
    data: str
    toy: bool
    preset: str
    overrides: dict[str, object]  # of the preset
    train: tuple[str, ...]
    splits: list[str]  # the val split first
    seeds: tuple[int, ...]
    rows: list[Row]
    gaps: Gaps
    verdict: Verdict
    notes: list[str]
    format_version: int = FORMAT_VERSION

    @property
    def val(self) -> str:
        return self.splits[0]
