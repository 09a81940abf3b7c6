"""The `gqa-detect` command."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro
from gqa_data import (
    DataError,
    DataFolder,
    SceneGraph,
    atomic_path,
    read_photo,
    read_question_texts,
    write_scene_graphs,
)
from gqa_vocab import VocabError, Vocabulary
from PIL import Image
from tyro.conf import Positional

from gqa_detect.detectors import Detectors
from gqa_detect.devices import find_device
from gqa_detect.drawing import draw_graph
from gqa_detect.errors import DetectError
from gqa_detect.graphs import vocabulary_of
from gqa_detect.scoring import score_detectors
from gqa_detect.settings import DetectorSettings, PresetName, Source, detector_preset
from gqa_detect.training import train_detectors


@dataclass(frozen=True, kw_only=True)
class Train:
    """Train object, attribute and relationship detectors on scene graphs."""

    data: Path
    """A folder in GQA's layout. It is only read."""
    out: Path
    """The folder to write. Finished detectors are never overwritten."""
    source: Source = "regions"
    """GQA's object features; photos, through Detectron2; or the graphs' boxes alone."""
    preset: PresetName = "small"
    """Gives the settings their defaults: paper on a GPU, small on a CPU."""
    splits: tuple[str, ...] = ("train",)
    images: tuple[str, ...] = ()
    """Train on these images of the splits alone."""
    vocabulary: Path | None = None
    """A saved vocabulary. By default the training labels are looked up in WordNet."""
    device: str = "auto"
    seed: int = 0
    settings: Annotated[DetectorSettings, tyro.conf.arg(name="")]

    def run(self) -> None:
        data = DataFolder(self.data)
        if self.vocabulary is None:
            vocabulary = vocabulary_of(data, self.splits)
        else:
            vocabulary = Vocabulary.load(self.vocabulary)
        detectors = train_detectors(
            data,
            vocabulary,
            self.out,
            source=self.source,
            settings=self.settings,
            splits=self.splits,
            image_ids=self.images or None,
            device=self.device,
            seed=self.seed,
            progress=sys.stderr.isatty(),
        )
        labels = detectors.labels
        print(
            f"{self.out}: detectors from {self.source}, preset {self.preset}, trained on "
            f"{len(detectors.trained_on)} images with {len(labels.names)} names, "
            f"{len(labels.attributes)} attributes and {len(labels.predicates)} predicates",
            *detectors.notes,
            sep="\n",
        )


@dataclass(frozen=True, kw_only=True)
class Predict:
    """Write scene graphs in GQA's format, with scores, for any split or for your own photos."""

    detectors: Positional[Path]
    out: Path
    """The JSON file to write."""
    data: Path | None = None
    split: str | None = None
    """Detect the images that this split's questions are about, such as testdev_balanced."""
    images: tuple[str, ...] = ()
    """Or detect these images of the data folder."""
    photos: tuple[Path, ...] = ()
    """Or detect these files, with Detectron2 detectors. Each one's id is its name less suffix."""
    draw: Path | None = None
    """Also draw each graph on its photo, as ID.png in this folder."""
    overwrite: bool = False
    """Replace files that exist."""
    device: str = "auto"

    def run(self) -> None:
        if sum(map(bool, (self.split, self.images, self.photos))) != 1:
            raise DetectError("give exactly one of --split, --images and --photos")
        self._claim(self.out)
        detectors = Detectors.load(self.detectors, self.device)
        if self.photos:
            if len({path.stem for path in self.photos}) < len(self.photos):
                raise DetectError("two of the photos have the same name, so the same id")
            count, graphs = len(self.photos), self._of_photos(detectors)
        elif self.data is None:
            raise DetectError("--split and --images need --data")
        else:
            data = DataFolder(self.data)
            image_ids = _images_of(data, self.split) if self.split else sorted(set(self.images))
            count, graphs = len(image_ids), self._of_images(detectors, data, image_ids)
        write_scene_graphs(self.out, graphs)
        print(f"{self.out}: {count} scene graphs", *detectors.notes, sep="\n")

    def _of_photos(self, detectors: Detectors) -> Iterator[tuple[str, SceneGraph]]:
        for path in self.photos:
            photo = read_photo(path, upright=True)
            graph = detectors.detect_photo(photo).graph
            if self.draw is not None:
                self._save(draw_graph(photo, graph), self.draw / f"{path.stem}.png")
            yield path.stem, graph

    def _of_images(
        self, detectors: Detectors, data: DataFolder, image_ids: Sequence[str]
    ) -> Iterator[tuple[str, SceneGraph]]:
        for found in detectors.detect(data, image_ids, progress=sys.stderr.isatty()):
            if self.draw is not None:
                photo = read_photo(data.photo(found.image_id), upright=False)
                self._save(draw_graph(photo, found.graph), self.draw / f"{found.image_id}.png")
            yield found.image_id, found.graph

    def _save(self, picture: Image.Image, path: Path) -> None:
        self._claim(path)
        with atomic_path(path) as partial:
            picture.save(partial, "PNG")

    def _claim(self, path: Path) -> None:
        if path.exists() and not self.overwrite:
            raise DetectError(f"{path} exists: choose another path, or pass --overwrite")


@dataclass(frozen=True, kw_only=True)
class Score:
    """Score detectors against a split's true scene graphs, beside the frequency priors."""

    detectors: Positional[Path]
    data: Path
    split: str = "val"
    images: tuple[str, ...] = ()
    """Score these images of the split alone."""
    json: bool = False
    device: str = "auto"

    def run(self) -> None:
        scores = score_detectors(
            Detectors.load(self.detectors, self.device),
            DataFolder(self.data),
            self.split,
            image_ids=self.images or None,
            progress=sys.stderr.isatty(),
        )
        print(json.dumps(scores.to_dict(), indent=2) if self.json else scores.table())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        _parse(arguments).run()
    except (DetectError, DataError, VocabError, OSError) as error:
        print(f"gqa-detect: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gqa-detect: interrupted", file=sys.stderr)
        return 130
    return 0


def _parse(arguments: list[str]) -> Train | Predict | Score:
    # The preset decides the other flags' defaults, so it is read before them.
    early = argparse.ArgumentParser("gqa-detect", add_help=False, allow_abbrev=False)
    early.add_argument("--preset")
    early.add_argument("--device", default="auto")
    known, _ = early.parse_known_args(arguments)
    preset: PresetName = known.preset or (
        "paper" if find_device(known.device).type == "cuda" else "small"
    )
    train = Train(
        data=tyro.MISSING, out=tyro.MISSING, preset=preset, settings=detector_preset(preset)
    )
    commands: Any = Annotated[Train, tyro.conf.subcommand("train", default=train)] | Predict | Score
    command: Train | Predict | Score = tyro.cli(
        commands, prog="gqa-detect", description="Detectors of scene graphs.", args=arguments
    )
    return command


def _images_of(data: DataFolder, split: str) -> list[str]:
    """The images asked about in a split, or for a bare `val` in all of its forms."""
    forms = [name for name in data.splits() if name.startswith(f"{split}_")] or [split]
    files = [file for name in forms for file in data.question_files(name)]
    return sorted({question.image_id for question in read_question_texts(files)})
