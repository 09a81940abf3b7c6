"""What a folder of detectors holds, and how it is written and read."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from gqa_data import Artifact, DataError, atomic_path, open_artifact, save_artifact

from gqa_detect.errors import DetectError
from gqa_detect.frequencies import Frequencies
from gqa_detect.heads import Heads
from gqa_detect.labels import Labels
from gqa_detect.photos import PhotoDetector
from gqa_detect.selection import Thresholds
from gqa_detect.settings import DetectorSettings, Source

FORMAT_VERSION = 1
KIND = "gqa-detectors"
HEADS_FILE = "heads.safetensors"
PHOTOS_FOLDER = "photos"


class Record(msgspec.Struct, frozen=True):
    """Everything about a set of detectors but their weights."""

    source: Source
    dim: int
    settings: DetectorSettings
    labels: Labels
    vocabulary: dict[str, Any]
    folds: list[list[str]]  # the training images that each set of heads leaves out
    thresholds: Thresholds
    inputs: str  # the fingerprint of what they were trained from
    fingerprint: str  # of that, and of the weights that came of it


def holds_detectors(folder: Path, inputs: str) -> bool:
    """Whether `folder` has detectors of these inputs. It is an error if it has anything else."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    if not (folder / HEADS_FILE).is_file():
        raise DetectError(f"{folder} exists and holds no detectors: choose another folder")
    if _open(folder).meta.get("inputs") != inputs:
        raise DetectError(
            f"{folder} holds detectors of other data or settings: remove it or choose another"
        )
    return True


def save_folder(
    folder: Path, record: Record, heads: Sequence[Heads], photos: PhotoDetector | None
) -> bool:
    """Writes the folder whole. False if another run has put the same detectors there first."""
    weights = torch.nn.ModuleList(heads).state_dict()
    arrays = {name: weight.cpu().numpy() for name, weight in weights.items()}
    # atomic_path would replace what another run finished meanwhile; a plain rename never does.
    staged = folder.with_name(f"{folder.name}.{record.inputs}")
    with atomic_path(staged) as partial:
        meta = msgspec.to_builtins(record)
        save_artifact(partial / HEADS_FILE, KIND, FORMAT_VERSION, arrays, meta)
        if photos is not None:
            photos.save(partial / PHOTOS_FOLDER)
    try:
        staged.rename(folder)
    except OSError:
        try:
            if not holds_detectors(folder, record.inputs):
                raise
        except DetectError as error:
            raise DetectError(f"{error}; the new detectors are in {staged}") from error
        shutil.rmtree(staged, ignore_errors=True)
        return False
    return True


def load_heads(folder: Path) -> tuple[Record, list[Heads]]:
    stored = _open(folder)
    weights = {name: torch.tensor(array) for name, array in stored.arrays.items()}

    def prior(name: str, classes: list[str]) -> Frequencies:
        return Frequencies(weights[f"{name}.keys"], weights[f"{name}.counts"], len(classes))

    try:
        record = msgspec.convert(stored.meta, Record)
        heads = []
        # Building a layer draws its first weights, which must not move the caller's generator.
        with torch.random.fork_rng([]):
            for fold in range(len(record.folds)):
                priors = (
                    prior(f"{fold}.attribute_prior", record.labels.attributes),
                    prior(f"{fold}.predicate_prior", record.labels.predicates),
                )
                heads.append(
                    Heads(record.source, record.dim, record.labels, record.settings, *priors).eval()
                )
        torch.nn.ModuleList(heads).load_state_dict(weights)
    except (KeyError, RuntimeError, msgspec.ValidationError) as error:
        raise DetectError(f"{folder} is damaged: its settings do not fit its weights") from error
    return record, heads


def _open(folder: Path) -> Artifact:
    if not (folder / HEADS_FILE).is_file():
        raise DetectError(f"{folder} holds no detectors: {HEADS_FILE} is missing")
    try:
        return open_artifact(folder / HEADS_FILE, KIND, FORMAT_VERSION)
    except DataError as error:
        raise DetectError(str(error)) from error
