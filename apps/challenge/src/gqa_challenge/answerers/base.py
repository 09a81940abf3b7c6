"""What every answerer is: it takes questions about scenes, and gives predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, Protocol

from gqa_engine import Cache, Hardware

from gqa_challenge.data.image_store import ImageStore
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.data.scene_set import SceneSet
from gqa_challenge.data.scenes import Need, Scene
from gqa_challenge.models.base import Factory
from gqa_challenge.plan import Plan


class Query(NamedTuple):
    """The questions about one image.

    Attributes:
        candidates: In a mix, the answers that earlier answerers gave to each question. An answerer
            that lists only its best answers may add its probabilities for these.
        closed: For each question, whether its candidates are its only possible answers.
        must_answer: Whether nobody reads `Prediction.declined`, so that it is not worth any work.
    """

    scene: Scene
    questions: Sequence[str]
    candidates: Sequence[Sequence[str]] = ()
    closed: Sequence[bool] = ()
    must_answer: bool = False


class Evidence(Protocol):
    """What an answerer can say about any answer to one question, also about another's."""

    def features(self, answers: Sequence[str]) -> dict[str, list[float]]:
        """Returns each feature's value for each answer. A mix may have weights for them."""

    def support(self, answer: str) -> list[str]:
        """Returns the other questions about the image that speak for this answer."""


@dataclass(slots=True)
class Prediction:
    """One answerer's reply to one question.

    Attributes:
        probabilities: By answer, the best first. It is empty if the answerer has no guess.
        confidence: How sure the answerer is that it understood the question. It scales its weight
            in a mix.
        declined: Why a person should get no answer, such as "no dog was found". A submission still
            takes the best answer.
        trace: What produced it, in a record of the answerer's own.
        kind: The kind of question, by which a mix chooses its weights.
        closed: Whether it lists every possible answer, as it does for "red or blue?".
    """

    probabilities: dict[str, float]
    confidence: float = 1.0
    declined: str | None = None
    trace: object = None
    kind: str | None = None
    closed: bool = False
    evidence: Evidence | None = None

    @property
    def answer(self) -> str | None:
        return next(iter(self.probabilities), None)


def not_found(names: Sequence[str]) -> str | None:
    """Returns the reason to decline a question that takes these absent objects for granted."""
    return f"no {' and no '.join(names)} could be found" if names else None


class Answerer(Protocol):
    def answer(
        self, queries: Iterable[Query], *, top: int | None = 1, explain: bool = False
    ) -> Iterator[list[Prediction]]:
        """Yields, for each query in turn, one prediction for each of its questions.

        `queries` is a stream, so an answerer may read ahead and batch across images. A prediction
        lists at least the `top` best answers where it has that many, and all of them with None.
        With `explain` it has a `trace`, even if that takes more work.
        """


@dataclass(frozen=True)
class Environment:
    """Where answerers run. None of it is stored with a run."""

    hardware: Hardware
    cache: Cache
    cuda_graphs: bool = True
    reasoner: Factory | None = None  # builds a network of the user's own


@dataclass(frozen=True)
class TrainingJob:
    """All that an answerer may learn from. It holds no answer of the test split.

    Attributes:
        images: The data folder, its detectors and the vocabulary.
        training_images: The only images whose scene graphs may shape the run.
        val: Questions that show the progress of training, and must not steer it.
        parent: The folder of the run to start from, if that run has this answerer.
    """

    plan: Plan
    environment: Environment
    images: ImageStore
    train: QuestionTable
    training_images: frozenset[str]
    val: QuestionTable
    val_scenes: SceneSet
    parent: Path | None = None
    parent_plan: Plan | None = None
    glove: Path | None = None
    tensorboard: bool = False


class AnswererSpec:
    """How to train and load one kind of answerer. A subclass sets `needs` and writes `load`."""

    needs: frozenset[Need] = frozenset()  # the parts of a scene that it cannot do without
    uses: frozenset[Need] = frozenset()  # further parts that it reads where a source has them
    settings: tuple[str, ...] = ()  # the fields of `Submit` that only this answerer reads
    files: tuple[str, ...] = ()  # what `train` writes; with all of them there, it is trained
    code: tuple[ModuleType, ...] = ()  # the packages that shape its answers
    distributed = False  # whether every process of torchrun calls `train`, or the main one alone
    slow = False  # too slow for the four million questions of the submission, unless asked
    weight = 1.0  # in a mix with other answerers
    max_candidates: int | None = 20  # how many of its best answers join a mix; None is all

    def check(self, plan: Plan) -> None:
        """Raises, before any long work, if it could not be trained."""

    def train(self, job: TrainingJob, folder: Path) -> None:
        """Writes `files` to the run's folder."""

    def load(self, folder: Path, environment: Environment) -> Answerer:
        raise NotImplementedError
