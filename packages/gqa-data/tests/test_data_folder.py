import json

import pytest
from gqa_data import DataError, DataFolder, shards, source_files

FILES = [
    "questions/val_balanced_questions.json",
    "questions/._val_all_questions.json",
    "questions/testdev_all_questions.json.bak",
    *(f"questions/train_all_questions/train_all_questions_{n}.json" for n in range(11)),
    "sceneGraphs/val_sceneGraphs.json",
    "eval/val_choices.json",
    "eval/train_choices/train_choices_0.json",
    "objects/gqa_objects_info.json",
    "images/n12.jpg",
    "glove/glove.6B.300d.txt",
]


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("{}")
    return DataFolder(root)


ARCHIVES = {"questions": "questions1.2", "objects": "objectFeatures"}
LAYOUTS = {
    "nested": lambda parts: parts,
    "flat": lambda parts: parts[1:],
    "flat with loose shards": lambda parts: parts[-1:],
    "each folder twice": lambda parts: [parts[0], *parts],
    "under the archives' names": lambda parts: [ARCHIVES.get(parts[0], parts[0]), *parts],
}


@pytest.fixture(params=LAYOUTS)
def data(request, tmp_path):
    names = ["/".join(LAYOUTS[request.param](name.split("/"))) for name in FILES]
    return touch(tmp_path / "i miei dati [è]", names)


def test_files_are_found_in_every_layout(data):
    assert data.splits() == ["train_all", "val_balanced"]
    assert [path.name for path in data.question_files("train_all")] == [
        f"train_all_questions_{n}.json" for n in range(11)
    ]
    assert data.scene_graphs_file("val_balanced").name == "val_sceneGraphs.json"
    assert data.scene_graphs_file("testdev") is None
    assert [path.name for path in data.choices_files("val_all")] == ["val_choices.json"]
    assert [path.name for path in data.choices_files("train")] == ["train_choices_0.json"]
    assert data.choices_files("testdev") == []
    assert data.has_features
    assert data.has_photos
    assert data.photo("n12").name == "n12.jpg"
    assert data.features_file.name == "gqa_objects_info.json"
    assert data.glove_file.name == "glove.6B.300d.txt"


def test_every_file_that_is_found_is_an_input(data):
    files = [*data.question_files("train_all"), *data.choices_files("train"), data.photo("n12")]
    for file in [*files, data.scene_graphs_file("val"), data.features_file, data.glove_file]:
        assert any(file.is_relative_to(found) for found in data.inputs())
    assert not any((data.root / "out.json").is_relative_to(found) for found in data.inputs())


@pytest.mark.parametrize("name", ["images/7.JPG", "images/images/7.jpeg", "7.JPG", "images/7.png"])
def test_photos_are_found_under_other_suffixes(tmp_path, name):
    data = touch(tmp_path, [name, "images/._7.jpg", "figure1.png"])
    assert data.photo("7").samefile(tmp_path / name)
    assert data.inputs() == [tmp_path / name if name == "7.JPG" else (tmp_path / name).parent]


def test_a_missing_split_lists_those_present(data):
    assert not data.has_split("test_all")
    with pytest.raises(DataError, match=r"no test_all_questions.json.*train_all, val_balanced"):
        data.question_files("test_all")


@pytest.mark.parametrize("number", [0, 4])
def test_a_missing_shard_is_named(data, number):
    data.question_files("train_all")[number].unlink()
    with pytest.raises(DataError, match=f"shard {number} .* is missing"):
        data.question_files("train_all")


def test_a_missing_last_shard_is_found_where_the_total_is_known(tmp_path, monkeypatch):
    data = touch(tmp_path, [*FILES[3:12], "val_all_instructions/val-00000-of-00002.parquet"])
    with pytest.raises(DataError, match=r"shard 1 .* is missing"):
        data.question_files("val_all")
    assert len(data.question_files("train_all")) == 9
    monkeypatch.setattr(shards, "_OFFICIAL_SHARD_BYTES", 1)
    with pytest.raises(DataError, match=r"shard 9 .* is missing"):
        data.question_files("train_all")


@pytest.mark.parametrize("folder", ["questions/train_all_questions", "questions"])
def test_the_balanced_questions_reveal_a_missing_last_shard(tmp_path, folder):
    names = [f"{folder}/train_all_questions_{number}.json" for number in range(3)]
    data = touch(tmp_path, names)
    for number, name in enumerate(names):
        (tmp_path / name).write_text(json.dumps({f"0{number}": {}, f"1{number}": {}}))
    balanced = tmp_path / "questions/train_balanced_questions.json"
    balanced.write_text(json.dumps({"00": {}, "02": {}}))
    assert len(data.question_files("train_all")) == 3
    (tmp_path / names[-1]).unlink()
    with pytest.raises(DataError, match=r"shard 2 .* is missing.* lack 1 of the 2 questions"):
        data.question_files("train_all")
    balanced.write_text(json.dumps({"another set": {}}))
    assert len(data.question_files("train_all")) == 2


@pytest.mark.parametrize("names", [["a.json", "b.json"], ["a_0.json", "b_1.json"]])
def test_a_folder_of_unrelated_files_is_not_read_as_shards(tmp_path, names):
    touch(tmp_path, names)
    with pytest.raises(DataError, match="not one of a series"):
        source_files(tmp_path)


@pytest.mark.parametrize("image_id", ["../secret", "..\\secret", "/secret", "C:secret", "", "a\0"])
def test_an_image_id_cannot_leave_the_folder(tmp_path, image_id):
    data = touch(tmp_path, ["images/1.jpg", "secret.jpg"])
    with pytest.raises(DataError, match="not an image id"):
        data.photo(image_id)


def test_shards_without_their_info_file_are_an_error_not_an_absence(tmp_path):
    assert not DataFolder(tmp_path).has_features
    data = touch(tmp_path, ["objects/gqa_objects_0.h5"])
    assert data.has_features
    assert not data.has_photos
    with pytest.raises(DataError, match=r"gqa_objects_info\.json"):
        data.object_features()
