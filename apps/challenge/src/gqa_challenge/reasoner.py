"""Where knowledge and reasoning meet. Any `nn.Module` that fits `Reasoner` can be trained.

Dimensions: B questions, S words, P steps, N rows of one image, L labels, W words a label,
V words known, e word vector width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from gqa_challenge.batch import Rows
from gqa_challenge.lexicon import Lexicon
from gqa_challenge.recipe import Recipe


@dataclass(frozen=True)
class StreamShape:
    labels: int = 0  # a row's label slots
    boxes: int = 0  # a row's boxes, if the recipe feeds them
    features: int = 0  # a region's width


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a model."""

    reasoner: str
    recipe: Recipe
    streams: dict[str, StreamShape]
    lexicon: Lexicon


class Scenes(NamedTuple):
    streams: dict[str, Rows]
    labels: Tensor  # (L, e) each label's vector, the mean of its words'
    label_words: Tensor  # (L, W) its word ids; 0 is padding
    table: Tensor  # (V, e) the word vectors


class Questions(NamedTuple):
    ids: Tensor  # (B, S) word ids; 0 for padding and unseen words
    vectors: Tensor  # (B, S, e)
    mask: Tensor  # (B, S) True at real words
    image: Tensor | None  # (B,) each question's image; None when question b is about image b


class Vote(NamedTuple):
    """One branch's part in the answer. Attention is None unless it was asked for."""

    logits: Tensor  # (B, answers)
    word_attention: Tensor | None  # (B, P, S)
    row_attention: Tensor | None  # (B, P, N) over the rows of the stream it is named after


class Reasoner(Protocol):
    def encode(self, scenes: Scenes) -> Any:
        """Does whatever depends on the images alone."""

    def reason(self, questions: Questions, encoded: Any, *, attend: bool) -> dict[str, Vote]:
        """Votes by stream name. Their logits are summed."""


@runtime_checkable
class Tutored(Protocol):
    """A reasoner may also have a loss of its own. Answers reach it here, and never in `reason`."""

    def extra_loss(self, scenes: Scenes, questions: Questions, answers: Tensor) -> Tensor:
        """A scalar that training adds to the loss."""


Factory = Callable[[Blueprint], Reasoner]


def mean_vectors(table: Tensor, ids: Tensor) -> Tensor:
    """(L, W) word ids to (L, e), leaving out padding and unseen words."""
    known = (ids > 0)[..., None]
    vectors = table.index_select(0, ids.flatten()).view(*ids.shape, -1)
    return (vectors * known).sum(1) / known.sum(1).clamp(min=1)
