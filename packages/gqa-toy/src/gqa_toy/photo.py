"""One new photo, to ask a trained model about."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from gqa_data import SceneGraph, atomic_path

from gqa_toy.errors import ToyError
from gqa_toy.painting import paint
from gqa_toy.scenes import compose_scene
from gqa_toy.sheets import inquire


@dataclass(frozen=True)
class ToyPhoto:
    """What a drawn photo shows."""

    graph: SceneGraph
    answers: dict[str, str]
    """Questions about the photo, each with its true answer."""


def draw_photo(path: Path | str, seed: int = 0) -> ToyPhoto:
    """Draw a scene that is in no world, whatever its seed, as a JPEG at `path`.

    A file that is already there is an error, unless it is this same photo.
    """
    path = Path(path)
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        raise ToyError(f"{path}: the photo is a JPEG, so end its name in .jpg")
    rng = Random(f"{seed}/photo")
    scene = compose_scene(rng)
    answers = {inquiry.wordings[0]: inquiry.answer for inquiry in inquire(scene, rng)}
    jpeg = paint(scene, rng)
    if path.exists() and path.read_bytes() != jpeg:
        raise ToyError(f"{path} already exists: name a new file")
    with atomic_path(path) as temporary:
        temporary.write_bytes(jpeg)
    return ToyPhoto(scene.graph(serial=""), answers)
