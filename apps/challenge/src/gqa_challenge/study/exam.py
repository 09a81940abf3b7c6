"""Scores over several seeds at once.

Each question is asked once a seed, about the same image. The evaluator resamples images, so an
image takes every seed's answers with it, and the interval is that of the mean over seeds.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from gqa_data import DataFolder, Question, read_predictions, read_questions
from gqa_eval import Comparison, compare, score
from msgspec.structs import replace

from gqa_challenge.errors import RunError
from gqa_challenge.study.findings import Score, Share

Answers = list[str]  # one for each question of an exam


class Exam:
    """The balanced questions of one split, which are those that accuracy counts."""

    def __init__(self, split: str, questions: Sequence[Question]) -> None:
        self.split, self.questions = split, questions

    @classmethod
    def of(cls, data: DataFolder, split: str) -> Self:
        slim = [
            Question(
                id=q.id, image_id=q.image_id, question=q.question, answer=q.answer, types=q.types
            )
            for q in read_questions(data.question_files(split))
            if q.is_balanced
        ]
        return cls(split, slim)

    def pick(self, predictions: Mapping[str, str]) -> Answers:
        return [predictions[question.id] for question in self.questions]

    def read(self, path: Path, recorded: float) -> Answers:
        """A run's answers, which must earn here the accuracy that the run recorded."""
        predictions = read_predictions(path)
        if all(question.id in predictions for question in self.questions):
            answers = self.pick(predictions)
            if abs(self.accuracy(answers) - recorded) < 1e-6:
                return answers
        raise RunError(
            f"{path} does not score on this {self.split} what its run recorded; "
            "give the data that it was made from, or delete that cell"
        )

    def accuracy(self, answers: Answers) -> float:
        right = sum(q.answer == given for q, given in zip(self.questions, answers, strict=True))
        return 100 * right / len(answers)

    def score(self, seeds: Sequence[Answers]) -> Score:
        scores, times = score(self._asked(len(seeds)), _pooled(seeds)), len(seeds)
        types = {
            kind: {name: Share(part.accuracy, part.count // times) for name, part in parts.items()}
            for kind, parts in (("structural", scores.structural), ("semantic", scores.semantic))
            if parts
        }
        return Score(
            accuracy=scores.accuracy,
            interval=scores.intervals["accuracy"],
            by_seed=[self.accuracy(answers) for answers in seeds],
            questions=len(self.questions),
            images=scores.images,
            types=types,
        )

    def compare(self, first: Sequence[Answers], second: Sequence[Answers]) -> Comparison:
        return compare(self._asked(len(first)), _pooled(first), _pooled(second))

    def _asked(self, times: int) -> Iterator[Question]:
        repeated = (question for _ in range(times) for question in self.questions)
        return (replace(question, id=str(place)) for place, question in enumerate(repeated))


def _pooled(seeds: Sequence[Answers]) -> dict[str, str]:
    answers = (answer for seed in seeds for answer in seed)
    return {str(place): answer for place, answer in enumerate(answers)}
