"""What a run answers, and why. `gqa ask --json` prints these records."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Answer:
    text: str
    probability: float  # with the sigmoid loss each answer's own, so they need not sum to 1
    prior: float  # the logit that this answer gets before the branches' logits are added


@dataclass(frozen=True)
class Row:
    """Rows with equal labels may be merged: the model then reads one row for three dogs."""

    labels: tuple[str, ...]  # none for a region
    boxes: list[list[float]]  # x1, y1, x2, y2 within [0, 1]; none for a counted word
    merged: list[list[list[float]]] = field(default_factory=list)  # `boxes` of each further match

    @property
    def all_boxes(self) -> list[tuple[float, ...]]:
        """The boxes of all that the row stands for, each once."""
        matches = self.boxes, *self.merged
        return list(dict.fromkeys(tuple(box) for match in matches for box in match))


@dataclass(frozen=True)
class Branch:
    """One branch's output. Attention is a list of steps, empty where the reasoner gives none."""

    logits: list[float]  # its share of the logit of each of `Reply.answers`
    word_attention: list[list[float]]  # over `Reply.words`
    row_attention: list[list[float]]  # over the rows of the stream that it is named after

    @property
    def steps(self) -> int:
        return max(len(self.word_attention), len(self.row_attention))


@dataclass(frozen=True)
class Step:
    """One step of a parsed program, and what the executor found."""

    text: str
    objects: list[Row]  # the most probable first
    weights: list[float]  # the probability that the step means each
    answers: dict[str, float]  # empty for a step that only finds objects


@dataclass(frozen=True)
class Reply:
    image: str
    question: str
    setting: str
    toy: bool
    answers: list[Answer]  # best first
    words: list[str]
    unseen_words: list[str]  # of the question; they reach the model as blanks
    unseen_labels: list[str]  # of the image, with a word that training never saw
    streams: dict[str, list[Row]]
    branches: dict[str, Branch]
    program: str | None = None  # with --executor, if the question could be parsed
    steps: list[Step] = field(default_factory=list)

    @property
    def answer(self) -> str:
        return self.answers[0].text
