import json

import pytest
from gqa_vocab import Vocabulary
from gqa_vocab.cli import main

OBJECTS = {
    "animal": {"singular": "animal", "hypernyms": []},
    "polar bears": {"singular": "polar bear", "hypernyms": ["animal"]},
}
ATTRIBUTES = {
    "blue": {"group": "adjective", "hypernyms": []},
    "navy": {"group": "non-adjective", "hypernyms": ["blue"]},
}


@pytest.fixture
def labels(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("polar bears\nanimal\n")
    return path


@pytest.mark.parametrize(
    ("command", "content", "expected"),
    [
        ("objects", b"polar bears\nanimal\n", OBJECTS),
        ("objects", b"\xef\xbb\xbf Polar  Bears \r\n\r\n \r\nANIMAL\r\nanimal", OBJECTS),
        ("attributes", b"navy\rblue\r", ATTRIBUTES),
        ("predicates", b"near\n", {"near": {"group": "spatial"}}),
    ],
)
def test_json(labels, capsys, command, content, expected):
    labels.write_bytes(content)
    main([command, str(labels), "--json"])
    assert json.loads(capsys.readouterr().out) == expected


def test_table(labels, capsys):
    main(["objects", str(labels)])
    assert capsys.readouterr().out.splitlines() == [
        "label        singular    hypernyms",
        "animal       animal",
        "polar bears  polar bear  animal",
    ]


def test_build(labels, tmp_path):
    main(["build", "--objects", str(labels), "--out", str(tmp_path / "v.json")])
    assert Vocabulary.load(tmp_path / "v.json").to_dict()["objects"] == OBJECTS


def test_build_does_not_overwrite_its_input(labels):
    with pytest.raises(SystemExit, match="one of the inputs"):
        main(["build", "--objects", str(labels), "--out", str(labels)])
    assert labels.read_text() == "polar bears\nanimal\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"\n \n", "no labels"),
        ("dog".encode("utf-16"), "not UTF-8"),
        ("dog".encode("utf-16-le"), "line 1: holds a NUL"),
        ("caffè".encode("cp1252"), "not UTF-8"),
        (b'["dog", "cat"]', "line 1: looks like JSON"),
    ],
)
def test_bad_label_files_give_one_line(tmp_path, content, message):
    path = tmp_path / "bad.txt"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match=message) as stop:
        main(["objects", str(path)])
    assert "bad.txt" in stop.value.code
    assert "\n" not in stop.value.code
