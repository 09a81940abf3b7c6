"""A small world of things on furniture, and one answerer that is trained on it."""

from random import Random

import pytest
import torch
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_parser import Answerer, ParserConfig

THINGS = ["cat", "dog", "cup", "book", "apple", "laptop", "bottle", "bird", "vase", "toy car"]
FURNITURE = ["table", "chair", "bed", "shelf", "desk"]
COLORS = ["red", "blue", "green", "black", "white"]


def scene(rng):
    objects = {}
    for n, (thing, base) in enumerate(
        zip(rng.sample(THINGS, 2), rng.sample(FURNITURE, 2), strict=True)
    ):
        x = 40 + 360 * n
        on = [Relation("on", f"base{n}")]
        objects[f"thing{n}"] = SceneObject(thing, x + 50, 120, 90, 90, [rng.choice(COLORS)], on)
        objects[f"base{n}"] = SceneObject(base, x, 200, 200, 200, [rng.choice(COLORS)])
    return SceneGraph(640, 480, objects)


@pytest.fixture(scope="session")
def graphs():
    rng = Random(0)
    return {f"image{n}": scene(rng) for n in range(300)}


@pytest.fixture(scope="session")
def answerer(graphs):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Such small matrices only lose time to more threads.
    config = ParserConfig(
        generated_questions=3000, steps=600, batch_size=32, learning_rate=0.015, dim=24
    )
    trained = Answerer.train(graphs, config=config)
    torch.set_num_threads(threads)
    return trained


@pytest.fixture
def room():
    """A black cat on a red bed, and to their right a white cup on a green table."""
    objects = {
        "cat": SceneObject("cat", 90, 120, 90, 90, ["black"], [Relation("on", "bed")]),
        "bed": SceneObject("bed", 40, 200, 200, 200, ["red"]),
        "cup": SceneObject("cup", 450, 120, 90, 90, ["white"], [Relation("on", "table")]),
        "table": SceneObject("table", 400, 200, 200, 200, ["green"]),
    }
    return SceneGraph(640, 480, objects)
