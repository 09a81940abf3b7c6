"""Trains the runs that a study still lacks, one after another or several at once."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial

import torch
from gqa_data import log_to_stderr
from gqa_detect import SOURCES, DetectError
from gqa_engine import tune_cpu_runtime

from gqa_challenge.answerers import ANSWERERS
from gqa_challenge.commands.submit import submit
from gqa_challenge.config.flags import Study, Submit
from gqa_challenge.config.options import flatten, with_values
from gqa_challenge.errors import RunError
from gqa_challenge.models import lexicon
from gqa_challenge.models.model import REASONERS
from gqa_challenge.parallel import call_in_workers
from gqa_challenge.run.job import Job
from gqa_challenge.study.grid import BASELINES, MAC
from gqa_challenge.study.planning import StudyPlan

logger = logging.getLogger(__name__)

# A step is many small operations, so two runs on a thread each finish sooner than the same two,
# in turn, on two threads.
_CPU_JOBS = 2


def train_missing_runs(plan: StudyPlan) -> None:
    flags = plan.flags
    jobs = _training_order(plan)
    missing = [job for job in jobs if not job.complete]
    logger.info(
        "Preset %s: %d of %d runs finished", flags.preset, len(jobs) - len(missing), len(jobs)
    )
    trainable = _trainable(missing, flags)
    for_workers = []
    for_this_process = []
    for number, job in enumerate(trainable, 1):
        run = f"[{number}/{len(trainable)}] {job.out.name}", job.flags
        if _is_built_in(job):
            for_workers.append(run)
        else:
            for_this_process.append(run)

    has_spare_threads = not plan.environment.hardware.is_cuda and torch.get_num_threads() > 1
    workers = min(flags.jobs or (_CPU_JOBS if has_spare_threads else 1), len(for_workers))
    if workers > 1:
        _train_in_parallel(for_workers, workers)
    else:
        for_this_process = for_workers + for_this_process
    for title, run_flags in for_this_process:
        _train(title, run_flags)


def missing_software(job: Job) -> str | None:
    """Says why this machine cannot run the job's detector, if it cannot."""
    try:
        if job.plan.input.detector:
            SOURCES[job.plan.input.detector].check(job.data)
    except DetectError as error:
        return str(error)
    return None


@contextmanager
def without_unseen_words_notice() -> Iterator[None]:
    """Hides the line on unseen words, which every run and every measurement would repeat."""
    level = lexicon.logger.level
    lexicon.logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        lexicon.logger.setLevel(level)


def _training_order(plan: StudyPlan) -> list[Job]:
    """Returns the jobs seed by seed, so that an interrupted study has a whole table early.

    Within a seed the slow runs come first, so that the workers end together.
    """
    settings = sorted(
        plan.jobs, key=lambda each: (each.knowledge in BASELINES, each.reasoner == MAC)
    )
    seeds = range(len(plan.flags.seeds))
    return [plan.jobs[setting][seed] for seed in seeds for setting in settings]


def _trainable(jobs: Sequence[Job], flags: Study) -> list[Job]:
    """Leaves out the runs whose detector is not installed, unless a flag asks for it by name."""
    trainable = []
    for job in jobs:
        reason = missing_software(job)
        if reason is None:
            trainable.append(job)
        elif flags.detector or flags.regions == "detector":
            raise RunError(reason)
        else:
            logger.warning("%s is not trained: %s", job.out.name, reason)
    return trainable


def _is_built_in(job: Job) -> bool:
    """Returns whether a new process knows the run's parts. A user's script may register others."""
    parts: list[object] = [ANSWERERS[name] for name in job.plan.answerers]
    if job.plan.reasoner:
        parts.append(REASONERS[job.plan.reasoner].build)
    return all(part.__module__.startswith("gqa_challenge.") for part in parts)


def _train(title: str, flags: Submit) -> None:
    logger.info("%s", title)
    with redirect_stdout(sys.stderr):  # a run's summary is only progress in a study
        submit(flags)


def _train_in_parallel(runs: Sequence[tuple[str, Submit]], workers: int) -> None:
    """Trains runs, each given with its title. After a failure the others keep their checkpoints."""
    threads = str(max(1, torch.get_num_threads() // workers))
    variables = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "TQDM_DISABLE": "1"}
    train = partial(_train_in_worker, verbose=logger.isEnabledFor(logging.INFO))
    # The groups of options are classes made at run time, which another process would not know.
    items = [(title, dict(flatten(flags))) for title, flags in runs]
    call_in_workers(train, items, workers, variables, advice="repeat with --jobs 1")


def _train_in_worker(item: tuple[str, dict[str, object]], verbose: bool) -> None:
    """Trains one run, with its name before each line of its log."""
    title, values = item
    flags = with_values(Submit(), values)
    assert flags.out is not None
    name = flags.out.name

    def add_name(record: logging.LogRecord) -> bool:
        if record.name != __name__:
            record.msg = f"{name}: {record.msg}"
        return True

    tune_cpu_runtime()
    with log_to_stderr() if verbose else nullcontext(), without_unseen_words_notice():
        for handler in logging.getLogger("gqa_challenge").handlers:
            handler.addFilter(add_name)
        _train(title, flags)
