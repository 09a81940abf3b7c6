"""One small world, drawn once for all of this package's tests."""

import json

import pytest
from gqa_toy import ToySettings, write_world


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "world"
    write_world(folder, ToySettings(images=150, seed=3))
    return folder


@pytest.fixture(scope="session")
def drawn_questions(drawn):
    """Train's and val's `_all` questions as plain JSON."""
    questions = drawn / "questions"
    files = [*questions.glob("train_all_questions/*.json"), questions / "val_all_questions.json"]
    return {k: v for file in sorted(files) for k, v in json.loads(file.read_bytes()).items()}


@pytest.fixture(scope="session")
def drawn_graphs(drawn):
    files = sorted(drawn.glob("sceneGraphs/*.json"))
    return {k: v for file in files for k, v in json.loads(file.read_bytes()).items()}
