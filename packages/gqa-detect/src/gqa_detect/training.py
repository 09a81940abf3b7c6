"""From a data folder to a folder of detectors."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import torch
from gqa_data import DataFolder, fingerprint
from gqa_vocab import Vocabulary
from tqdm import tqdm

from gqa_detect.boxes import extent
from gqa_detect.detectors import Detectors
from gqa_detect.devices import find_device
from gqa_detect.errors import DetectError
from gqa_detect.facts import Facts, GraphEncoder
from gqa_detect.fitting import fit_heads
from gqa_detect.graphs import annotated_graphs, graph_files
from gqa_detect.heads import Heads
from gqa_detect.labels import Labels, collect_labels
from gqa_detect.matching import KINDS, judge
from gqa_detect.photos import (
    PhotoDetector,
    PhotoExample,
    require_detectron2,
    train_photo_detector,
)
from gqa_detect.record import FORMAT_VERSION, PHOTOS_FOLDER, Record, holds_detectors, save_folder
from gqa_detect.samples import FeatureFile, Sample, box_sample, photo_sample, region_sample
from gqa_detect.selection import Thresholds, fit_threshold, guess
from gqa_detect.settings import DetectorSettings, Source
from gqa_detect.sights import sights_of

_THRESHOLD_IMAGES = {"regions": 1000, "detectron2": 200}


def train_detectors(
    data: DataFolder,
    vocabulary: Vocabulary,
    out: str | os.PathLike[str],
    *,
    source: Source,
    settings: DetectorSettings,
    splits: Sequence[str] = ("train",),
    image_ids: Collection[str] | None = None,
    device: str | torch.device = "cpu",
    seed: int = 0,
    progress: bool = False,
) -> Detectors:
    """Trains on the graphs of `splits`, or on `image_ids` among them, and writes the folder `out`.

    If `out` holds detectors of the same inputs, they are returned. Anything else there is refused.
    """
    out, device = Path(out).resolve(), find_device(device)
    inputs = training_inputs(
        data, vocabulary, source=source, settings=settings, splits=splits, image_ids=image_ids,
        seed=seed,
    )  # fmt: skip
    if holds_detectors(out, inputs):
        return Detectors.load(out, device)
    graphs = (graph for _, graph in annotated_graphs(data, splits, image_ids))
    labels = collect_labels(graphs, vocabulary, settings.merge_plurals)
    encode = GraphEncoder(labels, vocabulary, settings.merge_plurals)
    truths, extents = {}, {}
    for image_id, graph in annotated_graphs(data, splits, image_ids):
        truths[image_id] = encode(image_id, graph)
        extents[image_id] = extent(graph.width, graph.height)
    if len(truths) < 2:
        raise DetectError(f"training takes 2 images with objects or more; there are {len(truths)}")
    if source == "boxes" and not labels.predicates:
        raise DetectError("the graphs have no relations, which are all that boxes alone can teach")
    rng = np.random.default_rng(seed)
    shuffled: list[str] = rng.permutation(sorted(truths)).tolist()
    # Boxes alone detect nothing, so no image needs heads that left it out.
    count = 1 if source == "boxes" else min(settings.folds, len(shuffled))
    folds = [shuffled[fold::count] for fold in range(count)]

    out.parent.mkdir(parents=True, exist_ok=True)
    # Photo training resumes from here after a kill, and machines that share a disk meet here.
    checkpoints = out.with_name(f"{out.name}.faster-rcnn-checkpoints")
    photos = None
    if source == "detectron2":
        examples = [
            PhotoExample(i, data.photo(i), truth.boxes * extents[i], truth.names)
            for i, truth in truths.items()
        ]
        photos = train_photo_detector(
            examples, labels.names, checkpoints / PHOTOS_FOLDER, settings.photos,
            device=device, seed=seed, progress=progress, checkpoints=checkpoints,
        )  # fmt: skip
    with tempfile.TemporaryFile(dir=out.parent) as scratch:
        file = FeatureFile(scratch)
        made = _samples(data, truths, source, photos, file, labels, settings, rng)
        bar = tqdm(made, "Reading regions", len(truths), unit=" images", disable=not progress)
        samples = dict(zip(truths, bar, strict=True))
        if not any((sample.match >= 0).any() for sample in samples.values()):
            raise DetectError("no region overlaps a true object: are these the graphs' features?")
        by_fold = [[samples[image_id] for image_id in fold] for fold in folds]
        heads = fit_heads(by_fold, file, source, labels, settings, device, seed, progress)

    record = Record(
        source=source,
        dim=file.dim,
        settings=replace(settings, photos=settings.photos.portable()),
        labels=labels,
        vocabulary=vocabulary.to_dict(),
        folds=folds,
        thresholds=Thresholds(*[settings.min_score] * len(KINDS)),
        inputs=inputs,
        fingerprint=fingerprint(inputs, _digest(heads)),
    )
    if source != "boxes":
        chosen = {i: truths[i] for i in shuffled[: _THRESHOLD_IMAGES[source]]}
        fitted = _fit_thresholds(Detectors(record, heads, photos, device), data, chosen)
        record = msgspec.structs.replace(record, thresholds=fitted)
    written = save_folder(out, record, heads, photos)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return Detectors(record, heads, photos, device) if written else Detectors.load(out, device)


def training_inputs(
    data: DataFolder,
    vocabulary: Vocabulary,
    *,
    source: Source,
    settings: DetectorSettings,
    splits: Sequence[str] = ("train",),
    image_ids: Collection[str] | None = None,
    seed: int = 0,
) -> str:
    """The fingerprint that detectors trained from these arguments have as their `inputs`."""
    if source not in get_args(Source):
        raise DetectError(f"there is no source {source!r}: choose regions, detectron2 or boxes")
    if not 0 <= seed < 2**63:
        raise DetectError(f"the seed is {seed}: it must be 0 or more, and fit 63 bits")
    seen: list[object] = [*graph_files(data, splits)]
    if source == "regions":
        if not data.has_features:
            raise DetectError(
                f"{data.root} has no object features: the source detectron2 reads photos, and "
                "boxes needs graphs alone"
            )
        with data.object_features() as features:
            seen += features.files
    if source == "detectron2":
        require_detectron2()
        if not data.has_photos:
            raise DetectError(f"{data.root} has no photos, which the source detectron2 reads")
        # Sizes stand in for the photos' content, which is 10 GB in GQA's train split.
        sizes = [data.photo(i).stat().st_size for i, _ in annotated_graphs(data, splits, image_ids)]
        seen += [settings.photos.portable(), sizes]
    own = {name: value for name, value in vars(settings).items() if name != "photos"}
    chosen = None if image_ids is None else sorted(set(image_ids))
    return fingerprint(FORMAT_VERSION, source, own, vocabulary.to_dict(), chosen, seed, *seen)


def _samples(
    data: DataFolder,
    truths: Mapping[str, Facts],
    source: Source,
    photos: PhotoDetector | None,
    file: FeatureFile,
    labels: Labels,
    settings: DetectorSettings,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    if source == "boxes":
        yield from map(box_sample, truths.values())
        return
    for sight in sights_of(data, list(truths), photos):
        truth = truths[sight.image_id]
        if photos is None:
            yield region_sample(truth, sight, file)
        else:
            yield photo_sample(truth, sight, file, labels.left_right, settings.sampled_pairs, rng)


def _fit_thresholds(
    detectors: Detectors, data: DataFolder, truths: Mapping[str, Facts]
) -> Thresholds:
    """Fits on training images as the heads that left them out see them.

    Objects come first, since the other rows are only sought among the objects kept.
    """
    settings, thresholds = detectors.settings, detectors.thresholds
    for kinds in (KINDS[:1], KINDS[1:]):
        guessed = detectors.by_fold(
            detectors.sights(data, list(truths)),
            partial(guess, thresholds=thresholds, settings=settings),
        )
        judged = [judge(g, truths[s.image_id], detectors.labels.left_right) for s, g in guessed]
        fitted = {kind: fit_threshold([rows[kind] for rows in judged], settings) for kind in kinds}
        thresholds = replace(thresholds, **fitted)
    return thresholds


def _digest(heads: Sequence[Heads]) -> str:
    digest = hashlib.sha256()
    for weight in torch.nn.ModuleList(heads).parameters():
        digest.update(weight.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
