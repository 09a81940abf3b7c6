"""Questions a second of `--preset paper`, through the real loops and their data loading.

The data is random, at GQA's sizes: 13 questions an image, and right-skewed row counts.
With --yardstick, a plain implementation is timed in the same run and ratios are printed too.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import tyro
from gqa_challenge import Blueprint, Recipe
from gqa_challenge.data.dataset import REGIONS, Dataset
from gqa_challenge.data.questions import Lexicon, QuestionTable
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Schedule, Trainer
from gqa_challenge.models.model import Model
from gqa_data import Example, Regions
from gqa_engine import Hardware, Precision, tune_cpu_runtime
from gqa_knowledge import Knowledge, RegionStore, Stream, write_regions
from numpy.typing import NDArray

WORDS, ANSWERS, LABELS, PER_IMAGE, FEATURES = 3000, 1842, 2630, 13, 2048
# Stream: (label slots, mean rows an image, most rows)
STREAMS = {"objects": (1, 16, 64), "attributes": (2, 9, 64), "relations": (3, 51, 128)}
rng = np.random.default_rng(0)


def draw_counts(size: int, mean: float, most: int) -> NDArray[np.int64]:
    return rng.gamma(3, mean / 3, size).round().clip(1, most).astype(np.int64)


def draw_data(questions: int, folder: Path) -> tuple[Dataset, Lexicon]:
    lexicon = Lexicon([f"w{n}" for n in range(WORDS)], [f"a{n}" for n in range(ANSWERS)])
    images = [str(n) for n in range(-(-questions // PER_IMAGE))]

    def text(length: int) -> str:
        return " ".join(lexicon.words[word] for word in rng.integers(WORDS, size=length))

    table = QuestionTable.of(
        Example(
            id=str(n),
            image_id=images[n // PER_IMAGE],
            question=text(length),
            answer=lexicon.answers[rng.integers(ANSWERS)],
        )
        for n, length in enumerate(3 + draw_counts(questions, 7, 26))
    )
    streams = {}
    for name, (slots, mean, most) in STREAMS.items():
        offsets = np.r_[0, draw_counts(len(images), mean, most).cumsum()]
        labels = rng.integers(LABELS, size=(offsets[-1], slots), dtype=np.int32)
        nothing = np.zeros((len(labels), 0), np.int32), np.zeros((len(labels), 0, 4), np.float32)
        streams[name] = Stream(offsets, labels, *nothing)
    phrases = [text(length) for length in draw_counts(LABELS, 1.2, 4)]
    knowledge = Knowledge("ground-truth", images, phrases, streams, {})
    write_regions(
        folder / "regions",
        (
            (
                image,
                Regions(rng.random((n, FEATURES), np.float32), np.zeros((n, 4), np.float32), 9, 9),
            )
            for image, n in zip(images, draw_counts(len(images), 40, 100), strict=True)
        ),
    )
    return Dataset(table, lexicon, knowledge, RegionStore(folder / "regions")), lexicon


def per_second(work: Callable[[], object], hardware: Hardware, seconds: float) -> float:
    """Calls a second, after enough calls to compile kernels and record graphs."""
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


def operations(data: Dataset, blueprint: Blueprint) -> tuple[float, float]:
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


def main(
    device: str = "cpu",
    batch: int = 128,
    seconds: float = 3.0,
    precision: Precision = "auto",
    cuda_graphs: bool = False,
    yardstick: Path | None = None,
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False,
) -> None:
    tune_cpu_runtime()
    hardware = Hardware.choose(device, precision)
    questions = max(40 * batch, 25_600) if hardware.device.type == "cuda" else 6 * batch
    with tempfile.TemporaryDirectory() as folder:
        data, _ = draw_data(questions, Path(folder))
        blueprint = Blueprint.of("mac", Recipe(batch_size=batch), data)
        torch.manual_seed(0)
        trainer = Trainer(Model(blueprint), hardware, cuda_graphs)
        work = trainer.loader(data), Schedule(blueprint.recipe, len(data), 0)
        train = questions * per_second(lambda: trainer.train_one_epoch(*work), hardware, seconds)
        predictor = Predictor(trainer.ema_model, hardware, batch, cuda_graphs)
        predict = questions * per_second(lambda: predictor.answers(data), hardware, seconds)
    peak, (train_work, predict_work) = matrix_peak(hardware), operations(data, blueprint)
    figures = {
        "train_per_s": round(train),
        "predict_per_s": round(predict),
        "hardware": str(hardware),
        "batch": batch,
        "matrix_peak_tflops": round(peak / 1e12, 2),
        "train_share_of_peak": round(train * train_work / peak, 3),
        "predict_share_of_peak": round(predict * predict_work / peak, 3),
    }
    if yardstick:
        flags = [f"--device={device}", f"--batch={batch}", f"--seconds={seconds}"]
        plain_rates = json.loads(subprocess.check_output([sys.executable, yardstick, *flags]))
        for name, rate in ("train", train), ("predict", predict):
            figures[f"yardstick_{name}_per_s"] = plain_rates[f"{name}_per_s"]
            figures[f"{name}_ratio"] = round(rate / plain_rates[f"{name}_per_s"], 1)
    print(json.dumps(figures) if as_json else "\n".join(f"{k:<26}{v}" for k, v in figures.items()))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__, config=(tyro.conf.FlagCreatePairsOff,))
