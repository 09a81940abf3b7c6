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
]


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("{}")
    return DataFolder(root)


@pytest.fixture(params=["nested", "flat", "flat with loose shards"])
def data(request, tmp_path):
    keep = {"nested": 0, "flat": 1, "flat with loose shards": -1}[request.param]
    return touch(tmp_path / "i miei dati [è]", ["/".join(f.split("/")[keep:]) for f in FILES])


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
