"""A small graph written by hand, and many random ones."""

from random import Random

import pytest
from gqa_data import Relation, SceneGraph, SceneObject
from gqa_programs import Executor


def thing(name, box, *attributes, **edges):
    """An edge is given as `sitting_on="2"`, or with several ids as `wearing="2 3"`."""
    relations = [
        Relation(predicate.replace("_", " "), target)
        for predicate, targets in edges.items()
        for target in targets.split()
    ]
    return SceneObject(name, *box, list(attributes), relations)


@pytest.fixture(scope="session")
def executor():
    return Executor()


@pytest.fixture(scope="session")
def park():
    """The image is 100 x 100 pixels."""
    objects = {
        "1": thing("man", (5, 20, 20, 60), "standing", wearing="2", holding="6", near="7"),
        "2": thing("shirt", (7, 30, 16, 20), "navy", "cotton"),
        "3": thing("girl", (70, 40, 15, 35), "sitting", sitting_on="5", wearing="4"),
        "4": thing("dress", (71, 48, 13, 20), "red", "long"),
        "5": thing("bench", (60, 60, 35, 25), "wood", "brown", behind="8"),
        "6": thing("apples", (22, 45, 6, 5), "red", "small", "round"),
        "7": thing("dog", (30, 65, 15, 15), "brown", to_the_left_of="5"),
        "8": thing("table", (55, 75, 30, 22), "wood", "white", "round", "framed"),
        "9": thing("cat", (45, 5, 8, 8), "black"),
        "10": thing("park", (0, 0, 100, 100)),
        "11": thing("donut", (60, 72, 4, 3), on_top_of="8"),
    }
    return SceneGraph(100, 100, objects, location="outdoors", weather="sunny")


@pytest.fixture(scope="session")
def random_graphs():
    """Graphs with repeated names, missing attributes, and skewed frequencies of both."""
    rng = Random(0)
    names = {
        "man": 6, "woman": 4, "boy": 2, "table": 5, "chair": 5, "bed": 2, "cat": 3, "dog": 4,
        "horse": 1, "bus": 2, "truck": 1, "banana": 3, "apple": 2, "donut": 1, "cup": 4,
        "shirt": 5, "dress": 1, "beach": 1, "kitchen": 1, "park": 1,
    }  # fmt: skip
    usual = {"banana": "yellow", "apple": "red", "horse": "brown", "bus": "red", "cup": "white"}
    colors = ["white", "white", "white", "black", "black", "red", "brown", "yellow", "green"]

    def attributes(name):
        found = [usual[name] if name in usual and rng.random() < 0.8 else rng.choice(colors)]
        found += [rng.choice(["large", "large", "small"]), rng.choice(["open", "closed"])]
        if name in ("man", "woman", "boy", "cat", "dog", "horse"):
            found.append(rng.choice(["standing", "standing", "sitting", "walking"]))
        else:
            found.append(rng.choice(["wood", "wood", "plastic", "glass"]))
        return [attribute for attribute in found if rng.random() < 0.7]

    graphs = {}
    for image in range(500):
        objects = {}
        for number, name in enumerate(rng.choices(list(names), list(names.values()), k=7)):
            w, h = rng.randint(5, 60), rng.randint(5, 60)
            box = rng.randint(0, 100 - w), rng.randint(0, 100 - h), w, h
            objects[str(number)] = thing(name, box, *attributes(name))
        for _ in range(6):
            (i, a), (j, b) = rng.sample(sorted(objects.items(), key=lambda item: item[0]), 2)
            a.relations.append(Relation(rng.choice(["on", "on", "holding", "wearing"]), j))
            if a.x + a.w < b.x:
                a.relations.append(Relation("to the left of", j))
                b.relations.append(Relation("to the right of", i))
        weather = rng.choice(["sunny", "sunny", "cloudy", "rainy"])
        location = rng.choice(["indoors", "outdoors", "outdoors"])
        graphs[f"image{image}"] = SceneGraph(100, 100, objects, location, weather)
    return graphs
