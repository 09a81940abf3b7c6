"""A recipe: the size of a reasoner and how it is trained. Each reasoner has its own presets."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, get_args

from gqa_detect import DetectorSettings, detector_preset
from gqa_knowledge import RowLimits
from msgspec import Meta

Preset = Literal["paper", "paper-cpu", "small"]
Count = Annotated[int, Meta(ge=0)]
Size = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, lt=1e38)]
NonNegative = Annotated[float, Meta(ge=0, lt=1e38)]

Stream = Literal["objects", "attributes", "relations", "regions"]

ALL_STREAMS: tuple[Stream, ...] = get_args(Stream)
LABEL_STREAMS = ALL_STREAMS[:3]
MAX_EPOCHS = 20  # that `min_steps` can ask for
# The `OptimizerConfig` settings that runs of formats 1 and 2 lack, as those runs had them.
BEFORE_FORMAT_3: dict[str, object] = {
    "attention_loss": 0.0,
    "identity_init": False,
    "fresh_questions": False,
    "simple_questions": 0.0,
}
_RENAMED_IN_2 = {
    "word_scale": "embed_init_std",
    "summary_dropout": "question_dropout",
    "frame_dropout": "region_dropout",
    "smoothing": "label_smoothing",
    "least_steps": "min_steps",
    "rate": "learning_rate",
    "clip": "max_grad_norm",
    "ema": "ema_decay",
    "limits": "rows",
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    dim: Annotated[int, Meta(ge=2, multiple_of=2)] = 512
    """The width of the hidden states."""
    steps: Size = 4
    """MAC's reasoning steps, or the graph reasoner's layers."""
    heads: Size = 4
    """The graph reasoner's attention heads."""
    comparisons: bool = False
    """Let the graph reasoner compare each object with those that the question names."""
    word_width: Size = 300
    """The width of word vectors. Pretrained vectors bring their own."""
    text_encoder: str = ""
    """A pretrained BERT or SigLIP model, by name or folder. It gives unseen words a meaning."""
    embed_init_std: Positive = 1.0
    """The standard deviation of word vectors that start random."""
    dropout: Share = 0.15
    """Dropout inside MAC and the graph reasoner."""
    word_dropout: Share = 0.2
    """Dropout on the question's word vectors."""
    question_dropout: Share = 0.08
    """Dropout on the vector of the whole question."""
    region_dropout: Share = 0.5
    """MS-CA's dropout on region features."""
    shared_encoder: bool = False
    """Give all of MAC's branches one question encoder."""
    row_norm: bool = False
    """Normalize rows after their projection (MAC), or states and regions (MS-CA)."""
    residual: bool = False
    """Add residual connections around MS-CA's LSTMs."""
    tie_answers: bool = False
    """Also score each answer by its word vector, so that a branch can copy a label from a row."""
    confidences: bool = False
    """Add to each row its word's count, or with --rows.probabilities the detector's scores."""
    attention_prior: bool = False
    """With --rows.probabilities, weight MAC's attention by the chance that each row is true."""
    streams: tuple[Stream, ...] = ALL_STREAMS
    """The streams that get a branch, of those that the knowledge has."""
    fusion: Literal["late", "early"] = "late"
    """Sum the logits of one MAC branch for each stream, or put all rows into one branch."""
    plain: bool = False
    """Use the padded MAC of gqa_mac/plain.py, which is slower and easier to edit."""


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    loss: Literal["sigmoid", "softmax"] = "sigmoid"
    """The cross-entropy over answers."""
    label_smoothing: Share = 0.0
    """Smoothing of the loss's targets."""
    schedule: Literal["plateau", "one-cycle"] = "plateau"
    """Halve the learning rate after a flat epoch, or warm up and follow a cosine."""
    min_steps: Count = 0
    """Without --epochs, small data sets get up to 20 epochs to reach this many steps."""
    muon: bool = False
    """Update the hidden matrices with Muon in place of AdamW."""
    weight_decay: NonNegative = 0.0
    """AdamW's weight decay on matrices."""
    max_grad_norm: Positive = 8.0
    """Gradients are clipped to this norm."""
    ema_decay: Share = 0.999
    """The decay of the parameters' moving average, which is the model that is saved."""
    attention_loss: NonNegative = 0.0
    """The weight of a loss that draws MAC's attention to the rows that the question names."""
    identity_init: bool = False
    """Start MAC's read unit as a dot product of the question's words with the rows' words."""
    fresh_questions: bool = False
    """Generate new questions for each epoch."""
    simple_questions: NonNegative = 0.0
    """For each generated question, also generate this many that look one or two rows up."""
    error_curriculum: bool = False
    """Let the errors of simulated graphs grow from none to all, in the middle half of training."""


@dataclass(frozen=True, kw_only=True)
class Recipe(ModelConfig, OptimizerConfig):
    """The defaults are MAC's `paper` preset."""

    epochs: int = 25
    batch_size: int = 128
    learning_rate: float = 3e-4
    generated_questions: int = 0  # the default of the flag
    boxes: bool = False
    rows: RowLimits = RowLimits()  # noqa: RUF009 (frozen)

    def fitted_to(self, questions: int) -> Self:
        """Returns the recipe with the epochs that it takes on this many training questions."""
        epoch_steps = math.ceil(questions / self.batch_size)
        epochs = max(self.epochs, min(MAX_EPOCHS, self.min_steps // epoch_steps))
        return replace(self, epochs=epochs, min_steps=0)


SMALL = Recipe(
    dim=128,
    steps=3,
    word_width=128,
    embed_init_std=0.3,
    dropout=0.1,
    word_dropout=0.1,
    question_dropout=0.0,
    region_dropout=0.0,
    shared_encoder=True,
    row_norm=True,
    rows=RowLimits(relations=64),
    schedule="one-cycle",
    epochs=4,
    min_steps=400,
    batch_size=256,
    learning_rate=3e-3,
    weight_decay=0.3,
    ema_decay=0.99,
)
PAPER_CPU = replace(
    SMALL,
    dropout=0.0,
    word_dropout=0.0,
    tie_answers=True,
    confidences=True,
    boxes=True,
    muon=True,
    epochs=8,
    batch_size=512,
    generated_questions=10,
    fresh_questions=True,
    simple_questions=0.6,
)


def detector_settings(preset: Preset) -> DetectorSettings:
    """Returns the settings of the detectors that go with a reasoner's preset."""
    return detector_preset("paper" if preset == "paper" else "small")


def migrate_recipe(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Returns the fields of a recipe that a run or a model of this format version stored."""
    if version == 1:
        stored = {_RENAMED_IN_2.get(name, name): value for name, value in stored.items()}
    return BEFORE_FORMAT_3 | stored if version < 3 else stored
