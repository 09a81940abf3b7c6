"""Answers questions about a scene graph: it parses them, and runs their programs."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Self

from gqa_data import Question, SceneGraph, open_artifact, save_artifact
from gqa_engine import progress
from gqa_programs import Executor, Generator, Program, Statistics, StepResult
from msgspec import Struct

from gqa_parser.config import ParserConfig
from gqa_parser.errors import ParserError
from gqa_parser.execution import execute
from gqa_parser.parsing.parser import Parser
from gqa_parser.parsing.training import train_parser
from gqa_parser.ranking.features import Sightings, describe
from gqa_parser.ranking.ranker import Ranker
from gqa_parser.ranking.training import train_ranker
from gqa_parser.sampling import sample_stream
from gqa_parser.storage import pack, reading, unpack_record

logger = logging.getLogger(__name__)

_KIND = "gqa-answerer"
_VERSION = 1
_MAX_QUESTIONS = 70_000
_MIN_PER_IMAGE = 10


@dataclass(frozen=True)
class Prediction:
    """A question that cannot be parsed has no program, no answers and no steps."""

    probabilities: dict[str, float]
    """Answer -> probability, the highest first. They sum to 1."""
    program: Program | None
    """The most probable program."""
    steps: list[StepResult]
    """The objects and answers of each of its steps."""
    confidence: float
    """The parser's probability that one of the programs that it ran is right."""

    @property
    def answer(self) -> str | None:
        return next(iter(self.probabilities), None)


class _Stored(Struct):
    statistics: Statistics
    ranker: Ranker | None


class Answerer:
    """A parser, an executor with the training data's statistics, and a ranker, on the CPU."""

    def __init__(
        self, parser: Parser, statistics: Statistics, ranker: Ranker | None = None
    ) -> None:
        self.parser = parser
        self.statistics = statistics
        self.ranker = ranker
        self._executor = Executor(statistics)

    @classmethod
    def train(
        cls,
        graphs: Mapping[str, SceneGraph],
        questions: Iterable[Question] = (),
        *,
        detections: Mapping[str, SceneGraph] | None = None,
        config: ParserConfig | None = None,
        seed: int = 0,
    ) -> Self:
        """`graphs` are the true graphs of training images, and `questions` are real ones.

        It generates more questions itself, so it needs no real ones. `detections` are graphs of
        some of those images, from a detector that never saw them or from a simulation. They fit the
        ranker. Without them, the answers have the executor's own probabilities.
        """
        config, rng = config or ParserConfig(), Random(f"answerer/{seed}")
        if not graphs:
            raise ParserError("the parser needs the scene graphs of some training images")
        if strangers := [image for image in detections or () if image not in graphs]:
            raise ParserError(
                f"image {strangers[0]!r} has detections but no true graph; "
                "give the detections of training images only"
            )
        real = sample_stream(questions, _MAX_QUESTIONS, rng)
        statistics = Statistics.count(graphs.items(), real)
        generated = _generate(graphs, statistics, config.generated_questions, rng)
        parser = train_parser([*real, *generated], graphs, config, seed)
        if not detections:
            return cls(parser, statistics)
        return cls(
            parser, statistics, train_ranker(parser, graphs, detections, real, generated, rng)
        )

    def answer(self, graph: SceneGraph, questions: Sequence[str]) -> list[Prediction]:
        """Give all of an image's questions at once, because they share the work."""
        prepared, sightings = self._executor.prepare(graph), Sightings(graph)
        is_detected = any(o.score is not None or o.name_probs for o in graph.objects.values())
        predictions = []
        for question, parses in zip(questions, self.parser.parse(questions), strict=True):
            if not parses:
                predictions.append(Prediction({}, None, [], 0.0))
                continue
            program, execution, probabilities, confidence = outcome = execute(prepared, parses)
            if self.ranker and is_detected:
                counts = self.ranker.counts
                candidates = describe(question, outcome, sightings, self.statistics, counts)
                probabilities = self.ranker.probabilities(candidates)
            predictions.append(Prediction(probabilities, program, execution.steps, confidence))
        return predictions

    def save(self, path: str | Path) -> None:
        arrays = {
            **self.parser.to_arrays(),
            **pack("counts", _Stored(self.statistics, self.ranker)),
        }
        save_artifact(path, _KIND, _VERSION, arrays, {})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        arrays = open_artifact(path, _KIND, _VERSION).arrays
        with reading(path):
            stored = unpack_record(arrays, "counts", _Stored)
            return cls(Parser.from_arrays(arrays), stored.statistics, stored.ranker)


def _generate(
    graphs: Mapping[str, SceneGraph], statistics: Statistics, count: int, rng: Random
) -> list[Question]:
    per_image = max(math.ceil(count / len(graphs)), _MIN_PER_IMAGE)
    images = sample_stream(graphs, math.ceil(count / per_image), rng)
    shown = progress(images, "generating questions", len(images), logger)
    generator = Generator(statistics, rng.getrandbits(32))
    return list(generator.questions(((image, graphs[image]) for image in shown), per_image))
