"""Random data of GQA's sizes, and timers of the real training and prediction loops."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from gqa_challenge import Blueprint, Recipe
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Schedule, Trainer
from gqa_challenge.models.dataset import REGIONS, Dataset
from gqa_challenge.models.lexicon import Lexicon
from gqa_challenge.models.model import REASONERS, Model
from gqa_data import Example, Regions, Relation, SceneGraph, SceneObject
from gqa_engine import Hardware
from gqa_knowledge import RegionStore, graph_knowledge, write_regions
from gqa_vocab import Vocabulary
from numpy.typing import NDArray

WORDS, ANSWERS, LABELS, PER_IMAGE, FEATURES = 3000, 1842, 2630, 13, 2048


class Workload:
    """On average an image has 13 questions, 16 objects, 9 attributes, 51 relations, 40 regions."""

    def __init__(self, questions: int, folder: Path) -> None:
        self._rng = rng = np.random.default_rng(0)
        self.lexicon = Lexicon([f"w{n}" for n in range(WORDS)], [f"a{n}" for n in range(ANSWERS)])
        images = [str(n) for n in range(-(-questions // PER_IMAGE))]
        self.questions = QuestionTable.of(
            Example(str(n), images[n // PER_IMAGE], self._text(size), f"a{rng.integers(ANSWERS)}")
            for n, size in enumerate(3 + self._counts(questions, 7, 26))
        )
        self._labels = [self._text(size) for size in self._counts(LABELS, 1.2, 4)]
        self.graphs = [(image, self._graph()) for image in images]
        regions = (
            Regions(rng.random((n, FEATURES), np.float32), np.zeros((n, 4), np.float32), 9, 9)
            for n in self._counts(len(images), 40, 100)
        )
        write_regions(folder / "regions", zip(images, regions, strict=True))
        self.regions = RegionStore(folder / "regions")

    def build(self, reasoner: str, recipe: Recipe) -> tuple[Model, Dataset]:
        knowledge = graph_knowledge(self.graphs, Vocabulary.empty(), recipe.rows)
        regions = None if REASONERS[reasoner].needs else self.regions
        data = Dataset(self.questions, self.lexicon, knowledge, regions)
        torch.manual_seed(0)
        return Model(Blueprint.of(reasoner, recipe, data)), data

    def _counts(self, size: int, mean: float, most: int) -> NDArray[np.int64]:
        return self._rng.gamma(3, mean / 3, size).round().clip(1, most).astype(np.int64)

    def _text(self, length: int) -> str:
        return " ".join(f"w{word}" for word in self._rng.integers(WORDS, size=length))

    def _graph(self) -> SceneGraph:
        def label() -> str:
            return self._labels[rng.integers(LABELS)]

        rng = self._rng
        objects = [
            SceneObject(label(), *rng.uniform(0, 50, 4).tolist())
            for _ in range(self._counts(1, 16, 64)[0])
        ]
        for owner in rng.integers(len(objects), size=self._counts(1, 9, 64)[0]):
            objects[owner].attributes.append(label())
        for owner, other in rng.integers(len(objects), size=(self._counts(1, 51, 128)[0], 2)):
            objects[owner].relations.append(Relation(label(), str(other)))
        return SceneGraph(100, 100, {str(number): item for number, item in enumerate(objects)})


@dataclass(frozen=True)
class Rates:
    """Questions a second, with the loading of batches."""

    train: float
    predict: float


def measure(
    model: Model, data: Dataset, hardware: Hardware, seconds: float, cuda_graphs: bool = True
) -> Rates:
    recipe = model.blueprint.recipe
    trainer = Trainer(model, hardware, cuda_graphs)
    trained = len(data) // 2  # since training is several times slower than prediction
    loader, schedule = trainer.loader(data), Schedule(recipe, trained, 0)
    train = per_second(lambda: trainer.train_one_epoch(loader, schedule), hardware, seconds)
    predictor = Predictor(trainer.ema_model, hardware)
    predict = per_second(lambda: predictor.answers(data), hardware, seconds)
    return Rates(trained * train, len(data) * predict)


def per_second(work: Callable[[], object], hardware: Hardware, seconds: float) -> float:
    """Calls a second, after enough calls to build kernels and record graphs."""
    for _ in range(3 if hardware.is_cuda else 1):
        work()
    hardware.synchronize()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        work()
        hardware.synchronize()
        calls += 1
    return calls / (time.perf_counter() - start)


def matrix_peak(hardware: Hardware) -> float:
    """Operations a second of one large matrix product."""
    size = 8192 if hardware.device.type == "cuda" else 2048
    kind = torch.bfloat16 if hardware.bfloat16 else torch.float32
    matrix = torch.randn(size, size, dtype=kind, device=hardware.device)
    return 2 * size**3 * per_second(lambda: matrix @ matrix, hardware, 0.5)


def mac_operations(data: Dataset, blueprint: Blueprint) -> tuple[float, float]:
    """Matrix operations that one question needs in training and in prediction, without padding."""
    dim, steps, width = blueprint.recipe.dim, blueprint.recipe.steps, blueprint.recipe.word_width
    words = len(data.questions.tokens) / len(data)
    question = words * 4 * dim * (width + dim // 2) + (4 * steps + 5) * dim**2 + dim * ANSWERS
    train = predict = 0.0
    for name, shape in blueprint.streams.items():
        rows = float(data.counts[name].mean())
        stem, step = rows * dim * (shape.labels * width + shape.features), rows * 2 * dim**2
        train += 3 * (question + (steps + 1) * step) + (2 if name == REGIONS else 3) * stem
        predict += question + (steps - 1) * step + (stem + 2 * step) / PER_IMAGE
    return 2 * train, 2 * predict
