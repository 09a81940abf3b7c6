"""Presets: the size of a reasoner and how it is trained."""

from dataclasses import dataclass, replace
from typing import Literal

from gqa_knowledge import RowLimits

Preset = Literal["paper", "small"]
ReasonerName = Literal["mac", "msca", "graph"]


@dataclass(frozen=True)
class Recipe:
    """The defaults are the `paper` preset for MAC."""

    dim: int = 512
    steps: int = 4
    word_width: int = 300  # GloVe's own width wins where it is given
    word_scale: float = 1.0  # the deviation of word vectors that start random
    dropout: float = 0.15
    word_dropout: float = 0.2
    summary_dropout: float = 0.08
    frame_dropout: float = 0.5  # MS-CA's, on region features
    shared_encoder: bool = False
    row_norm: bool = False
    residual: bool = False  # MS-CA's, around both of its LSTMs
    boxes: bool = False
    limits: RowLimits = RowLimits()  # noqa: RUF009 (frozen)

    loss: Literal["sigmoid", "softmax"] = "sigmoid"
    smoothing: float = 0.0  # of the softmax loss's targets
    schedule: Literal["plateau", "one-cycle"] = "plateau"
    epochs: int = 25
    least_steps: int = 0  # small data sets get more epochs, up to MOST_EPOCHS, to reach this
    batch_size: int = 128
    rate: float = 3e-4
    weight_decay: float = 0.0
    clip: float = 8.0
    ema: float = 0.999

    def epochs_for(self, questions: int) -> int:
        steps = -(-questions // self.batch_size)
        return max(self.epochs, min(MOST_EPOCHS, self.least_steps // steps))


MOST_EPOCHS = 20

_PAPER_MSCA = Recipe(shared_encoder=True, limits=RowLimits(relations=64))
_SMALL = Recipe(
    dim=128,
    steps=3,
    word_width=128,
    word_scale=0.3,
    dropout=0.1,
    word_dropout=0.1,
    summary_dropout=0.0,
    frame_dropout=0.0,
    shared_encoder=True,
    row_norm=True,
    limits=RowLimits(relations=64),
    schedule="one-cycle",
    epochs=4,
    least_steps=400,
    batch_size=256,
    rate=3e-3,
    weight_decay=0.3,
    ema=0.99,
)
# MS-CA pays for every word of every row, and needs more steps than MAC to learn to match them.
_SMALL_MSCA = replace(
    _SMALL, residual=True, limits=RowLimits(relations=6), batch_size=128, rate=2e-3
)
_GRAPH = replace(
    _SMALL,
    dim=96,
    word_scale=0.1,
    boxes=True,
    limits=RowLimits(objects=256, attributes=512, relations=2048, distinct=False),
    loss="softmax",
    smoothing=0.05,
    rate=4e-3,
    weight_decay=0.1,
    clip=2.0,
)


def recipe(preset: Preset, reasoner: ReasonerName, blind: bool = False) -> Recipe:
    if reasoner == "graph":
        return _GRAPH
    if preset == "paper":
        return _PAPER_MSCA if reasoner == "msca" else Recipe()
    base = _SMALL_MSCA if reasoner == "msca" else _SMALL
    if blind:
        # With no image to overfit it learns for longer, and a weak baseline would flatter the rest.
        return replace(base, epochs=8, weight_decay=0.1)
    return base
