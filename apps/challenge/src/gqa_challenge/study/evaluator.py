"""Scores over several seeds at once.

Each question is asked once a seed, about the same image. The evaluator resamples images, so an
image takes every seed's answers with it, and the interval is that of the mean over seeds.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gqa_data import DataFolder, Question, read_predictions, read_questions
from gqa_eval import Comparison, compare, score
from msgspec.structs import replace

from gqa_challenge.data.knowledge import describe
from gqa_challenge.errors import RunError
from gqa_challenge.run.job import Job
from gqa_challenge.run.manifest import SUBMISSION_FILE, VAL_PREDICTIONS, stored_run
from gqa_challenge.study.ablation import mean_ablation, measure_ablation, stored_ablation
from gqa_challenge.study.grid import BASELINES, Setting, missing_software
from gqa_challenge.study.results import BranchAblation, Gap, Row, Score, TypeAccuracy

Answers = list[str]  # one for each question of a split


class SplitEvaluator:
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
            "give the data that it was made from, or delete that run"
        )

    def accuracy_of(self, predictions: Mapping[str, str]) -> float:
        return self.accuracy(self.pick(predictions))

    def accuracy(self, answers: Answers) -> float:
        right = sum(q.answer == given for q, given in zip(self.questions, answers, strict=True))
        return 100 * right / len(answers)

    def score(self, seeds: Sequence[Answers]) -> Score:
        scores, times = score(self._asked(len(seeds)), _pooled(seeds)), len(seeds)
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
            questions=len(self.questions),
            images=scores.images,
            types=types,
        )

    def compare(self, first: Sequence[Answers], second: Sequence[Answers]) -> Comparison:
        return compare(self._asked(len(first)), _pooled(first), _pooled(second))

    def _asked(self, times: int) -> Iterator[Question]:
        repeated = (question for _ in range(times) for question in self.questions)
        return (replace(question, id=str(place)) for place, question in enumerate(repeated))


@dataclass
class ResultCollector:
    """Reads a study's runs, and turns them into rows and gaps."""

    splits: list[SplitEvaluator]  # the val split first
    answers: dict[Setting, list[Answers]] = field(default_factory=dict)  # of finished rows, on val
    notes: list[str] = field(default_factory=list)

    def row(self, setting: Setting, jobs: list[Job]) -> Row:
        """A row is scored once all of its seeds are finished, so rows stay comparable."""
        inputs, names = describe(jobs[0].plan.input), [job.out.name for job in jobs]
        stored = {job.out: stored_run(job.out) for job in jobs}
        results = {out: run.results for out, run in stored.items() if run and run.finished}
        if waiting := [out.name for out in stored if out not in results]:
            if reason := missing_software(jobs[0]):
                return Row(setting, "unavailable", reason, inputs, names)
            return Row(setting, "unfinished", f"waiting for {', '.join(waiting)}", inputs, names)
        scores, unscored = {}, {}
        for evaluator in self.splits:
            split, is_val = evaluator.split, evaluator is self.splits[0]
            if any(split not in recorded for recorded in results.values()):
                bare = jobs[0].plan.test != split
                unscored[split] = "no scene graphs" if bare else "not predicted"
                continue
            file = VAL_PREDICTIONS if is_val else SUBMISSION_FILE
            seeds = [
                evaluator.read(path / file, kept[split].accuracy) for path, kept in results.items()
            ]
            scores[split] = evaluator.score(seeds)
            if is_val:
                self.answers[setting] = seeds
        return Row(setting, "finished", None, inputs, names, scores, unscored, self._ablate(jobs))

    def gap(self, first: Setting, second: Setting) -> Gap:
        paired = self.splits[0].compare(self.answers[first], self.answers[second])
        return Gap(first, second, paired.difference, paired.interval)

    def _ablate(self, jobs: list[Job]) -> BranchAblation | None:
        if jobs[0].plan.input.knowledge in BASELINES:
            return None
        seeds = []
        for job in jobs:
            kept = stored_ablation(job.out)
            if kept is None and (reason := missing_software(job)):
                self.notes.append(f"The branches of {job.out.name} are unmeasured: {reason}")
                return None
            seeds.append(kept or measure_ablation(job, self.splits[0].accuracy_of))
        return mean_ablation(seeds)


def _pooled(seeds: Sequence[Answers]) -> dict[str, str]:
    answers = (answer for seed in seeds for answer in seed)
    return {str(place): answer for place, answer in enumerate(answers)}
