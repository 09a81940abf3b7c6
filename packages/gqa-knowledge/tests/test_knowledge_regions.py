"""Writing region features, and gathering them back."""

import os
from unittest.mock import patch

import numpy as np
import pytest
from gqa_data import DataFolder, Regions, write_object_features
from gqa_knowledge import KnowledgeError, RegionStore, write_regions
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file


def regions(count, dim=4, seed=0, fill=None, width=200):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, dim)).astype(np.float32)
    if fill is not None:
        features[-1, -1] = fill
    boxes = rng.uniform(-20, 220, (count, 4)).astype(np.float32)
    return Regions(features=features, boxes=boxes, width=width, height=100)


def halves(images):
    return np.concatenate([image.features for image in images]).astype(np.float16)


@pytest.fixture
def folder(tmp_path):
    images = [(str(i), regions(3, seed=i)) for i in range(4)]
    write_regions(tmp_path / "store", images, shard_bytes=48)  # two images a shard
    return tmp_path / "store"


def test_features_of_shuffled_uneven_shards_reach_the_right_image(tmp_path):
    order = np.random.default_rng(0).permutation(12).tolist()
    truth = {f"{i:03d}": regions(1 + i % 5, seed=i) for i in order}
    write_object_features(tmp_path / "gqa/objects", truth.items(), shard_sizes=[7, 1, 4], rows=6)
    with DataFolder(tmp_path / "gqa").object_features() as official:
        images = ((image_id, official[image_id]) for image_id in sorted(truth))
        write_regions(tmp_path / "store", images, shard_bytes=70)
    store = RegionStore(tmp_path / "store")
    assert store.image_ids == sorted(truth)
    wanted = [truth[store.image_ids[i]] for i in order]
    np.testing.assert_array_equal(store.gather(order), halves(wanted))
    for i, image in zip(order, wanted, strict=True):
        expected = (image.boxes / [200, 100, 200, 100]).clip(0, 1)
        np.testing.assert_allclose(store.boxes(i), expected, atol=1e-6)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(
    counts=st.lists(st.integers(0, 6), min_size=1, max_size=8),
    shard_bytes=st.integers(1, 120),
    threads=st.integers(1, 4),
    data=st.data(),
)
def test_any_batch_comes_back_into_any_buffer(tmp_path_factory, counts, shard_bytes, threads, data):
    folder = tmp_path_factory.mktemp("regions") / "store"
    images = [regions(count, seed=i) for i, count in enumerate(counts)]
    write_regions(folder, zip("abcdefgh", images, strict=False), shard_bytes=shard_bytes)
    shards = [load_file(path)["features"] for path in sorted(folder.glob("regions-*"))]
    np.testing.assert_array_equal(np.concatenate(shards), halves(images))  # no padding

    store = RegionStore(folder, threads=threads)
    assert (store.counts.tolist(), store.dim) == (counts, 4)
    batch = data.draw(st.lists(st.integers(0, len(counts) - 1), max_size=10))
    expected = halves([regions(0), *(images[i] for i in batch)])
    out = np.full((len(expected) + 2, 4), 7, np.float16)
    with patch("gqa_knowledge.region_store._BYTES_PER_THREAD", 1):
        np.testing.assert_array_equal(store.gather(batch, out), expected)
    np.testing.assert_array_equal(out, np.concatenate([expected, np.full((2, 4), 7)]))


def test_reading_needs_no_call_that_some_systems_lack(folder, monkeypatch):
    monkeypatch.delattr(os, "preadv", raising=False)
    expected = halves([regions(3, seed=3), regions(3, seed=0)])
    np.testing.assert_array_equal(RegionStore(folder).gather([3, 0]), expected)


def test_a_shard_that_is_cut_while_the_store_is_open_is_named(folder):
    store = RegionStore(folder)
    os.truncate(folder / "regions-00001.safetensors", 100)
    with pytest.raises(KnowledgeError, match=r"regions-00001.*has changed"):
        store.gather([3])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (("b", regions(2, fill=-65_520)), "'b'.*overflows float16"),
        (("b", regions(2, fill=np.nan)), "'b'.*NaN"),
        (("b", regions(2, dim=5)), "'b'.*5 wide"),
        (("b", regions(2, width=0)), "'b'.*0 x 100"),
        (("a", regions(2)), "'a' appears twice"),
    ],
)
def test_bad_regions_are_named_and_the_old_store_stays(folder, second, message):
    with pytest.raises(KnowledgeError, match=message):
        write_regions(folder, [("a", regions(2)), second], shard_bytes=1)
    assert list(folder.parent.iterdir()) == [folder]
    assert RegionStore(folder).image_ids == ["0", "1", "2", "3"]


def test_a_store_is_replaced_and_its_old_reader_notices(folder):
    old = RegionStore(folder)
    write_regions(folder, [("a", regions(1, fill=65_519))])
    assert RegionStore(folder).gather([0])[0, -1] == 65_504
    with pytest.raises(KnowledgeError, match="has changed"):
        old.gather([0])


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(KnowledgeError, match="not a region store"):
        write_regions(tmp_path, [("a", regions(1))])
    with pytest.raises(KnowledgeError, match="not a region store"):
        RegionStore(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:-2]),
        lambda path: path.write_bytes(path.with_name("regions-00000.safetensors").read_bytes()),
        lambda path: path.write_bytes(path.read_bytes()[:-20] + bytes(20)),
    ],
    ids=["missing", "cut short", "mixed up", "zeroed"],
)
def test_a_damaged_shard_is_named(folder, damage):
    damage(folder / "regions-00001.safetensors")
    with pytest.raises(KnowledgeError, match="regions-00001"):
        RegionStore(folder)


@pytest.mark.parametrize(
    ("images", "out", "message"),
    [
        ([4], None, "no image 4"),
        ([-1], None, "no image -1"),
        (["0"], None, "positions in image_ids"),
        ([0], np.empty((2, 4), np.float16), "at least 3"),
        ([0], np.empty((3, 4), np.float32), "float16"),
        ([0], np.empty((3, 8), np.float16)[:, ::2], "contiguous"),
    ],
)
def test_bad_requests_are_named(folder, images, out, message):
    with pytest.raises(KnowledgeError, match=message):
        RegionStore(folder).gather(images, out)
