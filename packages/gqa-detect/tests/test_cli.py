"""The `gqa-detect` command, and drawing."""

import json
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from gqa_data import SceneGraph, SceneObject, read_scene_graphs
from gqa_detect import Detectors, DetectorSettings, PhotoSettings, draw_graph
from gqa_detect.cli import main


def run(*arguments):
    """The exit status."""
    try:
        return main(list(map(str, arguments))) or 0
    except SystemExit as stop:
        return stop.code


def test_train_takes_a_preset_and_changes_to_it(world, vocabulary, tmp_path, capsys):
    vocabulary.save(tmp_path / "vocabulary.json")
    assert not run(
        "train", "--data", world.root, "--out", tmp_path / "out", "--preset", "paper",
        "--vocabulary", tmp_path / "vocabulary.json", "--width", 16, "--epochs", 1,
        "--no-merge-plurals", "--photos.max-steps", 7,
    )  # fmt: skip
    assert "48 images with 4 names, 3 attributes and 4 predicates" in capsys.readouterr().err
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
    assert run(*command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert out.read_text() == "mine"
    assert not run(*command, "--overwrite")
    assert read_scene_graphs(out) == graphs


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "predict {own} --data {data} --images 0 --out {data}/sceneGraphs/val_sceneGraphs.json",
        "predict {own} --data {data} --images 0 --out {own}/heads.safetensors",
        "predict {own} --data {data} --images 0 --out {run}/detectors/heads.safetensors",
        "predict {own} --data {data} --images 0 --out {run}/g.json --draw {data}/images",
        "predict {own} --photos {run}/cat.png --out {run}/g.json --draw {run}",
        "train --data {data} --out {run}/detectors",
        "train --data {data} --out {data}/objects",
        "train --data {data} --out {own} --vocabulary {own}/vocabulary.json",
    ],
)
def test_overwrite_never_replaces_an_input_or_a_runs_detectors(
    command, trained, world, vocabulary, tmp_path, capsys
):
    places = {"own": trained, "data": world.root, "run/detectors": trained}
    for name, folder in places.items():
        shutil.copytree(folder, tmp_path / name)
    (tmp_path / "run/run.json").write_text("{}")
    shutil.copy(world.photo("0"), tmp_path / "run/cat.png")
    vocabulary.save(tmp_path / "own/vocabulary.json")
    before, names = contents(tmp_path), {name: tmp_path / name for name in ("own", "data", "run")}
    assert run(*(word.format(**names) for word in command.split()), "--overwrite") == 2
    assert "never replaced" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_an_existing_picture_is_found_before_anything_is_written(trained, world, tmp_path):
    (tmp_path / "201.png").write_text("mine")
    command = ("predict", trained, "--data", world.root, "--split", "testdev", "--draw", tmp_path)
    assert run(*command, "--out", tmp_path / "graphs.json") == 2
    assert contents(tmp_path) == {tmp_path / "201.png": b"mine"}


def test_train_says_when_it_repeats_and_replaces_with_overwrite(
    world, vocabulary, tmp_path, capsys
):
    vocabulary.save(tmp_path / "words.json")
    out = tmp_path / "out"
    command = ("train", "--data", world.root, "--out", out, "--vocabulary", tmp_path / "words.json")
    assert not run(*command, "--epochs", 1)
    assert not run(*command, "--epochs", 1)
    assert capsys.readouterr().err.count("nothing is trained") == 1
    assert run(*command, "--epochs", 2) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert not run(*command, "--epochs", 2, "--overwrite")
    assert Detectors.load(out).settings.epochs == 2


def test_a_log_file_gets_progress_lines_and_json_gets_none(world, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.modules["gqa_engine.reporting"], "LOG_SECONDS", 0)
    assert not run("train", "--data", world.root, "--out", tmp_path, "--epochs=1", "--device=cpu")
    log = capsys.readouterr().err
    assert "Training regions detectors on 48 images" in log
    assert "Training heads: 2 of 4" in log
    assert not run("score", tmp_path, "--data", world.root, "--json")
    assert json.loads(capsys.readouterr().out)["images"] == 12


def test_help_lists_every_setting_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "gqa_detect", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    shown, imported = done.stdout, done.stderr.split()
    assert "tyro" in imported
    assert "torch" not in imported
    flags = [f"--{field.name}" for field in fields(DetectorSettings)]
    flags += [f"--photos.{field.name}" for field in fields(PhotoSettings)]
    assert [flag for flag in flags if flag.replace("_", "-") not in shown] == []


def test_score_takes_a_file_of_graphs(world, capsys):
    true = world.scene_graphs_file("val")
    assert not run("score", "--scene-graphs", true, "--data", world.root, "--json")
    scores = json.loads(capsys.readouterr().out)
    assert (scores["source"], scores["images"], scores["box_recall"]) == ("external", 12, 100)
    assert {rows["recall"] for rows in scores["rows"].values()} == {100}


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
        ("score --data {data}", "either a folder of detectors or --scene-graphs"),
        ("train --data {data} --out {tmp}/d --source magic", "no source 'magic'"),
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
    assert run(*(word.format(**places) for word in command.split())) == 2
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


def test_simple_mistakes_are_reported_before_torch_is_imported(trained, world, tmp_path):
    (tmp_path / "counts.csv").write_text("name,count\ndog,3\n")
    data = f"--data {world.root}"
    mistakes = {
        f"train {data} --out d --magic": "Unrecognized",
        f"train {data} --out d --device gpu": "--device gpu is unknown",
        f"train {data} --out d --splits testdev": "no scene graphs",
        f"train {data} --out d --vocabulary absent.json": "absent.json",
        f"train {data} --out {tmp_path}": "holds no detectors",
        "train --data absent --out d": "absent",
        "train --out d --pretrained.names counts.csv": "more than one column",
        f"predict absent {data} --images 0 --out g.json": "holds no detectors",
        f"predict {trained} {data} --images 0 --out counts.csv": "exists",
        f"predict {trained} --photos absent.jpg --out g.json": "absent.jpg",
        f"predict {trained} --photos . --out g.json": "holds no photos",
        f"score {trained} {data} --boxes absent.json": "absent.json",
        f"score --scene-graphs absent.json {data}": "absent.json",
        f"weights {trained}": "no pretrained heads",
    }
    script = f"""
import contextlib, io, sys
from gqa_detect.cli import main
for line, message in {mistakes}.items():
    with contextlib.redirect_stderr(io.StringIO()) as errors, contextlib.suppress(SystemExit):
        main(line.split())
    assert message in errors.getvalue(), (line, errors.getvalue())
    assert "torch" not in sys.modules, line
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
