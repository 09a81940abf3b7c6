"""Reads a study's cells, and turns them into rows and gaps."""

from dataclasses import dataclass, field

from gqa_data import DataFolder

from gqa_challenge.cache import Cache
from gqa_challenge.hardware import Hardware
from gqa_challenge.manifest import SUBMISSION_FILE, VAL_PREDICTIONS
from gqa_challenge.study.cells import Cell
from gqa_challenge.study.exam import Answers, Exam
from gqa_challenge.study.findings import Gap, Row, Worth
from gqa_challenge.study.grid import Setting
from gqa_challenge.study.worth import kept_worth, mean_worth, measure_worth
from gqa_challenge.voice import Voice


@dataclass
class Survey:
    exams: list[Exam]  # the val split first
    data: DataFolder
    cache: Cache
    hardware: Hardware
    voice: Voice
    answers: dict[Setting, list[Answers]] = field(default_factory=dict)  # of finished rows, on val
    notes: list[str] = field(default_factory=list)

    def row(self, setting: Setting, cells: list[Cell]) -> Row:
        """A row is scored once all of its seeds are finished, so rows stay comparable."""
        sight, names = str(cells[0].plan.sight), [cell.folder.name for cell in cells]
        results = {cell.folder: done.results for cell in cells if (done := cell.finished())}
        if waiting := [cell.folder.name for cell in cells if cell.folder not in results]:
            if obstacle := cells[0].obstacle():
                return Row(setting, "unavailable", obstacle, sight, names)
            return Row(setting, "unfinished", f"waiting for {', '.join(waiting)}", sight, names)
        scores, unscored = {}, {}
        for exam in self.exams:
            split, is_val = exam.split, exam is self.exams[0]
            if any(split not in recorded for recorded in results.values()):
                bare = cells[0].plan.test != split
                unscored[split] = "no scene graphs" if bare else "not predicted"
                continue
            file = VAL_PREDICTIONS if is_val else SUBMISSION_FILE
            seeds = [exam.read(path / file, kept[split].accuracy) for path, kept in results.items()]
            scores[split] = exam.score(seeds)
            if is_val:
                self.answers[setting] = seeds
        return Row(setting, "finished", None, sight, names, scores, unscored, self._worth(cells))

    def gap(self, first: Setting, second: Setting) -> Gap:
        paired = self.exams[0].compare(self.answers[first], self.answers[second])
        return Gap(first, second, paired.difference, paired.interval)

    def _worth(self, cells: list[Cell]) -> Worth | None:
        if cells[0].plan.sight.knowledge in ("none", "regions"):
            return None
        seeds = []
        for cell in cells:
            worth = kept_worth(cell.folder)
            if worth is None and (obstacle := cell.obstacle()):
                self.notes.append(f"The branches of {cell.folder.name} are unmeasured: {obstacle}")
                return None
            if worth is None:
                self.voice.say(f"Weighing the branches of {cell.folder.name}")
                exam = self.exams[0]
                worth = measure_worth(cell.folder, exam, self.data, self.cache, self.hardware)
            seeds.append(worth)
        return mean_worth(seeds)
