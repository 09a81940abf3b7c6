"""`gqa predict`: answers for more questions from a trained run."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from gqa_data import check_outputs, log_to_stdout, source_files, write_attentions, write_predictions
from gqa_engine import init_process_group, is_main_process, main_process_first

from gqa_challenge.config.flags import Predict
from gqa_challenge.config.options import checked
from gqa_challenge.data.cache import Cache
from gqa_challenge.data.dataset import Dataset, build_dataset
from gqa_challenge.data.images import Images
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.data.questions import question_table
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.errors import RunError
from gqa_challenge.models.base import Factory
from gqa_challenge.run.job import choose_hardware
from gqa_challenge.run.run import Run, decode_answers

logger = logging.getLogger(__name__)


def predict(flags: Predict, reasoner: Factory | None = None, verbose: bool = False) -> None:
    flags = checked(Predict, flags)
    hardware = choose_hardware(flags)
    init_process_group(hardware.device)
    with log_to_stdout() if verbose and is_main_process() else nullcontext():
        run = Run.load(flags.run, hardware, reasoner)
        with main_process_first():
            images = run.images(flags.data, Cache(flags.cache))
            _check(flags, run, images)
            data = _dataset(flags, run, images)
        predictor = Predictor(run.model, hardware, cuda_graphs=flags.cuda_graphs)
        answers = predictor.answers(data)
        if is_main_process():
            write_predictions(flags.out, decode_answers(data, answers))
            if flags.attentions:
                write_attentions(flags.attentions, _attentions(predictor, data))
        logger.info("%s: %s predictions; %s", flags.out, f"{len(data):,}", run.plan)


def _check(flags: Predict, run: Run, images: Images) -> None:
    config = images.config
    if (flags.split is None) == (flags.questions is None):
        raise RunError("give either --split or --questions")
    if flags.context and not (flags.questions and config.counted):
        raise RunError("--context goes with --questions and a run with statistical knowledge")
    if flags.attentions and config.regions == "off" and not KNOWLEDGE[config.knowledge].has_graphs:
        raise RunError(f"--attentions needs boxes, and this run sees none ({run.plan})")
    inputs = [flags.questions, flags.context, *run.inputs(flags.data)]
    check_outputs([flags.out, flags.attentions], inputs, overwrite=flags.overwrite)


def _dataset(flags: Predict, run: Run, images: Images) -> Dataset:
    if flags.split:
        return run.dataset(images, flags.split)
    assert flags.questions is not None
    images = replace(images, context=flags.context or flags.questions)
    table = question_table(source_files(flags.questions), images.cache)
    images.check()
    return build_dataset(images, [], table, run.lexicon)


def _attentions(predictor: Predictor, data: Dataset) -> Iterator[tuple[str, list[list[float]]]]:
    """The last step's attention on boxes. Branches count equally, as do the boxes of a row."""
    ids = data.questions.ids()
    for questions, output in predictor.outputs(data, attend=True):
        last = {
            name: vote.row_attention[:, -1].float().cpu().numpy()
            for name, vote in output.votes.items()
            if vote.row_attention is not None
        }
        for place, question in enumerate(questions):
            parts = [np.zeros((0, 5))]
            for name, weights in last.items():
                boxes = data.boxes(name, int(data.questions.image[question]))
                rows, each = boxes.shape[:2]
                shares = weights[place, :rows].repeat(each) / max(each, 1)
                parts.append(np.column_stack([boxes.reshape(-1, 4), shares]))
            looked = np.concatenate(parts)
            corners, same = np.unique(looked[:, :4], axis=0, return_inverse=True)
            total = np.bincount(same.ravel(), looked[:, 4]) / max(looked[:, 4].sum(), 1e-9)
            yield ids[question], np.column_stack([corners, total]).round(5).tolist()
