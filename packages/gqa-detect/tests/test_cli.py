"""The `gqa-detect` command, and drawing."""

import json

import numpy as np
import pytest
from gqa_data import SceneGraph, SceneObject, read_scene_graphs
from gqa_detect import Detectors, draw_graph
from gqa_detect.cli import main


def run(*arguments):
    return main(list(map(str, arguments)))


def test_train_takes_a_preset_and_changes_to_it(world, vocabulary, tmp_path, capsys):
    vocabulary.save(tmp_path / "vocabulary.json")
    assert not run(
        "train", "--data", world.root, "--out", tmp_path / "out", "--preset", "paper",
        "--vocabulary", tmp_path / "vocabulary.json", "--width", 16, "--epochs", 1,
        "--no-merge-plurals", "--photos.max-steps", 7,
    )  # fmt: skip
    assert "48 images with 4 names, 3 attributes and 4 predicates" in capsys.readouterr().out
    settings = Detectors.load(tmp_path / "out").settings
    assert (settings.folds, settings.width) == (5, 16)
    assert (settings.photos.short_side, settings.photos.max_steps) == (800, 7)


def test_predict_writes_scored_graphs_for_a_split_without_any(trained, world, tmp_path, capsys):
    out = tmp_path / "graphs.json"
    command = ("predict", trained, "--data", world.root, "--split", "testdev", "--out", out)
    assert not run(*command, "--draw", tmp_path / "drawn")
    graphs = read_scene_graphs(out)
    assert list(graphs) == ["200", "201", "202", "203"]
    thing = graphs["200"].objects["0"]
    assert min(thing.score, *thing.attribute_scores, *(r.score for r in thing.relations)) > 0.2
    assert sorted(path.stem for path in (tmp_path / "drawn").iterdir()) == list(graphs)

    out.write_text("mine")
    assert run(*command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert out.read_text() == "mine"
    assert not run(*command, "--overwrite")
    assert read_scene_graphs(out) == graphs


def test_score_prints_a_table_or_json(trained, world, capsys):
    assert not run("score", trained, "--data", world.root, "--json")
    scores = json.loads(capsys.readouterr().out)
    assert list(scores["recalls"]) == ["PredCls", "prior", "boosted prior", "SGCls", "SGDet"]
    assert not run("score", trained, "--data", world.root, "--split", "train", "--images", 0, 1)
    assert "2 images, 2 of them training images, read out of fold" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score {tmp} --data {data}", "holds no detectors"),
        ("score {trained} --data {data} --split testdev", "no scene graphs for the split testdev"),
        ("score {trained} --data {data} --device cuda:99", "there is no cuda:99"),
        ("predict {trained} --data {data} --out {tmp}/g.json", "exactly one of"),
        ("predict {trained} --data {data} --out {tmp}/g.json --split nonesuch", "nonesuch"),
        ("predict {trained} --data {data} --out {tmp}/g.json --images 0 404", "such as 404"),
        ("predict {trained} --out {tmp}/g.json --photos {data}/images/0.jpg", "not photos"),
        ("train --data {data} --out {tmp}/d --preset huge", "no detector preset 'huge'"),
        ("train --data {data} --out {tmp}/d --folds 1", "folds is 1"),
    ],
)
def test_errors_are_one_line(command, message, trained, world, tmp_path, capsys):
    places = {"tmp": tmp_path, "data": world.root, "trained": trained}
    assert run(*(word.format(**places) for word in command.split())) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


def test_a_box_is_drawn_where_it_is_even_if_the_photo_has_another_size():
    thing = SceneObject(name="dog", x=100, y=50, w=200, h=100, attributes=[], relations=[])
    graph = SceneGraph(width=400, height=200, objects={"1": thing})
    picture = np.array(draw_graph(np.zeros((100, 200, 3), np.uint8), graph))
    rows, columns = np.nonzero(picture.any(axis=2))
    assert picture.shape == (400, 800, 3)
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (200, 100, 600, 300)
