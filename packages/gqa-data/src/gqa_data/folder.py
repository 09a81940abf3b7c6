"""Finds GQA's files in a download, however it was unpacked."""

import re
from functools import cached_property
from pathlib import Path

from gqa_data.errors import DataError
from gqa_data.features import INFO_NAME, ObjectFeatures
from gqa_data.shards import ordered_shards, source_files

# The usual folder first, then those that unpacking an archive under its own name makes, then flat.
_QUESTIONS = ("questions", "questions1.2", "questions1.3", ".")
_GRAPHS = ("sceneGraphs", ".")
_OBJECTS = ("objects", "objectFeatures/objects", "objectFeatures", ".")
_PHOTOS = ("images", "images/images", ".")
_CHOICES = ("eval", "choices", *_QUESTIONS)

_QUESTION_NAME = re.compile(r"(\w+?)_(?:instructions|questions(?:(?:_\d+)?\.(?:json|parquet))?)")
_IMAGE_ID = re.compile(r"[^/\\:\0]{1,200}")


class DataFolder:
    """A GQA download, nested as the archives unpack or flat. It is only ever read."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise DataError(f"{self.root}: no such folder; give the folder that holds GQA's files")

    def splits(self) -> list[str]:
        """The splits that have questions, such as "val_balanced"."""
        return sorted(self._question_entries())

    def has_split(self, split: str) -> bool:
        return split in self._question_entries()

    def question_files(self, split: str) -> list[Path]:
        """A split's file, or all of its shards in order."""
        entries = self._question_entries().get(split)
        if entries is None:
            raise DataError(
                f"{self.root}: has no {split}_questions.json; unpack the questions there, or "
                f"choose a split that it has ({', '.join(self.splits()) or 'none'})"
            )
        for entry in entries:
            if not re.search(r"_\d+$", entry.stem):
                return source_files(entry)
        return ordered_shards(entries)

    def scene_graphs_file(self, split: str) -> Path | None:
        """The graphs of "val" or "val_balanced", if there are any."""
        return self._find(_GRAPHS, f"{split_tier(split)}_sceneGraphs.json")

    def choices_files(self, split: str) -> list[Path]:
        """The choices of "val" or "val_balanced": a file, shards, or nothing."""
        name = f"{split_tier(split)}_choices"
        found = self._find(_CHOICES, f"{name}.json") or self._find(_CHOICES, name)
        if found:
            return source_files(found)
        for folder in self._folders(_CHOICES):
            if shards := list(folder.glob(f"{name}_[0-9]*.json")):
                return ordered_shards(shards)
        return []

    @property
    def has_features(self) -> bool:
        """True even for a part of the features, so that the rest is missed and not ignored."""
        return any(any(folder.glob("gqa_objects_*")) for folder in self._folders(_OBJECTS))

    def object_features(self) -> ObjectFeatures:
        info = self._find(_OBJECTS, INFO_NAME)
        if info is None:
            raise DataError(
                f"{self.root}: has no objects/{INFO_NAME}; unpack objectFeatures.zip there"
            )
        return ObjectFeatures(info)

    @property
    def has_photos(self) -> bool:
        return self._photos is not None

    def photo(self, image_id: str) -> Path:
        """The file of an image. No id can name a file outside the photos' folder."""
        if not _IMAGE_ID.fullmatch(image_id):
            raise DataError(f"{self.root}: {image_id[:80]!r} is not an image id; ids hold no path")
        path = (self._photos or self.root / _PHOTOS[0]) / f"{image_id}.jpg"
        if not path.is_file():
            raise DataError(f"{path}: image {image_id!r} has no photo; unpack images.zip there")
        return path

    def inputs(self) -> list[Path]:
        """Every file and folder of GQA's that is here, for `check_outputs` to protect."""
        found = [entry for entries in self._question_entries().values() for entry in entries]
        patterns = {
            _GRAPHS: "*_sceneGraphs.json",
            _CHOICES: "*_choices*",
            _OBJECTS: "gqa_objects_*",
        }
        for places, pattern in patterns.items():
            found += [path for folder in self._folders(places) for path in folder.glob(pattern)]
        if self._photos == self.root:
            return found + list(self.root.glob("*[0-9].jpg"))
        return found + ([self._photos] if self._photos else [])

    @cached_property
    def _photos(self) -> Path | None:
        for folder in self._folders(_PHOTOS):
            # Beside other files, only a numbered name marks a photo as part of the data.
            pattern = "*[0-9].jpg" if folder == self.root else "*.jpg"
            if any(folder.glob(pattern)):
                return folder
        return None

    def _folders(self, places: tuple[str, ...]) -> list[Path]:
        return [folder for place in places if (folder := self.root / place).is_dir()]

    def _find(self, places: tuple[str, ...], name: str) -> Path | None:
        paths = (folder / name for folder in self._folders(places))
        return next((path for path in paths if path.exists()), None)

    def _question_entries(self) -> dict[str, list[Path]]:
        """Split -> its files or folders, from the first place that has any."""
        splits: dict[str, list[Path]] = {}
        for folder in self._folders(_QUESTIONS):
            here: dict[str, list[Path]] = {}
            for entry in sorted([*folder.glob("*_questions*"), *folder.glob("*_instructions")]):
                if match := _QUESTION_NAME.fullmatch(entry.name):
                    here.setdefault(match[1], []).append(entry)
            splits = here | splits
        return splits


def split_tier(split: str) -> str:
    """Gives "val" for val_balanced and val_all: the name that their annotations have."""
    if not re.fullmatch(r"\w+", split):
        raise DataError(f"{split!r} is not the name of a split; give one such as val_balanced")
    return re.sub(r"_(all|balanced)$", "", split)
