"""A small drawn world in GQA's formats, at any size."""

from gqa_toy.errors import ToyError
from gqa_toy.folder import is_toy
from gqa_toy.photo import ToyPhoto, draw_photo
from gqa_toy.settings import WORLD_VERSION, ToySettings
from gqa_toy.world import write_world

__all__ = [
    "WORLD_VERSION",
    "ToyError",
    "ToyPhoto",
    "ToySettings",
    "draw_photo",
    "is_toy",
    "write_world",
]
