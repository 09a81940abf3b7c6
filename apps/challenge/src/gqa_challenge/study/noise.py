"""Val accuracy as a detector's simulated errors grow, by prediction alone."""

import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import gqa_detect
from gqa_data import SceneGraph, iter_scene_graphs, write_scene_graphs
from gqa_detect import SOURCES, DetectError, ErrorModel

from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.run.job import Job
from gqa_challenge.run.manifest import DETECTORS
from gqa_challenge.run.run import Run, decode_answers
from gqa_challenge.study.evaluator import Answers, SplitEvaluator
from gqa_challenge.study.executor import execute, executor_inputs, make_executor
from gqa_challenge.study.grid import EXECUTOR
from gqa_challenge.study.results import NoiseCurve
from gqa_challenge.study.stored import UnmeasuredError, measured, val_dataset

logger = logging.getLogger(__name__)

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)


def noise_curves(rows: Sequence[Sequence[Job]], val: SplitEvaluator) -> Iterator[NoiseCurve]:
    """One for each detected row, whose jobs are its seeds, and one for the executor."""

    def predicted(job: Job, run: Run, graphs: Path) -> Answers:
        data = val_dataset(job, run, [graphs])
        return dict(decode_answers(data, Predictor(run.model, job.hardware).answers(data)))

    def executed(job: Job, _: Run, graphs: Path) -> Answers:
        return execute(make_executor(job), val, iter_scene_graphs(graphs))

    def mean(
        jobs: Sequence[Job], name: str, answer: Callable[[Job, Run, Path], Answers], *inputs: object
    ) -> list[float]:
        def measure(job: Job, run: Run) -> list[float]:
            logger.info("Measuring %s.json of %s", name, job.out.name)
            return [val.accuracy(answer(job, run, _simulated(job, s))) for s in STRENGTHS]

        seeds = (measured(j, name, list[float], partial(measure, j), *inputs) for j in jobs)
        return list(map(fmean, zip(*seeds, strict=True)))

    job = rows[0][0]
    if not SOURCES[str(job.plan.input.detector)].simulates:
        raise UnmeasuredError(f"the {job.plan.input.detector} detector has no error model")
    if not (true_graphs := job.data.scene_graphs_file(val.split)):
        raise UnmeasuredError(f"{val.split} has no scene graphs")
    inputs = job.cache.fingerprint(true_graphs, STRENGTHS)
    for jobs in rows:
        accuracies = mean(jobs, "noise", predicted, inputs)
        yield NoiseCurve(jobs[0].plan.reasoner, len(val.questions), STRENGTHS, accuracies)
    if val.programs:
        accuracies = mean(rows[0], "executor_noise", executed, inputs, executor_inputs(job, val))
        yield NoiseCurve(EXECUTOR, len(val.programs), STRENGTHS, accuracies)


def _simulated(job: Job, strength: float) -> Path:
    """A file of all val images. At strength 1 they have the graphs of simulated knowledge."""
    folder, wanted = job.out / DETECTORS, set(job.tables[1].image_ids)
    true_graphs = job.data.scene_graphs_file(job.plan.val)
    assert true_graphs is not None
    try:
        errors = ErrorModel.load(folder)
    except DetectError as error:
        raise UnmeasuredError(str(error)) from None

    def simulate(image: str, graph: SceneGraph) -> SceneGraph:
        return next(errors.simulate([graph], seed=zlib.crc32(image.encode()), strength=strength))

    def build(path: Path) -> None:
        graphs = (pair for pair in iter_scene_graphs(true_graphs) if pair[0] in wanted)
        write_scene_graphs(path, ((image, simulate(image, graph)) for image, graph in graphs))

    inputs = folder, true_graphs, sorted(wanted), strength, gqa_detect
    return job.cache.entry("simulated.json", inputs, build)
