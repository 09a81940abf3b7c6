"""What trained detectors find."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from gqa_data import DataFolder, Regions, read_scene_graphs, write_object_features
from gqa_detect import DetectError, Detectors, score_detectors, train_detectors

VAL = [str(number) for number in range(100, 112)]


@pytest.fixture
def detectors(trained):
    return Detectors.load(trained)


def facts(graph):
    """A graph's statements, with objects known by their place in the row."""
    slot = {key: thing.x // 50 for key, thing in graph.objects.items()}
    rows = []
    for key, thing in graph.objects.items():
        rows += [(slot[key], label, -1) for label in (thing.name.rstrip("s"), *thing.attributes)]
        rows += [(slot[key], r.name, slot[r.object]) for r in thing.relations]
    return sorted(rows)


def graphs(detectors, data, image_ids):
    return {found.image_id: found.graph for found in detectors.detect(data, image_ids)}


def with_features(folder, **regions):
    write_object_features(folder / "objects", regions.items(), shard_sizes=10)
    return DataFolder(folder)


def test_held_out_graphs_are_the_true_ones_without_duplicates(detectors, world):
    truth = read_scene_graphs(world.scene_graphs_file("val"))
    for image_id, graph in graphs(detectors, world, VAL).items():
        assert facts(graph) == facts(truth[image_id])


def test_hypernyms_are_added_to_predictions_and_are_no_targets(detectors, world):
    assert detectors.labels.names == ["cat", "dog", "table"]
    assert detectors.labels.attributes == ["navy", "red", "wood"]
    things = [t for graph in graphs(detectors, world, VAL).values() for t in graph.objects.values()]
    assert {(t.name, *t.hypernyms) for t in things} == {("cat",), ("dog", "animal"), ("table",)}
    assert {("navy" in t.attributes, *t.attribute_hypernyms) for t in things} == {
        (True, "blue"),
        (False,),
    }


def test_an_images_graph_does_not_depend_on_its_batch(detectors, world):
    image_ids = [*VAL, *sorted(detectors.trained_on)]
    together = graphs(detectors, world, image_ids)
    assert list(together) == image_ids
    assert graphs(detectors, world, image_ids[::-1]) == together
    for image_id in image_ids[::7]:
        assert graphs(detectors, world, [image_id]) == {image_id: together[image_id]}


def test_detection_reads_no_graphs(detectors, world, tmp_path):
    shutil.copytree(world.root / "objects", tmp_path / "objects")
    assert graphs(detectors, DataFolder(tmp_path), VAL) == graphs(detectors, world, VAL)


def test_training_images_are_read_by_heads_that_did_not_memorise_them(train, new_world, tmp_path):
    noise = new_world(tmp_path / "noise", learnable=False)
    detectors = train(data=noise, epochs=25, dropout=0.0)
    scores = score_detectors(detectors, noise, "train")
    assert scores.exposure == "out-of-fold"
    assert scores.naming.detectors < 45  # chance is a third
    detectors.model.predictors.reverse()
    assert score_detectors(detectors, noise, "train").naming.detectors > 80


def test_other_images_are_spread_over_the_same_heads(detectors):
    used = {detectors.model.heads_for(image_id) for image_id in VAL}
    assert used == {detectors.model.heads_for(image_id) for image_id in detectors.trained_on}
    assert len(used) == 2


def test_limits_keep_the_best_rows_of_each_kind(detectors, world):
    whole = graphs(detectors, world, VAL)
    detectors.model.settings = replace(
        detectors.settings, max_attributes=1, max_relations=1, max_left_right=2
    )
    for image_id, graph in graphs(detectors, world, VAL).items():
        for key, thing in graph.objects.items():
            assert thing.attributes == whole[image_id].objects[key].attributes[:1]
        for sides, limit in ((True, 2), (False, 1)):
            kept, every = (
                sorted(
                    r.score
                    for thing in g.objects.values()
                    for r in thing.relations
                    if r.name.startswith("to the") == sides
                )
                for g in (graph, whole[image_id])
            )
            assert kept == every[-limit:]
    detectors.model.settings = replace(detectors.settings, max_objects=3, max_paired=1)
    for graph in graphs(detectors, world, VAL).values():
        assert [thing.relations for thing in graph.objects.values()] == [[], [], []]


@pytest.mark.parametrize("count", [0, 1])
def test_an_image_with_few_regions_gets_a_graph(detectors, world, tmp_path, count):
    with world.object_features() as features:
        full = features["100"]
    few = Regions(full.features[:count], full.boxes[:count], full.width, full.height)
    data = with_features(tmp_path, few=few, full=full)
    assert len(graphs(detectors, data, ["few"])["few"].objects) == count
    assert [len(g.objects) for g in graphs(detectors, data, ["few", "full"]).values()] == [count, 4]


@pytest.mark.parametrize(
    ("features", "asked", "message"),
    [
        (np.ones((1, 64)), "absent", "no object features for 1 of 1 images, such as absent"),
        (np.ones((1, 32)), "odd", "32 wide, and those of training were 64"),
        (np.tile(np.arange(64) < 5, (9, 1)) * 9, "odd", "root mean square of 2.52"),
    ],
)
def test_bad_features_are_refused(detectors, tmp_path, features, asked, message):
    box = np.array([[0, 0, 5, 5]] * len(features), np.float32)
    data = with_features(tmp_path, odd=Regions(features.astype(np.float32), box, 10, 10))
    with pytest.raises(DetectError, match=message):
        graphs(detectors, data, [asked])


def test_region_detectors_refuse_a_photo(detectors):
    with pytest.raises(DetectError, match="source pretrained or detectron2"):
        detectors.detect_photo(np.zeros((8, 8, 3), np.uint8))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_detectors_train_on_a_gpu_and_agree_with_the_cpu(world, vocabulary, settings, tmp_path):
    chosen = replace(settings, contrastive=True)
    live = train_detectors(
        world, vocabulary, tmp_path / "out", source="regions", settings=chosen, device="cuda"
    )
    on_gpu, on_cpu = (graphs(d, world, VAL) for d in (live, Detectors.load(tmp_path / "out")))
    assert [facts(g) for g in on_gpu.values()] == [facts(g) for g in on_cpu.values()]
    assert score_detectors(live, world).object_map > 95
