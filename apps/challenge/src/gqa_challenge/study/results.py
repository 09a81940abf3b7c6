"""What a study found, as study.json holds it. Accuracies and gaps are in percent."""

from dataclasses import dataclass, field
from typing import Literal

from gqa_knowledge import RowLimits

from gqa_challenge.study.grid import Setting

FORMAT_VERSION = 2
Interval = tuple[float, float]
Outcome = Literal["supported", "not supported", "inconclusive", "withheld", "no evidence"]


@dataclass(frozen=True)
class TypeAccuracy:
    accuracy: float
    questions: int


@dataclass(frozen=True)
class Score:
    accuracy: float  # the mean over seeds
    interval: Interval
    by_seed: list[float]
    questions: int  # that the row answered, which may be a part of the split
    images: int
    types: dict[str, dict[str, TypeAccuracy]]  # structural and semantic, where questions have them


@dataclass(frozen=True)
class Inputs:
    rows: RowLimits | None  # None for knowledge that is no scene graph
    boxes: bool
    regions: str
    streams: tuple[str, ...]
    text_encoder: str  # empty without one


@dataclass(frozen=True)
class Budget:
    """Of the first seed."""

    parameters: int | None  # None without the model's file
    real_questions: int
    generated_questions: int
    epochs: int
    steps: int

    @property
    def questions(self) -> str:
        generated = f" and {self.generated_questions:,} generated" * bool(self.generated_questions)
        return f"{self.real_questions:,} real{generated} questions"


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
    knowledge: str | None = None  # in words
    inputs: Inputs | None = None
    budget: Budget | None = None
    trained_on_simulated: bool = False
    control: Setting | None = None  # the MAC row with the same inputs, epochs and steps
    cells: list[str] = field(default_factory=list)  # the runs' folders
    scores: dict[str, Score] = field(default_factory=dict)  # by split
    unscored: dict[str, str] = field(default_factory=dict)  # by split, why not
    caveats: dict[str, str] = field(default_factory=dict)  # by split
    ablation: BranchAblation | None = None


@dataclass(frozen=True)
class Gap:
    """`first` minus `second`, on the questions that both answered, with a paired interval."""

    first: Setting
    second: Setting
    split: str
    questions: int
    images: int
    accuracies: tuple[float, float]
    difference: float
    interval: Interval


@dataclass(frozen=True)
class Gaps:
    knowledge: list[Gap]  # the same reasoner, with other knowledge
    reasoner: list[Gap]  # a reasoner against its control
    executor: list[Gap]  # the executor against a reasoner, on the same graphs
    blind: list[Gap]  # a row against its blind baseline


@dataclass(frozen=True)
class Finding:
    """Whether the claim holds for one reasoner."""

    reasoner: str
    outcome: Outcome
    text: str


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    text: str
    findings: list[Finding]


@dataclass(frozen=True)
class NoiseCurve:
    """Val accuracy on simulated graphs alone, at each strength of the errors."""

    reasoner: str
    questions: int
    strengths: tuple[float, ...]
    accuracies: list[float]


@dataclass(frozen=True)
class StudyResults:
    data: str
    toy: bool
    preset: str
    overrides: dict[str, object]  # of the preset
    train: tuple[str, ...]
    val: str
    splits: dict[str, int]  # the number of questions in each, with testdev first
    seeds: tuple[int, ...]
    rows: list[Row]
    executor: list[Row]  # apart from the trained rows, because true programs carry hints
    gaps: Gaps
    noise: list[NoiseCurve]
    verdict: Verdict
    notes: list[str]
    format_version: int = FORMAT_VERSION
