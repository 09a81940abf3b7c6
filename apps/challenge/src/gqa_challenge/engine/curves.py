"""Learning curves: JSON Lines, one picture, and TensorBoard on request."""

import importlib.util
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
from gqa_data import atomic_path

from gqa_challenge.errors import RunError

CURVES, CURVES_PICTURE, TENSORBOARD = "curves.jsonl", "curves.png", "tensorboard"
_TITLES = {
    "loss": "Training loss",
    "val_accuracy": "Val accuracy, %",
    "learning_rate": "Learning rate",
}

Point = dict[str, float]  # "step", "epoch", and some of the values in _TITLES


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise RunError("--tensorboard needs the extra gqa-challenge[tensorboard]")


def write_curves(folder: Path, points: Sequence[Point], picture: bool, tensorboard: bool) -> None:
    """Writes them whole each time, so that a resumed run has no step twice."""
    with atomic_path(folder / CURVES) as temporary:
        temporary.write_bytes(msgspec.json.Encoder().encode_lines(points))
    if picture:
        _draw(folder / CURVES_PICTURE, points)
    if tensorboard:
        from torch.utils.tensorboard import SummaryWriter

        shutil.rmtree(folder / TENSORBOARD, ignore_errors=True)
        with SummaryWriter(folder / TENSORBOARD) as writer:
            for point in points:
                for name in _TITLES.keys() & point.keys():
                    writer.add_scalar(name, point[name], point["step"])


def _draw(path: Path, points: Sequence[Point]) -> None:
    from matplotlib.figure import Figure  # which takes half a second

    figure = Figure(figsize=(11, 3.2))
    figure.subplots_adjust(0.06, 0.16, 0.98, 0.9, wspace=0.3)
    for column, (name, title) in enumerate(_TITLES.items(), 1):
        own = [point for point in points if name in point]
        axes = figure.add_subplot(1, len(_TITLES), column, title=title, xlabel="Epoch")
        axes.plot([p["epoch"] for p in own], [p[name] for p in own], ".-" if len(own) < 50 else "-")
        axes.grid(alpha=0.3)
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
