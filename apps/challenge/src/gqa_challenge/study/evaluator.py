"""Scores over several seeds at once.

Each question is asked once a seed, about the same image. The evaluator resamples images, so an
image takes every seed's answers with it, and the interval is that of the mean over seeds.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from gqa_data import DataFolder, Question, read_predictions, read_questions
from gqa_eval import Comparison, compare, score
from gqa_programs import Program, ProgramError, program_of
from msgspec.structs import replace

from gqa_challenge.errors import RunError
from gqa_challenge.study.results import Score, TypeAccuracy

Answers = Mapping[str, str]  # by question id, for all of a split's questions or for some


class SplitEvaluator:
    """The balanced questions of one split, which are those that accuracy counts."""

    def __init__(self, split: str) -> None:
        self.split = split
        self.questions: dict[str, Question] = {}
        self.programs: dict[str, Program] = {}  # of the questions that have a readable one

    @classmethod
    def of(cls, data: DataFolder, split: str, ids: Collection[str] | None = None) -> Self:
        """`ids` are the questions of a trial."""
        evaluator = cls(split)
        for q in read_questions(data.question_files(split)):
            if q.is_balanced and (ids is None or q.id in ids):
                evaluator.questions[q.id] = Question(q.id, q.image_id, "", q.answer, types=q.types)
                with suppress(ProgramError):
                    evaluator.programs[q.id] = program_of(q)
        return evaluator

    @property
    def images(self) -> set[str]:
        return {question.image_id for question in self.questions.values()}

    def read(self, path: Path, recorded: float) -> Answers:
        """A run's answers, which must earn here the accuracy that the run recorded."""
        predictions = read_predictions(path)
        if self.questions.keys() <= predictions.keys():
            answers = {key: predictions[key] for key in self.questions}
            if abs(self.accuracy(answers) - recorded) < 1e-6:
                return answers
        raise RunError(
            f"{path} does not score on this {self.split} what its run recorded; "
            "give the data that it was made from, or delete that run"
        )

    def about(self, images: Collection[str], answers: Answers) -> Answers:
        """The answers to this split's questions about these images."""
        asked = self.questions.items()
        return {key: answers[key] for key, q in asked if q.image_id in images and key in answers}

    def accuracy(self, answers: Answers) -> float:
        right = [q.answer == answers[key] for key, q in self.questions.items() if key in answers]
        return 100 * sum(right) / len(right)

    def score(self, seeds: Sequence[Answers]) -> Score:
        ids, times = list(seeds[0]), len(seeds)
        scores = score(self._asked(ids, times), _pooled(seeds, ids))
        types = {
            kind: {
                name: TypeAccuracy(part.accuracy, part.count // times)
                for name, part in parts.items()
            }
            for kind, parts in (("structural", scores.structural), ("semantic", scores.semantic))
            if parts
        }
        return Score(
            accuracy=scores.accuracy,
            interval=scores.intervals["accuracy"],
            by_seed=[self.accuracy(answers) for answers in seeds],
            questions=len(ids),
            images=scores.images,
            types=types,
        )

    def compare(self, first: Sequence[Answers], second: Sequence[Answers]) -> Comparison | None:
        """On the questions that both answered. It counts each of them once a seed."""
        if not (ids := [key for key in first[0] if key in second[0]]):
            return None
        untyped = (replace(question, types=None) for question in self._asked(ids, len(first)))
        return compare(untyped, _pooled(first, ids), _pooled(second, ids))

    def _asked(self, ids: Sequence[str], times: int) -> Iterator[Question]:
        repeated = (self.questions[key] for _ in range(times) for key in ids)
        return (replace(question, id=str(place)) for place, question in enumerate(repeated))


def _pooled(seeds: Sequence[Answers], ids: Sequence[str]) -> dict[str, str]:
    answers = (seed[key] for seed in seeds for key in ids)
    return {str(place): answer for place, answer in enumerate(answers)}
