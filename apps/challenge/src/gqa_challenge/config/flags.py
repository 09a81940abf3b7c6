"""The flags of the commands. None means "not given": `run/settings.py` then decides the value."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from gqa_detect import DetectorSettings
from gqa_knowledge import RowLimits
from gqa_parser import ParserConfig
from gqa_vlm import VlmConfig
from msgspec import Meta
from tyro.conf import FlagCreatePairsOff, Positional, arg

from gqa_challenge.config.options import default, options_of
from gqa_challenge.config.recipe import (
    Count,
    ModelConfig,
    NonNegative,
    OptimizerConfig,
    Positive,
    Preset,
    Size,
)

if TYPE_CHECKING:
    ModelOptions = ModelConfig
    OptimizerOptions = OptimizerConfig
    RowOptions = RowLimits
    DetectionOptions = DetectorSettings
    ParserOptions = ParserConfig
    VlmOptions = VlmConfig
else:
    ModelOptions = options_of(ModelConfig)
    OptimizerOptions = options_of(OptimizerConfig)
    RowOptions = options_of(RowLimits)
    DetectionOptions = options_of(DetectorSettings)
    ParserOptions = options_of(ParserConfig)
    VlmOptions = options_of(VlmConfig)

DEFAULT_TRAIN = ("train_balanced",)
DEFAULT_VAL = "val_balanced"

RegionsName = Literal["gqa", "detector", "off"]
Addition = Literal["baselines", "controls", "executor", "noise", "ablation"]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Switch = Annotated[bool, FlagCreatePairsOff]
GraphFiles = Annotated[tuple[Path, ...], default("none"), arg(metavar="FILE [FILE ...]")]
RunData = Annotated[Path | None, default("the one that the run was trained from")]
_PRESET = default("the preset's")
_NONE = default("none")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """Where work is done. None of this changes what a run is."""

    cache: Annotated[Path | None, default("the user's cache folder")] = None
    """Prepared data, shared between runs."""
    device: Annotated[str | None, default("a GPU if there is one")] = None
    """cpu, cuda or cuda:N."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 where the hardware has it."""
    cuda_graphs: bool = True
    """On one GPU, replay training steps as CUDA graphs, and keep the regions there if they fit."""


@dataclass(frozen=True, kw_only=True)
class Training:
    """The less common flags of `gqa submit` and `gqa study`."""

    regions: Annotated[RegionsName | None, default("gqa if the data has them, else off")] = None
    """Whose region features feed the fourth branch."""
    detector: Annotated[str | None, default("regions with features, else pretrained")] = None
    """What finds objects: regions, pretrained or detectron2."""
    prefer_detector: Annotated[str | None, _NONE] = None
    """The detector to take if the run needs one and the data has what it reads."""
    detectors: Annotated[Path | None, _NONE] = None
    """A folder from `gqa-detect train`, used in place of training detectors."""
    simulate: Annotated[bool | None, default("where training images lack photos")] = None
    """With the pretrained detector, train on true graphs with its simulated errors."""
    scene_graphs: GraphFiles = ()
    """Any generator's graphs in GQA's form, for all splits. This knowledge is called external."""
    generated_questions: Annotated[Count | None, _PRESET] = None
    """Also train on this many generated questions for each training graph."""
    train_images: Annotated[Size | None, default("all")] = None
    """Train on at most this many images, which are chosen by a hash of their ids."""
    limit: Annotated[Size | None, _NONE] = None
    """A quick trial: use at most this many questions of each split."""
    train: Annotated[tuple[str, ...] | None, default(DEFAULT_TRAIN[0])] = None
    """The splits to train on. Give none to train on generated questions alone."""
    val: Annotated[str | None, default(DEFAULT_VAL)] = None
    """The split to score."""
    threshold: Annotated[NonNegative | None, default("10, or scaled to the test split")] = None
    """A word is statistical knowledge when it is counted more often than this."""
    glove: Annotated[Path | None, default("glove.6B.300d in the data folder, if any")] = None
    """GloVe's .txt or .zip, from which word vectors start."""
    tensorboard: Switch = False
    """Also write the learning curves for TensorBoard, to the run's tensorboard/."""
    allow_code_changes: Switch = False
    """Resume or keep a run although the code that made it has changed."""
    model: ModelOptions = ModelOptions()  # noqa: RUF009 (frozen)
    optimizer: OptimizerOptions = OptimizerOptions()  # noqa: RUF009
    rows: RowOptions = RowOptions()  # noqa: RUF009
    detection: DetectionOptions = DetectionOptions()  # noqa: RUF009
    parser: ParserOptions = ParserOptions()  # noqa: RUF009
    vlm: VlmOptions = VlmOptions()  # noqa: RUF009


@dataclass(frozen=True, kw_only=True)
class Common:
    data: Annotated[Path | None, default("a generated toy world")] = None
    """The unpacked GQA download, which is only read."""
    out: Annotated[Path | None, default("under runs/, named from the settings")] = None
    """The folder to write."""
    overwrite: Switch = False
    """Replace a different or damaged run in that folder."""
    preset: Annotated[Preset | None, default("paper on a GPU; small on a CPU or toy data")] = None
    """The size of the models, and how they are trained."""
    epochs: Annotated[Count | None, _PRESET] = None
    """Passes over the training questions."""
    batch_size: Annotated[Size | None, _PRESET] = None
    """Questions in one step, over all processes."""
    learning_rate: Annotated[Positive | None, _PRESET] = None
    """The highest learning rate."""


@dataclass(frozen=True, kw_only=True)
class Experiment(Runtime, Training, Common):
    """What `gqa submit` and `gqa study` share. The help lists the last base's flags first."""


@dataclass(frozen=True, kw_only=True)
class _Setting(Common):
    knowledge: Annotated[str | None, default("detected")] = None
    """What the run knows of an image: detected, statistical, ground-truth, simulated, external,
    regions, photos or none."""
    answerers: Annotated[tuple[str, ...] | None, default("neural")] = None
    """What answers: neural (the paper's system), programs, vlm, or several of them mixed."""
    reasoner: Annotated[str | None, default("mac")] = None
    """The neural answerer's network: late-fusion mac, late-fusion msca, or graph."""
    init: Annotated[Path | None, _NONE] = None
    """A run to continue or fine-tune. Its answerers, knowledge and data become the defaults."""
    test: Annotated[str | None, default("submission_all, testdev_balanced or --val")] = None
    """The split to submit."""
    boxes: Annotated[bool | None, _PRESET] = None
    """Add the objects' boxes to the rows that MAC or MS-CA reads."""
    seed: Annotated[Seed | None, default("0")] = None
    """The seed of all random numbers."""


@dataclass(frozen=True, kw_only=True)
class Submit(Experiment, _Setting):
    """Build the scenes, train each answerer, write the submission and score it."""


@dataclass(frozen=True, kw_only=True)
class _Grid(Common):
    seeds: tuple[Seed, ...] = (0,)
    """Every setting is trained once with each."""
    answerers: tuple[str, ...] = ("neural",)
    """Each gets rows of its own: neural (the paper's system), programs, or another."""
    reasoners: Annotated[tuple[str, ...] | None, default("mac msca; graph unless paper-cpu")] = None
    """The neural answerer's networks."""
    additions: Annotated[tuple[Addition, ...] | None, default("all; none with paper-cpu")] = None
    """What is measured besides the paper's comparison."""
    thresholds: Annotated[tuple[NonNegative, ...], _NONE] = ()
    """Also train statistical knowledge at each of these thresholds."""
    jobs: Annotated[Size | None, default("2 on a CPU, 1 on a GPU")] = None
    """Runs trained at once, which share the CPU's threads."""
    report_only: Switch = False
    """Train nothing, and report on the runs that are finished."""


@dataclass(frozen=True, kw_only=True)
class Study(Experiment, _Grid):
    """Train every source of knowledge with every reasoner, and report on the paper's claim."""


@dataclass(frozen=True, kw_only=True)
class _Predict:
    run: Annotated[Positional[tuple[Path, ...]], arg(metavar="RUN [RUN ...]")]
    """The folder that `gqa submit` wrote. Several runs answer as an ensemble."""
    out: Path
    """The predictions: the server's JSON, or a table if the name ends in .csv."""
    split: Annotated[str | None, _NONE] = None
    """Such as testdev_balanced."""
    questions: Annotated[Path | None, _NONE] = None
    """A file of questions, in place of --split."""
    photos: Annotated[Path | None, _NONE] = None
    """A folder of your own photos. --questions is then a table with `photo` and `question`."""
    data: RunData = None
    """The data folder."""
    scene_graphs: GraphFiles = ()
    """Graphs in GQA's form, in place of those that the run would use."""
    probabilities: Annotated[Path | None, _NONE] = None
    """Also write the best answers with their probabilities, as JSON Lines."""
    top: Annotated[Size | None, default("5")] = None
    """How many answers --probabilities holds."""
    context: Annotated[Path | None, default("with statistical knowledge, --questions")] = None
    """Other questions about the images, which the run reads as statistical knowledge."""
    attentions: Annotated[Path | None, _NONE] = None
    """Also write where the model looked, for `gqa-eval score --attentions`."""
    overwrite: Switch = False
    """Replace outputs that exist."""


@dataclass(frozen=True, kw_only=True)
class Predict(Runtime, _Predict):
    """Answer a split, or a file of questions, with a trained run."""


@dataclass(frozen=True, kw_only=True)
class _Ask:
    # Three fields, so that flags may stand between them. `read_request` tells them apart.
    first: Annotated[Positional[str], arg(metavar="[RUN]")]
    """The folder that `gqa submit` wrote. Without it, a pretrained model answers."""
    second: Annotated[Positional[str], arg(metavar="PHOTO|IMAGE_ID")]
    """A photo's file, or an image id. Leave it out for a --scene-graph file of one graph."""
    rest: Annotated[Positional[tuple[str, ...]], arg(metavar="QUESTION")] = ()
    """In quotes."""
    picture: Annotated[Path | None, _NONE] = None
    """Also draw the answer and each step that led to it, as a .png file."""
    overwrite: Switch = False
    """Replace a picture that exists."""
    top: Size = 5
    """How many answers to give."""
    json: Switch = False
    """Print the answers, and all that led to them, as JSON."""
    scene_graph: Annotated[Path | None, _NONE] = None
    """One graph, or GQA's file of graphs with an image id, in place of a photo."""
    data: RunData = None
    """The data folder of an image id."""
    split: Annotated[str | None, default("any that has the image")] = None
    """The split of an image id, such as testdev_balanced."""
    vlm: VlmOptions = VlmOptions()  # noqa: RUF009


@dataclass(frozen=True, kw_only=True)
class Ask(Runtime, _Ask):
    """Answer a question about a photo, a scene graph or an image of the data folder."""


@dataclass(frozen=True, kw_only=True)
class _Explore:
    run: Annotated[Positional[Path | None], _NONE, arg(metavar="RUN")] = None
    """The folder that `gqa submit` wrote. Without it, a pretrained model answers."""
    data: RunData = None
    """The data folder."""
    scene_graphs: GraphFiles = ()
    """Graphs in GQA's form, in place of those that the run would use."""
    port: Annotated[int, Meta(ge=0, lt=2**16)] = 8019
    """On 127.0.0.1, so that only this machine can connect. 0 takes a free one."""
    vlm: VlmOptions = VlmOptions()  # noqa: RUF009


@dataclass(frozen=True, kw_only=True)
class Explore(Runtime, _Explore):
    """Ask about your photos in a local page, and see how a run came to its answers."""


@dataclass(frozen=True, kw_only=True)
class CacheCommand:
    """List the cache's entries with their sizes, or remove those that no job is using."""

    remove: Annotated[tuple[str, ...], _NONE] = ()
    """Remove the entries with these keys or names."""
    older_than: Annotated[NonNegative | None, _NONE] = None
    """Remove the entries that were last used this many days ago or more."""
    clear: Switch = False
    """Remove all entries."""
    cache: Annotated[Path | None, default("the user's cache folder")] = None
    """The cache's folder."""
