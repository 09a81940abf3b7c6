"""Turns flags and a data folder into a run's settings, and refuses those that cannot work."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from gqa_data import DataFolder
from gqa_toy import WORLD_VERSION, ToySettings, is_toy, write_world

from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError
from gqa_challenge.recipe import Preset, Recipe, recipe
from gqa_challenge.settings import DetectorName, KnowledgeName, RegionsName, Submit
from gqa_challenge.splits import SUBMISSION, Counted, counted_splits

_GLOVE_NAMES = ("glove.6B.300d.txt", "glove.6B.300d.zip", "glove.6B.zip")


@dataclass(frozen=True)
class Sight:
    """What a model is shown of an image, in training and ever after."""

    knowledge: KnowledgeName
    regions: RegionsName
    detector: DetectorName | None = None
    counted: Counted | None = None
    threshold: float | None = None

    @property
    def needs_features(self) -> bool:
        return self.regions == "gqa" or self.detector == "regions"

    def __str__(self) -> str:
        detail = {
            "detected": f" ({self.detector} detector)",
            "statistical": f" (reads the other _{self.counted} questions about an image)",
            "ground-truth": " (reads an image's annotations)",
        }.get(self.knowledge, "")
        return f"knowledge {self.knowledge}{detail}, regions {self.regions}"


@dataclass(frozen=True)
class Plan:
    sight: Sight
    reasoner: str
    preset: Preset
    recipe: Recipe
    train: tuple[str, ...]
    val: str
    test: str
    seed: int
    toy: bool

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys([*self.train, self.val, self.test]))

    def __str__(self) -> str:
        return f"{self.sight}, reasoner {self.reasoner}, preset {self.preset}"


def open_data(folder: Path | None, cache: Cache, progress: bool) -> DataFolder:
    """The given folder, or the toy world, which is drawn on first use."""
    if folder is None:
        folder = cache.path("toy", WORLD_VERSION, ToySettings())
        cache.fill(folder, lambda path: write_world(path, progress=progress))
    return DataFolder(folder)


def find_glove(given: Path | None, data: DataFolder) -> Path | None:
    places = (folder / name for folder in (data.root, data.root / "glove") for name in _GLOVE_NAMES)
    return given or next((path for path in places if path.exists()), None)


def make_plan(flags: Submit, data: DataFolder, usual: Preset) -> Plan:
    """`usual` is the preset for real data when the flags name none."""
    toy = is_toy(data.root)
    preset = flags.preset or ("small" if toy else usual)
    test = flags.test or flags.val
    if flags.test is None and flags.knowledge != "ground-truth":
        test = next((s for s in (SUBMISSION, "testdev_balanced") if data.has_split(s)), test)
    if not flags.train:
        raise RunError("--train needs at least one split, such as train_balanced")
    splits = [*flags.train, flags.val, test]
    for split in splits:
        data.question_files(split)
    sight = _sight(flags, data, splits)
    check_sight(sight, data, splits)
    chosen = _recipe(flags, preset)
    return Plan(
        sight, flags.reasoner, preset, chosen, flags.train, flags.val, test, flags.seed, toy
    )


def check_sight(sight: Sight, data: DataFolder, splits: list[str]) -> None:
    """Does the data hold what this sight needs for these splits?"""
    if sight.needs_features and not data.has_features:
        raise RunError(f"{data.root} has no object features; unpack objectFeatures.zip there")
    if sight.detector == "detectron2" and not data.has_photos:
        raise RunError(f"{data.root} has no photos for Detectron2; unpack images.zip there")
    for split in splits:
        if sight.knowledge == "ground-truth" and data.scene_graphs_file(split) is None:
            raise RunError(
                f"{data.root} has no scene graphs for {split}, which ground truth needs; "
                "GQA publishes them for train and val only"
            )
        for counted in counted_splits(split, sight.counted) if sight.counted else ():
            if not data.has_split(counted):
                raise RunError(
                    f"this run counts words in _{sight.counted} questions for every split, and "
                    f"{data.root} has no {counted}_questions.json for {split}; unpack it there"
                )


def _sight(flags: Submit, data: DataFolder, splits: list[str]) -> Sight:
    knowledge = flags.knowledge
    if flags.reasoner == "graph" and knowledge not in ("detected", "ground-truth"):
        raise RunError(
            "--reasoner graph reads a scene graph: use detected or ground-truth knowledge"
        )
    no_regions = knowledge == "none" or flags.reasoner == "graph"
    if no_regions and flags.regions not in (None, "off"):
        raise RunError("--knowledge none and --reasoner graph read no regions; leave --regions out")
    regions = flags.regions or ("gqa" if data.has_features and not no_regions else "off")
    if knowledge == "regions" and regions == "off":
        raise RunError(
            "--knowledge regions needs region features: unpack objectFeatures.zip in the data "
            "folder, or use --regions detector"
        )
    if flags.threshold is not None and knowledge != "statistical":
        raise RunError("--threshold applies to --knowledge statistical only")
    if flags.threshold is not None and not 0 <= flags.threshold < math.inf:
        raise RunError(f"--threshold is a count of 0 or more, not {flags.threshold}")
    counted: Counted | None = None
    if knowledge == "statistical":
        dense = all(data.has_split(counted_splits(split, "all")[0]) for split in splits)
        counted = "all" if dense else "balanced"
    return Sight(knowledge, regions, _detector(flags, data, regions), counted, flags.threshold)


def _detector(flags: Submit, data: DataFolder, regions: RegionsName) -> DetectorName | None:
    if flags.knowledge != "detected" and regions != "detector":
        if flags.detector or flags.detectors:
            raise RunError("detectors serve --knowledge detected and --regions detector only")
        return None
    if not data.has_features and not data.has_photos:
        works = "statistical, ground-truth" if data.scene_graphs_file(flags.val) else "statistical"
        raise RunError(
            f"{data.root} has neither object features nor photos to detect in; "
            f"use --knowledge {works} or none"
        )
    if regions == "detector" and flags.detector == "regions":
        raise RunError("--regions detector needs --detector detectron2, which has its own features")
    provided = data.has_features and regions != "detector"
    return flags.detector or ("regions" if provided else "detectron2")


def _recipe(flags: Submit, preset: Preset) -> Recipe:
    for name in ("epochs", "batch_size", "rate"):
        if (value := getattr(flags, name)) is not None and not 0 < value < math.inf:
            raise RunError(f"--{name.replace('_', '-')} must be above 0, not {value}")
    if not 0 <= flags.seed < 2**32:
        raise RunError(f"--seed must be from 0 to {2**32 - 1}, not {flags.seed}")
    if flags.boxes and (
        flags.reasoner == "msca" or flags.knowledge not in ("detected", "ground-truth")
    ):
        raise RunError("--boxes applies to MAC with detected or ground-truth knowledge only")
    base = recipe(preset, flags.reasoner, blind=flags.knowledge == "none")
    if flags.boxes:  # rows with equal labels now differ by their boxes
        base = replace(base, boxes=True, limits=replace(base.limits, distinct=False))
    if flags.epochs:
        base = replace(base, epochs=flags.epochs, least_steps=0)
    return replace(
        base, batch_size=flags.batch_size or base.batch_size, rate=flags.rate or base.rate
    )
