"""Answers questions about a scene graph: it parses them, and runs their programs."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Self

from gqa_data import Question, SceneGraph, open_artifact, save_artifact
from gqa_engine import progress
from gqa_programs import Executor, Generator, Program, Statistics, StepResult

from gqa_parser.config import ParserConfig
from gqa_parser.errors import ParserError
from gqa_parser.parsing.parser import Parser
from gqa_parser.parsing.training import train_parser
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


class Answerer:
    """A parser and an executor, with the statistics of the training data. It runs on the CPU."""

    def __init__(self, parser: Parser, statistics: Statistics) -> None:
        self.parser = parser
        self.statistics = statistics
        self._executor = Executor(statistics)

    @classmethod
    def train(
        cls,
        graphs: Mapping[str, SceneGraph],
        questions: Iterable[Question] = (),
        *,
        config: ParserConfig | None = None,
        seed: int = 0,
    ) -> Self:
        """`graphs` are the true graphs of training images, and `questions` are real ones.

        It generates more questions itself, so it needs no real ones.
        """
        config, rng = config or ParserConfig(), Random(f"answerer/{seed}")
        if not graphs:
            raise ParserError("the parser needs the scene graphs of some training images")
        real = sample_stream(questions, _MAX_QUESTIONS, rng)
        statistics = Statistics.count(graphs.items(), real)
        generated = _generate(graphs, statistics, config.generated_questions, rng)
        return cls(train_parser([*real, *generated], graphs, config, seed), statistics)

    def answer(self, graph: SceneGraph, questions: Sequence[str]) -> list[Prediction]:
        """Give all of an image's questions at once, because they share the work."""
        prepared = self._executor.prepare(graph)
        predictions = []
        for parses in self.parser.parse(questions):
            if not parses:
                predictions.append(Prediction({}, None, [], 0.0))
                continue
            executions = [prepared.run(parse.program) for parse in parses]
            confidence = sum(parse.probability for parse in parses)
            weights: dict[str, float] = defaultdict(float)
            for parse, execution in zip(parses, executions, strict=True):
                for answer, probability in execution.probabilities.items():
                    weights[answer] += parse.probability / confidence * probability
            ranked = dict(sorted(weights.items(), key=lambda item: -item[1]))
            predictions.append(
                Prediction(ranked, parses[0].program, executions[0].steps, min(confidence, 1.0))
            )
        return predictions

    def save(self, path: str | Path) -> None:
        arrays = {**self.parser.to_arrays(), **pack("statistics", self.statistics)}
        save_artifact(path, _KIND, _VERSION, arrays, {})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        arrays = open_artifact(path, _KIND, _VERSION).arrays
        with reading(path):
            return cls(Parser.from_arrays(arrays), unpack_record(arrays, "statistics", Statistics))


def _generate(
    graphs: Mapping[str, SceneGraph], statistics: Statistics, count: int, rng: Random
) -> list[Question]:
    per_image = max(math.ceil(count / len(graphs)), _MIN_PER_IMAGE)
    images = sample_stream(graphs, math.ceil(count / per_image), rng)
    shown = progress(images, "generating questions", len(images), logger)
    generator = Generator(statistics, rng.getrandbits(32))
    return list(generator.questions(((image, graphs[image]) for image in shown), per_image))
