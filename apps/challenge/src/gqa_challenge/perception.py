"""What a run learns from the training images' scene graphs: a vocabulary, and detectors."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from gqa_data import DataFolder
from gqa_detect import (
    FORMAT_VERSION,
    Detectors,
    detector_preset,
    train_detectors,
    training_inputs,
    vocabulary_of,
)
from gqa_vocab import Vocabulary

from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.plan import Plan
from gqa_challenge.splits import tier
from gqa_challenge.voice import Voice


def train_graphs(plan: Plan, data: DataFolder) -> dict[str, Path]:
    files = {tier(split): data.scene_graphs_file(split) for split in plan.train}
    return {name: file for name, file in files.items() if file}


def learn_vocabulary(plan: Plan, data: DataFolder, cache: Cache) -> Vocabulary:
    """From the training graphs' labels alone, so no other split's annotations reach a run."""
    graphs = train_graphs(plan, data)
    if not graphs or (plan.sight.knowledge in ("none", "regions") and not plan.sight.detector):
        return Vocabulary.empty()

    path = cache.path("vocabulary.json", *graphs.values())
    return Vocabulary.load(cache.fill(path, lambda _: vocabulary_of(data, list(graphs)).save(path)))


def learn_detectors(
    plan: Plan,
    data: DataFolder,
    cache: Cache,
    images: Collection[str],
    hardware: Hardware,
    voice: Voice,
) -> Path:
    """The folder of detectors trained on `images`, reused while their inputs are unchanged."""
    graphs, source = train_graphs(plan, data), plan.sight.detector
    assert source is not None
    if not graphs:
        raise RunError(
            f"{data.root} has no scene graphs for {plan.train[0]} to train detectors on; "
            "unpack sceneGraphs.zip there, or pass --detectors"
        )
    vocabulary = learn_vocabulary(plan, data, cache)
    lesson: dict[str, Any] = {
        "source": source,
        "settings": detector_preset(plan.preset),
        "splits": tuple(graphs),
        "image_ids": images,
        "seed": plan.seed,
    }

    def build(path: Path) -> None:
        voice.say(f"Training detectors ({source}) on {len(images):,} images")
        train_detectors(
            data, vocabulary, path, device=hardware.device, progress=voice.bars, **lesson
        )

    inputs = training_inputs(data, vocabulary, **lesson)
    return cache.fill(cache.path("detectors", FORMAT_VERSION, inputs), build)


def check_detectors(detectors: Detectors, folder: Path, plan: Plan, unseen: set[str]) -> None:
    if detectors.source != plan.sight.detector:
        raise RunError(
            f"{folder} holds {detectors.source} detectors, and this run needs "
            f"{plan.sight.detector} ones; pass others, or change --detector"
        )
    if leaked := sorted(detectors.trained_on & unseen):
        raise RunError(
            f"{folder} trained on {len(leaked):,} images of {plan.val} or {plan.test}, such as "
            f"{leaked[0]!r}; train detectors on the train split alone"
        )
