import errno
import json
import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from gqa_data import DataError, DataFolder, ObjectFeatures, Regions, write_object_features


def regions(number, count=3):
    features = np.arange(count * 6, dtype=np.float32).reshape(count, 6) + 100 * number
    return Regions(features, features[:, :4] / 2, 640 + number, 480)


@pytest.fixture
def info(tmp_path):
    """Shuffled, uneven shards, written without the package. Image n has n % 4 regions."""
    places = {}
    for shard, numbers in enumerate([[5, 1, 3], [4], [2, 6]]):
        features, boxes = np.full((len(numbers), 4, 6), np.nan), np.zeros((len(numbers), 4, 4))
        for row, n in enumerate(numbers):
            image = regions(n, n % 4)
            features[row, : n % 4], boxes[row, : n % 4] = image.features, image.boxes
            place = {"objectsNum": n % 4, "file": shard, "idx": row}
            places[f"0{n}"] = {"width": image.width, "height": 480, **place}
        with h5py.File(tmp_path / f"gqa_objects_{shard}.h5", "w") as file:
            file["features"], file["bboxes"] = features, boxes
    path = tmp_path / "gqa_objects_info.json"
    path.write_text(json.dumps(dict(sorted(places.items()))))
    return path


def edit(info, image_id, **changes):
    places = json.loads(info.read_text())
    places[image_id].update(changes)
    info.write_text(json.dumps(places))


def assert_same(got, expected):
    np.testing.assert_array_equal(got.features, expected.features, strict=True)
    np.testing.assert_array_equal(got.boxes, expected.boxes, strict=True)
    assert (got.width, got.height) == (expected.width, expected.height)


def test_shuffled_uneven_shards_reach_the_right_image(info):
    with ObjectFeatures(info) as features:
        assert (len(features), features.dim, features.count("06")) == (6, 6, 2)
        for n in range(1, 7):
            assert_same(features[f"0{n}"], regions(n, n % 4))
        with pickle.loads(pickle.dumps(features)) as copy:
            assert_same(copy["03"], regions(3))


def test_an_image_without_features_is_named(info):
    features = ObjectFeatures(info)
    assert "1" not in features
    with pytest.raises(DataError, match="image '1' has no features"):
        features["1"]


def test_nan_features_are_named(info):
    edit(info, "01", objectsNum=2)
    with ObjectFeatures(info) as features, pytest.raises(DataError, match=r"_0.h5.*'01'.*NaN"):
        features["01"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objectsNum": 5}, "'02': objectsNum 5 is past the 4 rows of gqa_objects_2.h5"),
        ({"idx": 2}, "'02': idx 2 is past the 2 images"),
        ({"idx": -1}, "'02'.*>= 0"),
        ({"file": 3}, "gqa_objects_3.h5: this shard is missing"),
        ({"file": "../0"}, "'02'.*Expected `int`"),
    ],
)
def test_an_inconsistent_info_file_is_refused_on_opening(info, change, cause):
    edit(info, "02", **change)
    with pytest.raises(DataError, match=cause):
        ObjectFeatures(info)


def test_a_bad_shard_is_refused_on_opening(info):
    shard = info.with_name("gqa_objects_1.h5")
    shard.write_bytes(shard.read_bytes()[:-8])
    with pytest.raises(DataError, match=r"_1.h5: is truncated"):
        ObjectFeatures(info)
    shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="Git LFS"):
        ObjectFeatures(info)
    with h5py.File(shard, "w") as file:
        file["features"] = np.zeros((1, 6, 7, 7))
    with pytest.raises(DataError, match="not its spatial ones"):
        ObjectFeatures(info)


@pytest.mark.parametrize(("sizes", "expected"), [(2, [2, 2, 1]), ([3, 1, 9], [3, 1, 1])])
def test_the_writer_makes_the_official_padded_layout(tmp_path, sizes, expected):
    images = {str(n): regions(n, 4 * n) for n in range(5)}
    write_object_features(tmp_path / "objects", images.items(), shard_sizes=sizes, rows=25)
    with DataFolder(tmp_path).object_features() as features:
        for image_id, image in images.items():
            assert_same(features[image_id], image)
    for number, count in enumerate(expected):
        with h5py.File(tmp_path / f"objects/gqa_objects_{number}.h5") as file:
            assert file["features"].shape == (count, 25, 6)
            assert not file["features"][:, 16:].any()


def test_a_failed_write_leaves_the_earlier_features(info):
    before = {path.name: path.read_bytes() for path in info.parent.iterdir()}
    with pytest.raises(DataError, match="no room for image '2'"):
        write_object_features(
            info.parent, [(str(n), regions(n)) for n in range(3)], shard_sizes=[1, 1]
        )
    assert {path.name: path.read_bytes() for path in info.parent.iterdir()} == before


def test_new_features_replace_all_earlier_shards_and_name_their_extractor(info):
    assert ObjectFeatures(info).extractor is None
    earlier = info.with_name("gqa_objects_1.h5").read_bytes()
    images = {"1": regions(1, 2), "2": regions(2, 30), "3": regions(3, 1)}
    write_object_features(info.parent, images.items(), shard_sizes=2, rows=4, extractor="VinVL é")
    with ObjectFeatures(info) as features:
        assert features.extractor == "VinVL é"
        assert sorted(info.parent.iterdir()) == sorted(features.files)
        for image_id, image in images.items():
            assert_same(features[image_id], image)
    info.with_name("gqa_objects_1.h5").write_bytes(earlier)
    with pytest.raises(DataError, match="extractors 'VinVL é' and 'unnamed'"):
        ObjectFeatures(info)


FULL_DISK = """
import resource, sys
import numpy as np
from gqa_data import Regions, command, write_object_features

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
image = Regions(np.ones((36, 2048), np.float32), np.ones((36, 4), np.float32), 9, 9)
with command("write"):
    write_object_features(sys.argv[1], ((str(n), image) for n in range(60)), shard_sizes=60)
"""


@pytest.mark.parametrize("room", [0, 3_000_000, 19_000_000])
def test_a_full_disk_gives_one_line_and_leaves_the_earlier_features(info, room):
    pytest.importorskip("resource")
    before = {path.name: path.read_bytes() for path in info.parent.iterdir()}
    arguments = [sys.executable, "-B", "-c", FULL_DISK, info.parent, str(room)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert os.strerror(errno.EFBIG) in line
    assert {path.name: path.read_bytes() for path in info.parent.iterdir()} == before
