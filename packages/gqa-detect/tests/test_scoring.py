"""The measures against hand calculations, and the scores of trained detectors."""

import shutil

import numpy as np
import pytest
from gqa_data import DataFolder, read_scene_graphs, write_scene_graphs
from gqa_detect import Detectors, score_detectors
from gqa_detect.boxes import left_of
from gqa_detect.facts import Facts
from gqa_detect.inference import Objects, Triples
from gqa_detect.metrics import AttributePrecision, ObjectPrecision, TripleRecall

ROW = np.array([(i / 4, 0, i / 4 + 0.2, 0.2) for i in range(4)], np.float32)


def truth(names, edges=()):
    edges = np.array(edges, np.int64).reshape(-1, 3)
    return Facts(ROW[: len(names)], np.array(names), np.zeros((0, 2), np.int64), edges)


def test_object_map_counts_a_name_never_found_as_zero():
    measure = ObjectPrecision()
    # Name 0 is found second, behind a false box; name 1 first; name 2 never; name 3 is not true.
    scores = np.array([0.9, 0.8, 0.7, 0.6], np.float32)
    measure.add(ROW[[3, 0, 1, 2]], np.array([0, 0, 1, 3]), scores, truth([0, 1, 2]))
    assert measure.result() == pytest.approx(100 * (0.5 + 1 + 0) / 3)


def test_attribute_map_shares_precision_among_ties():
    measure = AttributePrecision(3)
    chances = np.array([[0.9, 0.5, 0.1], [0.8, 0.5, 0.1], [0.7, 0.5, 0.1], [0, 0.5, 0]], np.float32)
    measure.add(chances, np.array([(0, 0), (2, 0), (0, 1), (1, 7)]))
    # The third attribute is nowhere true, and the eighth is unknown to the heads.
    assert measure.result() == pytest.approx(100 * ((1 + 2 / 3) / 2 + 1 / 4 + 0) / 3)


def recall(images, first=0):
    measure = TripleRecall(first)
    for true, names, edges, scores in images:
        objects = Objects(ROW[: len(names)], np.array(names), None, None, None)
        measure.add(objects, Triples(np.array(edges), np.array(scores)), true)
    return measure.result()


def test_recall_takes_one_predicate_a_pair_and_needs_the_names():
    both = (truth([0, 1], [(0, 1, 0), (0, 1, 2)]), [0, 1], [[(0, 1, 0), (0, 1, 2)]], [[0.9, 0.8]])
    right = (truth([0, 1], [(0, 1, 0)]), [0, 1], [[(0, 1, 0), (0, 1, 2)]], [[0.9, 0.1]])
    misnamed = (right[0], [0, 3], *right[2:])
    result = recall([both, right, misnamed])
    assert result["R@20"] == pytest.approx(100 * (0.5 + 1 + 0) / 3)
    assert result["mR@20"] == pytest.approx(100 * (2 / 3 + 0) / 2)
    assert recall([both, right, misnamed], first=2)["R@20"] == 100


def test_recall_stops_at_its_rank():
    edges, scores = [[(1, 0, 0)]] * 20 + [[(0, 1, 0)]], [[0.9]] * 20 + [[0.1]]
    result = recall([(truth([0, 1], [(0, 1, 0)]), [0, 1], edges, scores)])
    assert (result["R@20"], result["R@50"]) == (0, 100)


def test_trained_detectors_beat_the_priors(trained, world):
    scores = score_detectors(Detectors.load(trained), world)
    assert (scores.images, scores.exposure) == (12, "held-out")
    assert scores.object_map == pytest.approx(100)
    assert (scores.naming.detectors, scores.graph_naming) == (100, 100)
    assert scores.naming.prior < 50
    assert scores.attribute_map.detectors > 99 > 75 > scores.attribute_map.prior
    assert scores.rows["left_right"].per_image == 6
    assert {(rows.precision, rows.recall) for rows in scores.rows.values()} == {(100, 100)}


def test_labels_unknown_to_the_detectors_are_misses(trained, world, tmp_path):
    shutil.copytree(world.root / "objects", tmp_path / "objects")
    graphs = read_scene_graphs(world.scene_graphs_file("val"))
    for graph in graphs.values():
        graph.objects["0"].name = "zebra"
        graph.objects["0"].attributes.append("striped")
    write_scene_graphs(tmp_path / "sceneGraphs/val_sceneGraphs.json", graphs.items())
    detectors = Detectors.load(trained)
    detectors.vocabulary.objects.update(
        dict.fromkeys(["zebra"], detectors.vocabulary.objects["animal"])
    )
    scores = score_detectors(detectors, DataFolder(tmp_path))
    assert scores.naming.detectors == 75
    assert scores.attribute_map.detectors == pytest.approx(75, abs=1)
    assert scores.object_map <= 75


@pytest.mark.real_data
def test_the_box_rule_gives_gqas_own_left_edges(shared_data):
    true, ruled = set(), set()
    file = DataFolder(shared_data / "gqa-en").scene_graphs_file("val")
    for graph in read_scene_graphs(file).values():
        keys, things = np.array(list(graph.objects)), graph.objects.values()
        boxes = np.array([(t.x, t.y, t.x + t.w, t.y + t.h) for t in things], np.float32)
        boxes /= (graph.width, graph.height) * 2
        pairs = np.argwhere(np.ones((len(keys),) * 2))
        ruled.update(map(tuple, keys[pairs[left_of(boxes[pairs[:, 0]], boxes[pairs[:, 1]])]]))
        for key, thing in graph.objects.items():
            true.update((key, r.object) for r in thing.relations if r.name == "to the left of")
    assert len(true & ruled) / len(true | ruled) > 0.98
