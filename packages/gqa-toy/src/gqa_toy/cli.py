"""The gqa-toy command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import tyro
from gqa_data import DataError

from gqa_toy.errors import ToyError
from gqa_toy.photo import draw_photo
from gqa_toy.settings import ToySettings
from gqa_toy.splits import SPLITS
from gqa_toy.world import write_world


@dataclass(frozen=True)
class Command:
    """Draw a small world in GQA's formats, or one new photo of it."""

    dir: tyro.conf.Positional[Path]
    """A new or empty folder, or a toy world to replace. With --photo, the JPEG to write."""
    world: tyro.conf.OmitArgPrefixes[ToySettings]
    photo: bool = False
    """Draw one photo that no world contains, and print some questions about it."""


def main(argv: Sequence[str] | None = None) -> int:
    try:
        command = tyro.cli(
            Command, args=argv, prog="gqa-toy", config=(tyro.conf.FlagCreatePairsOff,)
        )
        if command.photo:
            _photo(command.dir, command.world.seed)
        else:
            _world(command.dir, command.world)
    except (ToyError, DataError, OSError) as error:
        print(f"gqa-toy: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gqa-toy: interrupted", file=sys.stderr)
        return 130
    return 0


def _photo(path: Path, seed: int) -> None:
    photo = draw_photo(path, seed)
    things = (" ".join([*thing.attributes, thing.name]) for thing in photo.graph.objects.values())
    print(f"{path} shows: {', '.join(things)}")
    for question, answer in islice(photo.answers.items(), 5):
        print(f"  {question} {answer}")


def _world(folder: Path, settings: ToySettings) -> None:
    write_world(folder, settings, progress=sys.stderr.isatty())
    counts = (
        f"{split.name} {split.images(settings.images, real_proportions=settings.questions_only):,}"
        for split in SPLITS
    )
    print(f"Toy world in {folder}. Images: {', '.join(counts)}")
