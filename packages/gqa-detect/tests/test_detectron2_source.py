"""The whole path from photos: Detectron2, then the heads with union-box features."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from gqa_data import DataFolder, read_photo, read_scene_graphs
from gqa_detect import Detectors, PhotoSettings, score_detectors
from gqa_detect.cli import main

pytestmark = [
    pytest.mark.detectron2,
    pytest.mark.skipif(
        find_spec("detectron2") is None, reason="detectron2 is absent: see docs/detectron2.md"
    ),
]

TINY = PhotoSettings(
    weights="random", short_side=48, long_side=96, channels=32, dim=64, max_steps=60, proposals=50
)


def test_photos_alone_give_scene_graphs(train, world, tmp_path):
    shutil.copytree(world.root, tmp_path / "data", ignore=shutil.ignore_patterns("objects"))
    data = DataFolder(tmp_path / "data")
    live = train(data=data, source="detectron2", epochs=10, photos=TINY)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]
    saved = Detectors.load(tmp_path / "out")
    assert "trained on every training image" in saved.notes[0]

    (first,), (second,) = (detectors.detect(data, ["100"]) for detectors in (live, saved))
    assert first.graph == second.graph
    assert np.array_equal(first.regions.features, second.regions.features)
    assert first.regions.features.shape[1] == TINY.dim
    assert saved.heads_for("100").heads.relations.visual.union is not None

    # The photos show places and colours, and nothing of names.
    scores = score_detectors(saved, data)
    assert scores.object_map > 15
    assert scores.attribute_map.detectors > scores.attribute_map.prior + 15
    assert scores.recalls["PredCls"]["R@20"] > 50
    assert score_detectors(saved, data, "train", image_ids=["0"]).exposure == "trained-on"

    photo, out = data.photo("100"), tmp_path / "graphs.json"
    command = ["predict", tmp_path / "out", "--photos", photo, "--out", out, "--device", "cpu"]
    assert not main([*map(str, command), "--draw", str(tmp_path / "drawn")])
    graph = read_scene_graphs(out)["100"]
    assert graph == saved.detect_photo(read_photo(photo, upright=True)).graph
    assert any(thing.relations for thing in graph.objects.values())
    assert (tmp_path / "drawn/100.png").is_file()
