"""Detection's speed from provided regions, at GQA's sizes, and its projected time on all of GQA.

The data are random, so no threshold applies and every image fills every limit on objects, pairs
and rows: the slowest case. The time runs from reading the HDF5 features to finished scene graphs.
"""

import json
import resource
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import tyro
from gqa_data import (
    DataFolder,
    Regions,
    Relation,
    SceneGraph,
    SceneObject,
    write_object_features,
    write_scene_graphs,
)
from gqa_detect import Detectors, detector_preset, train_detectors
from gqa_detect.engine.postprocess import Thresholds
from gqa_vocab import Vocabulary

GQA_IMAGES, GQA_TRAINING_IMAGES = 148_854, 74_289
NAMES, DIM, OBJECTS, SIDE = 1320, 2048, 17, 500
ATTRIBUTES = {"adjective": 445, "non-adjective": 172}
PREDICATES = {"spatial": 21, "interaction": 216, "other": 71}
SIDES = ("to the left of", "to the right of")


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    preset: Literal["small", "paper"] | None = None
    """By default paper on a GPU and small on a CPU."""
    images: int = 256
    regions: int = 100
    """Regions an image. GQA's features have up to 100."""
    training: bool = False
    """Also time an epoch of training, as the difference between runs of one and of three."""
    json: bool = False


def make_vocabulary() -> Vocabulary:
    def entries(groups: dict[str, int], **more: object) -> dict[str, object]:
        return {f"{g} {i}": {"group": g, **more} for g, size in groups.items() for i in range(size)}

    above = ["name 0", "name 1"]
    return Vocabulary.from_dict(
        Vocabulary.empty().to_dict()
        | {
            "objects": {
                f"name {i}": {"singular": f"name {i}", "hypernyms": above} for i in range(NAMES)
            },
            "attributes": entries(ATTRIBUTES, hypernyms=[]),
            "predicates": entries(PREDICATES),
        }
    )


def write_data(folder: Path, vocabulary: Vocabulary, images: int, regions: int) -> list[str]:
    """Random features, and graphs with GQA's density that use every label in turn."""
    rng = np.random.default_rng(0)
    image_ids = [str(image) for image in range(images)]
    corners = rng.integers(0, SIDE - 120, (images, regions, 2))
    sides = rng.integers(20, 120, (images, regions, 2))
    attributes, predicates = list(vocabulary.attributes), list(vocabulary.predicates)

    def thing(image: int, index: int) -> SceneObject:
        turn = image * OBJECTS + index
        (x, y), (w, h) = corners[image, index].tolist(), sides[image, index].tolist()
        names = (*SIDES, predicates[turn % len(predicates)])[: 3 if turn % 3 == 0 else 2]
        return SceneObject(
            name=f"name {turn % NAMES}",
            x=x, y=y, w=w, h=h,
            attributes=[attributes[turn % len(attributes)]],
            relations=[
                Relation(name=name, object=str((index + step) % OBJECTS))
                for step, name in enumerate(names, start=1)
            ],
        )  # fmt: skip

    def graph(image: int) -> SceneGraph:
        objects = {str(index): thing(image, index) for index in range(OBJECTS)}
        return SceneGraph(width=SIDE, height=SIDE, objects=objects)

    def provided(image: int) -> Regions:
        boxes = np.hstack([corners[image], corners[image] + sides[image]]).astype(np.float32)
        return Regions(rng.random((regions, DIM), np.float32), boxes, SIDE, SIDE)

    graphs = ((image_id, graph(int(image_id))) for image_id in image_ids)
    write_scene_graphs(folder / "sceneGraphs/train_sceneGraphs.json", graphs)
    features = ((image_id, provided(int(image_id))) for image_id in image_ids)
    write_object_features(folder / "objects", features, shard_sizes=1000, rows=regions)
    return image_ids


def measure(options: Options, folder: Path) -> dict[str, object]:
    cuda = options.device.startswith("cuda")
    preset = options.preset or ("paper" if cuda else "small")
    settings = replace(detector_preset(preset), min_score=0)
    vocabulary = make_vocabulary()
    image_ids = write_data(folder / "data", vocabulary, options.images, options.regions)
    data = DataFolder(folder / "data")

    def train(epochs: int, images: int) -> tuple[Detectors, float]:
        start = time.perf_counter()
        detectors = train_detectors(
            data,
            vocabulary,
            tempfile.mkdtemp(dir=folder),
            source="regions",
            settings=replace(settings, epochs=epochs),
            image_ids=image_ids[:images],
            device=options.device,
        )
        return detectors, time.perf_counter() - start

    detectors, _ = train(1, 80)  # just enough images to hold every label
    detectors.model.thresholds = Thresholds(0, 0, 0, 0)
    list(detectors.detect(data, image_ids[:16]))
    start, cpu_start = time.perf_counter(), time.process_time()
    objects = sum(len(found.graph.objects) for found in detectors.detect(data, image_ids))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    labels = detectors.labels
    result: dict[str, object] = {
        "device": torch.cuda.get_device_name(options.device) if cuda else "cpu",
        "threads": torch.get_num_threads(),
        "preset": preset,
        "labels": [len(labels.names), len(labels.attributes), len(labels.predicates)],
        "objects_per_image": round(objects / options.images, 1),
        "images_per_s": round(options.images / seconds, 1),
        "images_per_cpu_s": round(options.images / cpu_seconds, 1),
        "full_gqa_minutes": round(GQA_IMAGES / options.images * seconds / 60, 1),
    }
    if options.training:
        epoch = (train(3, options.images)[1] - train(1, options.images)[1]) / 2
        result["train_images_per_s"] = round(options.images / epoch, 1)
        full = settings.epochs * GQA_TRAINING_IMAGES / options.images * epoch
        result["full_gqa_training_minutes"] = round(full / 60, 1)
    result["peak_memory_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return result


def main() -> None:
    options = tyro.cli(Options, description=__doc__)
    if options.images < 80 or options.regions < OBJECTS:
        raise SystemExit(f"GQA's labels need at least 80 images of {OBJECTS} regions")
    with tempfile.TemporaryDirectory() as folder:
        result = measure(options, Path(folder))
    if options.json:
        print(json.dumps(result))
    else:
        print("\n".join(f"{name:<28}{value}" for name, value in result.items()))


if __name__ == "__main__":
    main()
