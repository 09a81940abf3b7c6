"""The `gqa-detect` command. It imports torch only once there is work to do."""

import argparse
import json
import logging
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import gqa_data
import numpy as np
import tyro
from gqa_data import DataFolder, SceneGraph, atomic_path, check_outputs, command, read_photo
from gqa_vocab import Vocabulary
from tyro.conf import Positional

import gqa_detect
from gqa_detect.config import DetectorSettings, PresetName, detector_preset
from gqa_detect.data.boxes import Floats
from gqa_detect.errors import DetectError

logger = logging.getLogger("gqa_detect")


@dataclass(frozen=True, kw_only=True)
class _Runtime:
    device: str = "auto"
    """cpu, cuda or cuda:N. With auto, a GPU if there is one."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of networks that read photos. With auto, bfloat16 where the device has it."""


@dataclass(frozen=True, kw_only=True)
class Train(_Runtime):
    """Train object, attribute and relationship detectors on scene graphs."""

    data: Path | None = None
    """A folder in GQA's layout. It is only read. Pretrained detectors can do with label lists."""
    out: Path
    """The folder to write."""
    source: str | None = None
    """regions reads GQA's object features, pretrained and detectron2 read photos, and boxes reads
    graphs alone. The default is pretrained for photos without features, and otherwise regions."""
    preset: PresetName = "small"
    """Gives the settings their defaults. Without this flag, a GPU gets paper."""
    splits: tuple[str, ...] = ("train",)
    """The splits whose scene graphs are trained on."""
    images: tuple[str, ...] = ()
    """Train on these images of the splits alone."""
    vocabulary: Path | None = None
    """A saved vocabulary. Without it, the training labels are looked up in WordNet."""
    seed: int = 0
    cache: Path | None = None
    """A folder in which pretrained detectors keep text vectors and the photos' features."""
    overwrite: bool = False
    """Train again, and replace the detectors in --out."""
    settings: Annotated[DetectorSettings, tyro.conf.arg(name="")]

    def run(self) -> None:
        from gqa_engine import destroy_process_group, is_main_process

        if not is_main_process():
            logger.setLevel(logging.WARNING)
        own = self.settings.pretrained
        named = self.settings.photos.weights, own.siglip, own.detr, own.names, own.attributes
        inputs = [self.vocabulary, *(name for name in named if name and Path(name).exists())]
        check_outputs([self.out, self.cache], inputs + _of_runs(self.out), overwrite=True)
        if self.data is None and not (own.names and self.source in (None, "pretrained")):
            raise DetectError("give --data, or --pretrained.names for pretrained detectors")
        # The detectors must find a model's folder from any working directory.
        siglip, detr = (str(Path(m).absolute()) if Path(m).is_dir() else m for m in named[1:3])
        settings = replace(self.settings, pretrained=replace(own, siglip=siglip, detr=detr))
        with TemporaryDirectory() as empty:
            data, splits = DataFolder(self.data or empty), self.splits if self.data else ()
            by_photo = not self.data or (data.has_photos and not data.has_features)
            source, images = self.source or ("pretrained" if by_photo else "regions"), self.images
            if self.vocabulary:
                vocabulary = Vocabulary.load(self.vocabulary)
            else:
                vocabulary = gqa_detect.vocabulary_of(data, splits, images or None)
            detectors = gqa_detect.train_detectors(
                data, vocabulary, self.out, source=source, settings=settings, splits=splits,
                image_ids=images or None, device=self.device, precision=self.precision,
                seed=self.seed, overwrite=self.overwrite, distributed=True, cache=self.cache,
            )  # fmt: skip
        destroy_process_group()
        labels = detectors.labels
        logger.info(
            f"{self.out}: detectors from {source}, preset {self.preset}, trained on "
            f"{len(detectors.trained_on)} images with {len(labels.names)} names, "
            f"{len(labels.attributes)} attributes and {len(labels.predicates)} predicates"
            + "".join(f"\n{note}" for note in detectors.notes)
        )


@dataclass(frozen=True, kw_only=True)
class Predict(_Runtime):
    """Write scene graphs in GQA's format, with scores, for any split or for your own photos."""

    detectors: Positional[Path]
    out: Path
    """The JSON file to write."""
    data: Path | None = None
    """A folder in GQA's layout."""
    split: str | None = None
    """Detect the images that this split's questions are about, such as testdev_balanced."""
    images: tuple[str, ...] = ()
    """Or detect these images of the data folder."""
    photos: tuple[Path, ...] = ()
    """Or detect these files, if the source reads photos. Each one's id is its name less suffix."""
    boxes: Path | None = None
    """Graphs in GQA's form. Pretrained detectors describe their boxes, in place of finding any."""
    cache: Path | None = None
    """A folder in which pretrained detectors keep the result for each photo."""
    draw: Path | None = None
    """Also draw each graph on its photo, as ID.png in this folder."""
    overwrite: bool = False
    """Replace files that exist. An input is never replaced."""

    def run(self) -> None:
        import gqa_engine as engine

        if sum(map(bool, (self.split, self.images, self.photos))) != 1:
            raise DetectError("give exactly one of --split, --images and --photos")
        data = DataFolder(self.data) if self.data else None
        if self.photos:
            photos = {path.stem: path for path in self.photos}
            if len(image_ids := list(photos)) < len(self.photos):
                raise DetectError("two of the photos have the same name, so the same id")
        elif data:
            image_ids = _images_of(data, self.split) if self.split else sorted(set(self.images))
            photos = {image_id: data.photo(image_id) for image_id in image_ids if self.draw}
        else:
            raise DetectError("--split and --images need --data")
        pictures = {i: self.draw / f"{i}.png" for i in image_ids} if self.draw else {}
        inputs = [self.detectors, self.boxes, *self.photos, *(data.inputs() if data else ())]
        check_outputs([self.out, self.cache], inputs, overwrite=True)
        # New pictures share one folder, so the first stands for them all.
        first, *others = pictures.values() or [None]
        for picture in (first, *(p for p in others if p and (p.exists() or p == self.out))):
            protected = inputs + _of_runs(self.out) + _of_runs(picture or self.out)
            check_outputs([self.out, picture], protected, overwrite=self.overwrite)
        boxes = _read_boxes(self.boxes, image_ids) if self.boxes else None
        detectors = gqa_detect.Detectors.load(self.detectors, self.device, self.precision)

        def detect(ids: Sequence[str]) -> Iterator[gqa_detect.Detection]:
            if data and not self.photos:
                return detectors.detect(data, ids, cache=self.cache, boxes=boxes)
            return (
                detectors.detect_photo(
                    read_photo(photos[i], upright=True),
                    cache=self.cache,
                    boxes=boxes[i] if boxes else None,
                )
                for i in engine.progress(ids, "Detecting", len(ids), logger)
            )

        if (processes := engine.get_world_size()) > 1:
            if not (self.cache and detectors.source == "pretrained"):
                raise DetectError("under torchrun, predict needs pretrained detectors and --cache")
            # Each process fills the cache with its share, and the main one then reads it all.
            engine.init_process_group(detectors.model.hardware.device)
            deque(detect(image_ids[engine.get_rank() :: processes]), maxlen=0)
            engine.barrier(long=True)
            engine.destroy_process_group()
            if not engine.is_main_process():
                return

        def graphs() -> Iterator[tuple[str, SceneGraph]]:
            for image_id, detection in zip(image_ids, detect(image_ids), strict=True):
                if pictures:
                    photo = read_photo(photos[image_id], upright=bool(self.photos))
                    with atomic_path(pictures[image_id]) as partial:
                        gqa_detect.draw_graph(photo, detection.graph).save(partial, "PNG")
                yield image_id, detection.graph

        gqa_data.write_scene_graphs(self.out, graphs())
        logger.info("\n".join([f"{self.out}: {len(image_ids)} scene graphs", *detectors.notes]))


@dataclass(frozen=True, kw_only=True)
class Score(_Runtime):
    """Score detectors, or files of predicted graphs, against a split's true scene graphs."""

    detectors: Positional[Path | None] = None
    scene_graphs: tuple[Path, ...] = ()
    """Score these files of graphs in GQA's form, in place of detectors."""
    data: Path
    """A folder in GQA's layout, with the true graphs."""
    split: str = "val"
    images: tuple[str, ...] = ()
    """Score these images of the split alone."""
    boxes: Path | None = None
    """Graphs in GQA's form. Pretrained detectors are scored on those images and boxes."""
    json: bool = False
    """Print JSON, and nothing else."""

    def run(self) -> None:
        if bool(self.detectors) == bool(self.scene_graphs):
            raise DetectError("give either a folder of detectors or --scene-graphs")
        if self.boxes and self.scene_graphs:
            raise DetectError(
                "--boxes is for detectors; the files of --scene-graphs have their own"
            )
        if self.json:
            logger.setLevel(logging.WARNING)
        data, split, images = DataFolder(self.data), self.split, self.images or None
        if self.detectors:
            detectors = gqa_detect.Detectors.load(self.detectors, self.device, self.precision)
            boxes = _read_boxes(self.boxes, self.images) if self.boxes else None
            scores = gqa_detect.score_detectors(
                detectors, data, split, image_ids=images, boxes=boxes
            )
        else:
            scores = gqa_detect.score_scene_graphs(self.scene_graphs, data, split, image_ids=images)
        print(json.dumps(scores.to_dict(), indent=2) if self.json else scores.table())


def main(argv: Sequence[str] | None = None) -> None:
    with command("gqa-detect"):
        _parse(list(sys.argv[1:] if argv is None else argv)).run()


def _parse(arguments: list[str]) -> Train | Predict | Score:
    # The preset decides the other flags' defaults, so it is read before them.
    early = argparse.ArgumentParser("gqa-detect", add_help=False, allow_abbrev=False)
    early.add_argument("--preset")
    early.add_argument("--device", default="auto")
    known, _ = early.parse_known_args(arguments)
    preset: PresetName = known.preset or "small"
    if arguments[:1] == ["train"] and not (known.preset or {"-h", "--help"} & set(arguments)):
        from gqa_engine import Hardware

        preset = "paper" if Hardware.choose(known.device).is_cuda else "small"
    train = Train(out=tyro.MISSING, preset=preset, settings=detector_preset(preset))
    commands: Any = Annotated[Train, tyro.conf.subcommand("train", default=train)] | Predict | Score
    parsed: Train | Predict | Score = tyro.cli(
        commands, prog="gqa-detect", description="Detectors of scene graphs.", args=arguments
    )
    return parsed


def _of_runs(output: Path) -> list[Path]:
    """The detectors of any `gqa submit` run that `output` lies in. Its answers depend on them."""
    return [run / "detectors" for run in output.resolve().parents if (run / "run.json").is_file()]


def _read_boxes(file: Path, needed: Sequence[str]) -> dict[str, Floats]:
    boxes = {
        image_id: np.array([t.xyxy for t in graph.objects.values()], np.float32).reshape(-1, 4)
        for image_id, graph in gqa_data.iter_scene_graphs(file)
    }
    if missing := set(needed) - boxes.keys():
        raise DetectError(f"{file} has no graph, and so no boxes, for the image {min(missing)}")
    return boxes


def _images_of(data: DataFolder, split: str) -> list[str]:
    """The images asked about in a split, or for a bare `val` in all of its forms."""
    forms = [name for name in data.splits() if name.startswith(f"{split}_")] or [split]
    files = [file for name in forms for file in data.question_files(name)]
    return sorted({question.image_id for question in gqa_data.read_question_texts(files)})
