"""Trains the neural answerer, and loads it."""

import logging
from pathlib import Path

import numpy as np
import torch
from gqa_engine import get_world_size, is_main_process, main_process_first
from gqa_vocab import load_glove
from numpy.typing import NDArray

from gqa_challenge import engine, models
from gqa_challenge.answerers.base import AnswererSpec, Environment, TrainingJob
from gqa_challenge.answerers.neural import NeuralAnswerer
from gqa_challenge.data.scenes import Need
from gqa_challenge.engine.trainer import Trainer
from gqa_challenge.models.base import Blueprint
from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.model import Model
from gqa_challenge.models.storage import MODEL, load_model, save_model
from gqa_challenge.models.training_set import TrainingSet

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"


class NeuralSpec(AnswererSpec):
    uses = frozenset[Need]({"streams", "regions"})
    settings = (
        *("reasoner", "epochs", "batch_size", "learning_rate", "boxes", "glove", "threshold"),
        *("regions", "tensorboard", "model", "optimizer", "rows"),
    )
    files = (MODEL,)
    code = (models, engine)
    distributed = True
    weight = 0.1  # beside the executor, equal weights lose more than a point

    def train(self, job: TrainingJob, folder: Path) -> None:
        plan = job.plan
        environment = job.environment
        assert plan.reasoner
        assert plan.recipe
        parent = load_model(job.parent / MODEL, environment.reasoner) if job.parent else None
        known = parent.blueprint.lexicon if parent else None
        with main_process_first():
            train = TrainingSet(job.images, plan, job.train, known)
            first_epoch = train.epoch(0)
        val = Dataset(job.val, train.lexicon, job.val_scenes.knowledge, job.val_scenes.regions)

        torch.manual_seed(plan.seed)
        model = Model(Blueprint.of(plan.reasoner, plan.recipe, first_epoch), environment.reasoner)
        model.initialize({} if parent else _word_vectors(job, train.lexicon.words), first_epoch)
        if parent:
            model.start_from(parent)
        logger.info(
            "Training %.1fM parameters (%s) on %s questions; on %s",
            sum(parameter.numel() for parameter in model.parameters()) / 1e6,
            ", ".join(model.blueprint.streams),
            f"{len(first_epoch):,}",
            describe_hardware(environment),
        )

        average = Trainer(model, environment.hardware, environment.cuda_graphs).fit(
            train.epoch,
            val,
            plan.seed,
            folder / CHECKPOINT,
            val_name="simulated val" if job.val_scenes.simulated else "val",
            validate_first=parent is not None,
            tensorboard=job.tensorboard,
        )
        if is_main_process():
            save_model(folder / MODEL, average)

    def load(self, folder: Path, environment: Environment) -> NeuralAnswerer:
        return NeuralAnswerer(load_model(folder / MODEL, environment.reasoner), environment)


def describe_hardware(environment: Environment) -> str:
    if get_world_size() == 1:
        return str(environment.hardware)
    return f"{environment.hardware}, {get_world_size()} processes"


def _word_vectors(job: TrainingJob, words: list[str]) -> dict[str, NDArray[np.float32]]:
    if job.glove is None:
        logger.info("No GloVe file: word vectors start random")
        return {}
    vectors = load_glove(job.glove, words)
    logger.info("GloVe has %s of %s words", f"{len(vectors):,}", f"{len(words):,}")
    return vectors
