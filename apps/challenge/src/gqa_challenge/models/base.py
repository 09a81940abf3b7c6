"""Where knowledge and reasoning meet. Any `nn.Module` that fits `Reasoner` can be trained.

Dimensions: B questions, S words, P steps, N rows of one image, L labels, W words a label,
V words known, e word vector width.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.scenes import Need
from gqa_challenge.models.dataset import BLIND, REGIONS, Dataset
from gqa_challenge.models.lexicon import Lexicon
from gqa_challenge.models.loader import Rows
from gqa_challenge.models.text_encoder import TextEncoder


@dataclass(frozen=True)
class StreamShape:
    labels: int = 0  # a row's label slots
    boxes: int = 0  # a row's boxes, if the recipe feeds them
    features: int = 0  # a region's width
    confidences: int = 0  # the numbers that say how sure a row is, if the recipe feeds them

    @property
    def numbers(self) -> int:
        """The width of `row_numbers`."""
        return 4 * self.boxes + self.confidences


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a model."""

    reasoner: str
    recipe: Recipe
    streams: dict[str, StreamShape]
    lexicon: Lexicon
    text_encoder: TextEncoder | None = None

    @classmethod
    def of(cls, reasoner: str, recipe: Recipe, train: Dataset) -> Self:
        shapes = dict.fromkeys(train.counts, StreamShape(labels=1))
        for name, stream in train.knowledge.streams.items() if train.knowledge else ():
            boxes = stream.boxes.shape[1] if recipe.boxes else 0
            has_confidences = stream.probs is not None or stream.frequencies is not None
            confidences = 2 if recipe.confidences and has_confidences else 0
            shapes[name] = StreamShape(stream.labels.shape[1], boxes, confidences=confidences)
        if train.regions is not None:
            shapes[REGIONS] = StreamShape(features=train.regions.dim)
        shapes = {name: s for name, s in shapes.items() if name in (*recipe.streams, BLIND)}
        encoder = TextEncoder.find(recipe.text_encoder) if recipe.text_encoder else None
        return cls(reasoner, recipe, shapes, train.lexicon, encoder)

    @property
    def outputs(self) -> int:
        """The width of a branch's output: with `tie_answers` a word vector, and then the logits."""
        tied = self.recipe.word_width if self.recipe.tie_answers else 0
        return tied + len(self.lexicon.answers)


class Scenes(NamedTuple):
    streams: dict[str, Rows]
    labels: Tensor  # (L, e) each label's vector, the mean of its words'
    label_words: Tensor  # (L, W) its word ids; 0 is padding
    table: Tensor  # (V, e) the word vectors
    extras: dict[str, Any]  # what `collate` returned


class Questions(NamedTuple):
    ids: Tensor  # (B, S) word ids; 0 for padding, and for unseen words without a text encoder
    vectors: Tensor  # (B, S, e)
    mask: Tensor  # (B, S) True at real words
    image: Tensor | None  # (B,) each question's image; None when question b is about image b


class Vote(NamedTuple):
    """One branch's logits and attention. Attention is None unless it was asked for."""

    logits: Tensor  # (B, answers); a reasoner may give `Blueprint.outputs` columns
    word_attention: Tensor | None  # (B, P, S)
    row_attention: Tensor | None  # (B, P, N) over the rows of the stream it is named after


class Reasoner(Protocol):
    """A reasoner may also have these methods:

    - `initialize(train)` sets parameters from the training `Dataset`, before the first step.
    - `collate(batch)` runs in the loader, on the CPU, and gives a dict for `Scenes.extras`. Sizes
      that are computed there need not be read back from a GPU.
    - `extra_loss(scenes, questions, answers)` gives a scalar that training adds to the loss.
      Answers reach a reasoner there, and never in `reason`.

    If the shapes of a batch and the integers of its extras fix all of a reasoner's shapes, and it
    never waits for the GPU, it can be recorded as a CUDA graph. It says so with an attribute
    `run_branches = run_in_turn`, through which it runs its independent branches.
    """

    def encode(self, scenes: Scenes) -> Any:
        """Does whatever depends on the images alone."""

    def reason(self, questions: Questions, encoded: Any, *, attend: bool) -> dict[str, Vote]:
        """Each branch's output, by stream name. Their logits are summed."""


Factory = Callable[[Blueprint], Reasoner]


@dataclass(frozen=True)
class ReasonerSpec:
    """What the commands need to know of a reasoner."""

    build: Factory
    presets: Mapping[Preset, Recipe]
    title: str = ""  # its name in reports
    unused: tuple[str, ...] = ()  # settings that it ignores, by the dotted names of their flags
    needs: frozenset[Need] = frozenset()  # what the source of knowledge must provide
    reads_regions: bool = True  # by default, where the data has region features
    code: tuple[ModuleType, ...] = ()  # the packages that it is built from


def run_in_turn(branches: Sequence[Callable[[], Any]]) -> list[Any]:
    return [branch() for branch in branches]


def row_numbers(rows: Rows, shape: StreamShape) -> Tensor:
    """Returns (R, shape.numbers): each row's box corners and confidences, all near [0, 1]."""
    parts = [rows.boxes] if shape.boxes and rows.boxes is not None else []
    if shape.confidences and rows.frequencies is not None:
        frequencies = rows.frequencies.clamp(min=1)  # padding has 0
        parts.append(torch.stack([frequencies.log() / 3, 1 / frequencies], 1))
    elif shape.confidences:
        assert rows.scores is not None
        assert rows.probs is not None
        parts.append(torch.stack([rows.scores, rows.probs], 1))
    return torch.cat(parts, 1)


def mean_vectors(table: Tensor, ids: Tensor) -> Tensor:
    """(L, W) word ids to (L, e), leaving out padding and unseen words."""
    known = (ids > 0)[..., None]
    vectors = table.index_select(0, ids.flatten()).view(*ids.shape, -1)
    return (vectors * known).sum(1) / known.sum(1).clamp(min=1)
