"""The measures against hand calculations, and the scores of trained detectors."""

import shutil

import numpy as np
import pytest
from gqa_data import (
    DataFolder,
    Relation,
    SceneGraph,
    SceneObject,
    read_scene_graphs,
    write_scene_graphs,
)
from gqa_detect import DetectError, Detectors, score_detectors, score_scene_graphs
from gqa_detect.data.boxes import left_of
from gqa_detect.data.graphs import GraphTargets, Triples
from gqa_detect.evaluation.metrics import AttributeMAP, ObjectMAP, RecallAtK

ROW = np.array([(i / 4, 0, i / 4 + 0.2, 0.2) for i in range(6)], np.float32)


def truth(names, edges=()):
    edges = np.array(edges, np.int64).reshape(-1, 3)
    return GraphTargets(ROW[: len(names)], np.array(names), np.zeros((0, 2), np.int64), edges)


def test_object_map_counts_a_name_never_found_as_zero():
    measure = ObjectMAP()
    # Name 0 is found second, behind a false box; name 1 first; name 2 never; name 3 is not true.
    scores = np.array([0.9, 0.8, 0.7, 0.6], np.float32)
    measure.add(ROW[[3, 0, 1, 2]], np.array([0, 0, 1, 3]), scores, truth([0, 1, 2]))
    assert measure.result() == pytest.approx(100 * (0.5 + 1 + 0) / 3)


def test_attribute_map_shares_precision_among_ties():
    measure = AttributeMAP(3)
    chances = np.array([[0.9, 0.5, 0.1], [0.8, 0.5, 0.1], [0.7, 0.5, 0.1], [0, 0.5, 0]], np.float32)
    measure.add(chances, np.array([(0, 0), (2, 0), (0, 1), (1, 7)]))
    # The third attribute is nowhere true, and the eighth is unknown to the heads.
    assert measure.result() == pytest.approx(100 * ((1 + 2 / 3) / 2 + 1 / 4 + 0) / 3)


def recall(images, first=0):
    measure = RecallAtK(first)
    for true, names, edges, scores in images:
        triples = Triples(np.reshape(edges, (-1, 3)), np.ravel(scores))
        measure.add(ROW[: len(names)], np.array(names), triples, true)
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
    edges = [(a, b, 0) for a in range(1, 6) for b in range(1, 6) if a != b] + [(0, 1, 0)]
    result = recall([(truth([0, 1], [(0, 1, 0)]), [0, 1, 2, 2, 2, 2], edges, [0.9] * 20 + [0.1])])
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


def test_a_file_of_graphs_against_a_hand_calculation(tmp_path):
    def graph(scale, *things):
        objects = {
            str(i): SceneObject(name, x * scale, 0, w * scale, 10 * scale, **more)
            for i, (name, x, w, more) in enumerate(things)
        }
        return SceneGraph(100 * scale, 10 * scale, objects)

    near = [Relation("near", "1"), Relation("to the left of", "1")]
    true = graph(
        1,
        ("dogs", 0, 10, {"attributes": ["red", "wet"], "relations": near}),
        ("cat", 20, 10, {}),
        ("tree", 40, 10, {}),
        ("sky", 60, 10, {}),
    )
    edges = [Relation("near", "2", 0.5), Relation("on", "2", 0.4)]
    found = graph(  # of a photo twice as large
        2,
        ("dog", 0, 6, {"attributes": ["red"], "relations": edges, "score": 0.6}),  # IoU 0.6
        ("bush", 40, 10, {"score": 0.9}),
        ("cat", 20, 10, {}),
        ("sky", 60, 4, {"score": 0.8}),  # IoU 0.4
        ("dog", 80, 10, {"score": 0.7}),
    )
    write_scene_graphs(tmp_path / "val_sceneGraphs.json", [("a", true), ("b", true)])
    write_scene_graphs(file := tmp_path / "found.json", [("a", found), ("elsewhere", found)])
    scores = score_scene_graphs([file], DataFolder(tmp_path))
    assert (scores.images, scores.unscored_images, scores.box_recall) == (1, 1, 75)
    assert scores.object_map == pytest.approx(100 * (0.5 + 1 + 0 + 0) / 4)
    assert scores.graph_naming == pytest.approx(100 * 2 / 3)
    assert {kind: (rows.precision, rows.recall) for kind, rows in scores.rows.items()} == {
        "objects": (40, 50),
        "attributes": (100, 50),
        "relations": (50, 100),
        "left_right": (None, 0),
    }
    assert scores.recalls["SGDet"]["R@20"] == 50
    assert "Not scored: 1 more" in scores.table()
    with pytest.raises(DetectError, match="image a has a graph already"):
        score_scene_graphs([file, file], DataFolder(tmp_path))
    with pytest.raises(DetectError, match="no predicted graph is of an annotated image"):
        score_scene_graphs([file], DataFolder(tmp_path), image_ids=["b"])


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
