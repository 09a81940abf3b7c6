"""`gqa study`: checks every cell, trains those that are missing, and reports."""

from dataclasses import replace
from pathlib import Path

import torch
from gqa_data import DataFolder
from gqa_detect import require_detectron2
from gqa_toy import is_toy

from gqa_challenge.cache import Cache, default_cache
from gqa_challenge.errors import RunError
from gqa_challenge.manifest import MANIFEST, earlier_run, exclusive
from gqa_challenge.pipeline import submit
from gqa_challenge.plan import make_plan, open_data
from gqa_challenge.questions import question_table
from gqa_challenge.recipe import Preset
from gqa_challenge.study.cells import Cell
from gqa_challenge.study.claim import find_gaps, judge
from gqa_challenge.study.crew import train_together
from gqa_challenge.study.exam import Exam
from gqa_challenge.study.findings import Findings, Row
from gqa_challenge.study.flags import Study
from gqa_challenge.study.grid import BASELINES, TESTDEV, Setting, cell_flags, lacking, settings
from gqa_challenge.study.report import require_own_folder, summary, write_report
from gqa_challenge.study.survey import Survey
from gqa_challenge.team import Team
from gqa_challenge.voice import Voice

Grid = dict[Setting, list[Cell]]


def run_study(flags: Study, verbose: bool = False) -> Path:
    """Returns the study's folder. Repeated, it keeps finished cells and resumes the others."""
    if Team.from_environment().size > 1:
        raise RunError(
            "a study runs on one device; under torchrun, fill a cell with "
            "`gqa submit --out STUDY/CELL`, and the study will keep it"
        )
    flags.check()
    out, hardware = flags.folder(), flags.hardware()
    voice, cache = Voice(verbose), Cache(flags.cache or default_cache())
    if flags.report_only and not out.is_dir():
        raise RunError(f"there is no study in {out}; repeat its flags, or give its folder as --out")
    require_own_folder(out)
    data = open_data(flags.data, cache, voice.bars)
    toy = is_toy(data.root)
    usual: Preset = "paper" if hardware.device.type == "cuda" and not toy else "small"
    preset = flags.preset or _earlier_preset(out) or usual
    flags = replace(flags, preset=preset)
    no_testdev = _no_testdev(flags, data, cache)
    grid = _grid(flags, data, out, preset, testdev=no_testdev is None)
    splits = list(dict.fromkeys([flags.val] if no_testdev else [flags.val, TESTDEV]))

    with exclusive(out):
        survey = Survey([Exam.of(data, split) for split in splits], data, cache, hardware, voice)
        if no_testdev:
            survey.notes.append(f"Nothing is scored on {TESTDEV}: {no_testdev}.")
        for cell in (cell for cells in grid.values() for cell in cells):
            if unsure := cell.check(data, cache, voice):
                survey.notes.append(
                    f"{cell.folder.name} was made from files that are copied or changed, and too "
                    f"large to tell which: {', '.join(unsure)}."
                )
        if not flags.report_only:
            spare = hardware.device.type == "cpu" and torch.get_num_threads() > 1
            _train(grid, flags, flags.jobs or (2 if spare else 1), voice)
        rows = [
            survey.row(setting, grid[setting])
            if setting in grid
            else Row(setting, "unavailable", lacking(setting, flags, data))
            for setting in settings(flags)
        ]
        gaps = find_gaps(survey.answers, survey.gap)
        given = {"epochs": flags.epochs, "batch size": flags.batch_size, "rate": flags.rate}
        findings = Findings(
            data=data.root.resolve().name if flags.data else "toy",
            toy=toy,
            preset=preset,
            overrides={name: value for name, value in given.items() if value},
            train=flags.train,
            splits=splits,
            seeds=flags.seeds,
            rows=rows,
            gaps=gaps,
            verdict=judge(survey.answers, gaps, toy),
            notes=survey.notes,
        )
        write_report(findings, out)
    voice.say("\n" + summary(findings, out))
    return out


def _earlier_preset(out: Path) -> Preset | None:
    runs = (earlier_run(path.parent) for path in sorted(out.glob(f"*-seed*/{MANIFEST}")))
    return next((run.plan.preset for run in runs if run), None)


def _no_testdev(flags: Study, data: DataFolder, cache: Cache) -> str | None:
    if not data.has_split(TESTDEV):
        return "the data does not have it"
    if any(split.startswith("testdev") for split in flags.train):
        return "it is trained on"
    if not question_table(data.question_files(TESTDEV), cache, progress=False).labelled:
        return "its questions have no answers"
    return None


def _grid(flags: Study, data: DataFolder, out: Path, preset: Preset, testdev: bool) -> Grid:
    """Plans every cell, so that a mistake is refused before hours go into the first."""

    def cell(setting: Setting, seed: int) -> Cell:
        own = cell_flags(setting, seed, flags, data, out, testdev)
        return Cell(out / setting.folder(seed), own, make_plan(own, data, preset))

    return {
        setting: [cell(setting, seed) for seed in flags.seeds]
        for setting in settings(flags)
        if not lacking(setting, flags, data)
    }


def _train(grid: Grid, flags: Study, jobs: int, voice: Voice) -> None:
    """Seed by seed, so that an interrupted study has a whole table as early as it can. Within a
    seed the slow cells go first, so that the jobs end together."""
    order = sorted(grid, key=lambda row: (row.knowledge in BASELINES, row.reasoner == "mac"))
    cells = [cell for seed in zip(*map(grid.__getitem__, order), strict=True) for cell in seed]
    missing = [cell for cell in cells if not cell.finished()]
    if missing and (flags.detector == "detectron2" or flags.regions == "detector"):
        require_detectron2()
    voice.say(f"Preset {flags.preset}: {len(cells) - len(missing)} of {len(cells)} cells finished")
    possible = [cell for cell in missing if not cell.obstacle()]
    if jobs > 1:
        train_together(possible, jobs, voice)
        return
    for number, cell in enumerate(possible, 1):
        voice.say(f"\n[{number}/{len(possible)}] {cell.folder.name}")
        submit(cell.flags, verbose=voice.on)
