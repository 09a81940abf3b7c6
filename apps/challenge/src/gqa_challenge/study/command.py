"""`gqa study`: checks every run, trains those that are missing, and reports."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from gqa_data import DataFolder, log_to_stdout
from gqa_engine import get_world_size
from gqa_toy import is_toy

from gqa_challenge.commands.submit import submit
from gqa_challenge.config.flags import Study
from gqa_challenge.config.options import checked, flatten
from gqa_challenge.config.recipe import Preset
from gqa_challenge.data.cache import Cache
from gqa_challenge.data.images import open_data
from gqa_challenge.data.questions import TESTDEV, question_table
from gqa_challenge.errors import RunError
from gqa_challenge.run.job import Job, choose_hardware, default_folder, usual_preset
from gqa_challenge.run.manifest import MANIFEST, exclusive, stored_run
from gqa_challenge.study import grid
from gqa_challenge.study.claim import find_gaps, judge
from gqa_challenge.study.evaluator import ResultCollector, SplitEvaluator
from gqa_challenge.study.grid import Setting
from gqa_challenge.study.parallel import train_in_parallel
from gqa_challenge.study.report import require_own_folder, summary, write_report
from gqa_challenge.study.results import Row, StudyResults

logger = logging.getLogger(__name__)


def run_study(flags: Study, verbose: bool = False) -> Path:
    """Returns the study's folder. Repeated, it keeps finished runs and resumes the others."""
    if get_world_size() > 1:
        raise RunError(
            "a study runs on one device; under torchrun, train one of its runs with "
            "`gqa submit --out STUDY/RUN`, and the study will keep it"
        )
    flags = checked(Study, flags)
    if flags.epochs == 0:
        raise RunError("--epochs cannot be 0 in a study")
    # More seeds, reasoners or thresholds add runs to the same folder.
    named = "seeds", "reasoners", "thresholds", "jobs", "report_only"
    out = flags.out or default_folder(flags, "study", named=named)
    with log_to_stdout() if verbose else nullcontext():
        logger.info("\n%s", summary(_study(flags, out), out))
    return out


def _study(flags: Study, out: Path) -> StudyResults:
    settings, hardware, cache = grid.settings(flags), choose_hardware(flags), Cache(flags.cache)
    if flags.report_only and not out.is_dir():
        raise RunError(f"there is no study in {out}; repeat its flags, or give its folder as --out")
    require_own_folder(out, flags.overwrite)
    data = open_data(flags.data, cache)
    preset = flags.preset or _earlier_preset(out) or usual_preset(data, hardware)
    flags, no_testdev = replace(flags, preset=preset), _no_testdev(flags, data, cache)
    splits = list(dict.fromkeys([flags.val] if no_testdev else [flags.val, TESTDEV]))

    def job(setting: Setting, seed: int) -> Job:
        own = grid.run_flags(setting, seed, flags, data, out, testdev=not no_testdev)
        return _examined(Job.of(own, None, out / setting.folder(seed), hardware), flags)

    # Every run is planned first, so that a mistake is refused before hours go into one.
    possible = [setting for setting in settings if not grid.missing_data(setting, flags, data)]
    jobs = {setting: [job(setting, seed) for seed in flags.seeds] for setting in possible}
    with exclusive(out):
        collector = ResultCollector([SplitEvaluator.of(data, split) for split in splits])
        if no_testdev:
            collector.notes.append(f"Nothing is scored on {TESTDEV}: {no_testdev}.")
        if not flags.report_only:
            spare = not hardware.is_cuda and torch.get_num_threads() > 1
            _train(jobs, flags, flags.jobs or (2 if spare else 1))
        rows = [
            collector.row(setting, jobs[setting])
            if setting in jobs
            else Row(setting, "unavailable", grid.missing_data(setting, flags, data))
            for setting in settings
        ]
        gaps, toy = find_gaps(collector.answers, collector.gap), is_toy(data.root)
        given = "epochs", "batch_size", "learning_rate", "model", "optimizer", "rows", "detection"
        results = StudyResults(
            data=data.root.resolve().name if flags.data else "toy",
            toy=toy,
            preset=preset,
            overrides=dict(flatten({name: getattr(flags, name) for name in given})),
            train=flags.train,
            splits=splits,
            seeds=flags.seeds,
            rows=rows,
            gaps=gaps,
            verdict=judge(collector.answers, gaps, toy),
            notes=collector.notes,
        )
        write_report(results, out)
    return results


def _examined(job: Job, flags: Study) -> Job:
    """A finished run may have submitted any split, so `gqa submit` can train it elsewhere."""
    if (stored := stored_run(job.out)) is None:
        return job
    ignore = ("test",) * stored.finished + ("code",) * (
        flags.allow_code_changes or flags.report_only
    )
    if not (difference := job.difference(stored, ignore)):
        return replace(job, earlier=stored)
    if flags.overwrite and not flags.report_only:
        return job
    raise RunError(
        f"{job.out} holds a run with {difference}; repeat the flags and files that it was made "
        "with, choose another --out, or add --overwrite"
    )


def _earlier_preset(out: Path) -> Preset | None:
    runs = (stored_run(path.parent) for path in sorted(out.glob(f"*-seed*/{MANIFEST}")))
    return min((run.plan.preset for run in runs if run), default=None)


def _no_testdev(flags: Study, data: DataFolder, cache: Cache) -> str | None:
    if not data.has_split(TESTDEV):
        return "the data does not have it"
    if any(split.startswith("testdev") for split in flags.train):
        return "it is trained on"
    if not question_table(data.question_files(TESTDEV), cache).labelled:
        return "its questions have no answers"
    return None


def _train(rows: dict[Setting, list[Job]], flags: Study, workers: int) -> None:
    """Seed by seed, so that an interrupted study has a whole table as early as it can. Within a
    seed the slow runs go first, so that the workers end together."""
    order = sorted(rows, key=lambda row: (row.knowledge in grid.BASELINES, row.reasoner == "mac"))
    jobs = [job for seed in zip(*map(rows.__getitem__, order), strict=True) for job in seed]
    missing = [job for job in jobs if not job.complete]
    logger.info(
        "Preset %s: %d of %d runs finished", flags.preset, len(jobs) - len(missing), len(jobs)
    )
    if not (flags.detector or flags.regions == "detector"):  # what is asked for by name must work
        missing = [job for job in missing if not grid.missing_software(job)]
    elif reason := next(filter(None, map(grid.missing_software, missing)), None):
        raise RunError(reason)
    if workers > 1:
        train_in_parallel([job.flags for job in missing], workers)
        return
    for number, job in enumerate(missing, 1):
        logger.info("\n[%d/%d] %s", number, len(missing), job.out.name)
        submit(job.flags)
