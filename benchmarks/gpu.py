"""For whoever has a GPU: checks each fast path against float32, then prints speeds and memory.

It uses the `paper` presets on random data of GQA's sizes. The exit status is 1 if a check fails.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
import tyro
from gqa_challenge import REASONERS, Recipe
from gqa_challenge.engine.cuda_graphs import can_record
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Schedule, Trainer
from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.model import Model
from gqa_data import command
from gqa_engine import Hardware
from torch import Tensor
from workload import Workload, measure

_NO_DROPOUT = ("dropout", "word_dropout", "question_dropout", "region_dropout")
_STEPS = 6  # CUDA graphs are replayed from the third step on
_LOGIT_ERROR = 0.1
_LOSS_ERROR = 0.05


def logits(model: Model, data: Dataset, hardware: Hardware) -> Tensor:
    """Of the first batch."""
    return next(Predictor(model, hardware, 64).outputs(data))[1].logits.cpu()


def losses(model: Model, data: Dataset, hardware: Hardware, cuda_graphs: bool) -> Tensor:
    """Of a few steps on one batch."""
    trainer = Trainer(model, hardware, cuda_graphs)
    first = Schedule(trainer.recipe, len(data), 0).batches(0)[0]
    batches = trainer.loader(data)([first] * _STEPS)
    return torch.tensor([float(trainer.train_step(batch, 1e-4)) for batch in batches])


def check(
    workload: Workload, reasoner: str, recipe: Recipe, hardware: Hardware, cuda_graphs: bool
) -> tuple[float, float, bool]:
    """The errors of the logits and of the losses against the CPU's float32, and the verdict."""
    exact = Hardware.choose("cpu", "float32")
    still = replace(recipe, batch_size=32, **dict.fromkeys(_NO_DROPOUT, 0.0))  # type: ignore[arg-type]
    model, data = workload.build(reasoner, still)
    expected = logits(model, data, exact)
    logit_error = float((logits(model, data, hardware) - expected).std() / expected.std())
    theirs = losses(model, data, exact, cuda_graphs=False)
    ours = losses(workload.build(reasoner, still)[0], data, hardware, cuda_graphs)
    # As a share of the loss's fall, so that a path which learns nothing fails.
    loss_error = float((ours - theirs).abs().max() / (theirs[0] - theirs[-1]).abs())
    return logit_error, loss_error, logit_error < _LOGIT_ERROR and loss_error < _LOSS_ERROR


def main(
    device: str = "cuda",
    batch: int = 128,
    batches: int = 100,
    seconds: float = 5.0,
    dim: int | None = None,
    cuda_graphs: bool = True,
) -> None:
    """`dim` replaces the presets' width, for a small card."""
    paths = {"float32": (Hardware.choose(device, "float32"), False)}
    best = Hardware.choose(device)
    paths |= {"bfloat16": (best, False)} if best.bfloat16 else {}
    paths |= {"CUDA graphs": (best, True)} if cuda_graphs and best.is_cuda else {}
    print(f"{best}, PyTorch {torch.__version__}, batch {batch}\n")
    print("| Reasoner | Path | Logit error | Loss error | Check | Train/s | Predict/s | Peak GB |")
    print("|---" * 8 + "|")
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload(batches * batch, Path(folder))
        for reasoner, spec in REASONERS.items():
            paper = spec.presets["paper"]
            recipe = replace(paper, batch_size=batch, dim=dim or paper.dim)
            for path, (hardware, graphs) in paths.items():
                if graphs and not can_record(workload.build(reasoner, recipe)[0]):
                    continue
                logit_error, loss_error, right = check(workload, reasoner, recipe, hardware, graphs)
                if measured := torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                    torch.cuda.reset_peak_memory_stats()
                rates = measure(*workload.build(reasoner, recipe), hardware, seconds, graphs)
                memory = f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if measured else ""
                print(
                    f"| {spec.title} | {path} | {logit_error:.4f} | {loss_error:.4f} | "
                    f"{'passed' if right else 'FAILED'} | {rates.train:,.0f} | "
                    f"{rates.predict:,.0f} | {memory} |",
                    flush=True,
                )
                verdicts.append(right)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    with command("gpu.py"):
        tyro.cli(main, description=__doc__)
