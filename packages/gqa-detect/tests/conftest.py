"""A small world whose truth the tests know: four things in a row, two regions on each.

Neighbours are left and right of each other, and no boxes overlap. Every dog is watching every
cat, which names give away; a red thing is near its neighbours, which only features give away.
"""

from dataclasses import replace

import numpy as np
import pytest
from gqa_data import (
    DataFolder,
    Question,
    Regions,
    Relation,
    SceneGraph,
    SceneObject,
    write_object_features,
    write_questions,
    write_scene_graphs,
)
from gqa_detect import DetectorSettings, PretrainedSettings, train_detectors
from gqa_vocab import Vocabulary
from PIL import Image

NAMES = ("dog", "cat", "table")
PAINT = {"red": (220, 30, 30), "navy": (20, 20, 140)}
SPLITS = {"train": range(48), "val": range(100, 112), "testdev": range(200, 204)}
WIDTH, HEIGHT = 200, 100


def draw_image(rng, learnable):
    kinds, red, wood = rng.integers(3, size=4), rng.integers(2, size=4), rng.integers(2, size=4)
    things, boxes, looks = {}, [], []
    for slot in range(4):
        relations = []
        for other in range(4):
            if abs(slot - other) == 1:
                side = "to the left of" if slot < other else "to the right of"
                relations += [Relation(side, str(other))] + [Relation("near", str(other))] * red[
                    slot
                ]
            if (kinds[slot], kinds[other]) == (0, 1):
                relations.append(Relation("watching", str(other)))
        name = "dogs" if kinds[slot] == 0 and rng.random() < 0.3 else NAMES[kinds[slot]]
        attributes = ["red" if red[slot] else "navy"] + ["wood"] * wood[slot]
        x = 5 + 50 * slot
        things[str(slot)] = SceneObject(
            name=name, x=x, y=10, w=40, h=40, attributes=attributes, relations=relations
        )
        boxes += [(x, 10, x + 40, 50), (x + 2, 13, x + 41, 52)]
        looks += [[*np.eye(3)[kinds[slot]], red[slot], wood[slot], 0]] * 2
    boxes.append((20, 60, 120, 95))
    looks.append([0, 0, 0, 0, 0, 1])
    features = np.hstack([looks, 0.1 * rng.random((9, 58))]) if learnable else rng.random((9, 64))
    regions = Regions(features.astype(np.float32), np.array(boxes, np.float32), WIDTH, HEIGHT)
    return SceneGraph(width=WIDTH, height=HEIGHT, objects=things), regions


def write_world(folder, learnable=True):
    """With `learnable` off the features are noise: they can be memorised and nothing more."""
    rng, regions = np.random.default_rng(0), {}
    (folder / "images").mkdir(parents=True)
    for split, numbers in SPLITS.items():
        graphs = {}
        for image_id in map(str, numbers):
            graphs[image_id], regions[image_id] = draw_image(rng, learnable)
            photo = Image.new("RGB", (WIDTH, HEIGHT), "white")
            for t in graphs[image_id].objects.values():
                photo.paste(PAINT[t.attributes[0]], (t.x, t.y, t.x + t.w, t.y + t.h))
            photo.save(folder / f"images/{image_id}.jpg")
        if split != "testdev":
            write_scene_graphs(folder / f"sceneGraphs/{split}_sceneGraphs.json", graphs.items())
        questions = [Question(id=f"q{i}", image_id=i, question="What?") for i in graphs]
        write_questions(folder / f"questions/{split}_balanced_questions.json", questions)
    write_object_features(folder / "objects", regions.items(), shard_sizes=40, rows=12)
    return DataFolder(folder)


@pytest.fixture(scope="session")
def new_world():
    return write_world


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def vocabulary():
    stored = Vocabulary.empty().to_dict()
    stored["objects"] = {
        "dog": {"singular": "dog", "hypernyms": ["animal"]},
        "dogs": {"singular": "dog", "hypernyms": ["animal"]},
        "animal": {"singular": "animal", "hypernyms": []},
    }
    stored["attributes"] = {
        "red": {"group": "adjective", "hypernyms": []},
        "navy": {"group": "adjective", "hypernyms": ["blue"]},
    }
    stored["predicates"] = {"near": {"group": "spatial"}, "watching": {"group": "interaction"}}
    return Vocabulary.from_dict(stored)


@pytest.fixture(scope="session")
def settings():
    return DetectorSettings(folds=2, width=32, epochs=25, batch_images=8, learning_rate=0.01)


@pytest.fixture(scope="session")
def trained(world, vocabulary, settings, tmp_path_factory):
    """The folder of detectors trained on the world's regions."""
    folder = tmp_path_factory.mktemp("trained") / "detectors"
    train_detectors(world, vocabulary, folder, source="regions", settings=settings)
    return folder


@pytest.fixture
def train(world, vocabulary, settings, tmp_path):
    """Trains briefly; keywords change the settings, or go to `train_detectors`."""

    def run(out="out", data=world, source="regions", **changes):
        keywords = {k: changes.pop(k) for k in ("seed", "image_ids", "precision") if k in changes}
        chosen = replace(settings, **{"epochs": 1} | changes)
        out = tmp_path / out
        return train_detectors(data, vocabulary, out, source=source, settings=chosen, **keywords)

    return run


@pytest.fixture(scope="session")
def tiny(settings, tiny_models):
    """Settings with a tiny SigLIP and a tiny DETR of random weights, in local folders."""
    root = tiny_models
    models = PretrainedSettings(str(root / "siglip"), str(root / "detr"), detr_side=128)
    return replace(settings, epochs=10, pretrained=models)


@pytest.fixture(scope="session")
def pretrained(world, vocabulary, tiny, tmp_path_factory):
    """The folder of pretrained detectors that were fitted on the world's photos."""
    folder = tmp_path_factory.mktemp("pretrained") / "detectors"
    train_detectors(world, vocabulary, folder, source="pretrained", settings=tiny)
    return folder
