"""Telling another extractor's features from those of training."""

import msgspec
import numpy as np
import pytest
from gqa_data import DataFolder, Regions, read_scene_graphs
from gqa_detect import DetectError, FeatureStatistics

CHANGES = {
    "permuted": lambda x: x[:, np.random.default_rng(0).permutation(x.shape[1])],
    "larger": lambda x: 3 * x,
    "smaller": lambda x: x / 3,
    "unit length": lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    "each dimension rescaled": lambda x: x * np.random.default_rng(0).lognormal(0, 1.5, x.shape[1]),
}


def extract(images, seed, regions=12):
    """A ReLU layer over random inputs, with a bias of its own for each dimension."""
    bias = np.random.default_rng(99).normal(0, 0.7, 512)
    inputs = np.random.default_rng(seed).normal(size=(images, regions, 512))
    return np.maximum(inputs + bias, 0).astype(np.float32)


@pytest.fixture(scope="module")
def statistics():
    stored = msgspec.json.encode(FeatureStatistics.fit(extract(50, seed=0)))
    return msgspec.json.decode(stored, type=FeatureStatistics)


def refused(statistics, images):
    count = 0
    for features in images:
        try:
            statistics.check("image", features)
        except DetectError:
            count += 1
    return count


@pytest.mark.parametrize("regions", [0, 1, 3, 12, 100])
def test_new_images_of_the_same_extractor_pass(statistics, regions):
    assert refused(statistics, extract(200, seed=1, regions=regions)) == 0


@pytest.mark.parametrize("change", CHANGES)
def test_each_image_of_another_extractor_is_refused(statistics, change):
    assert refused(statistics, map(CHANGES[change], extract(50, seed=1))) == 50


def test_too_few_training_images_check_the_width_alone():
    (image,), statistics = extract(1, seed=1), FeatureStatistics.fit(extract(7, seed=0))
    assert [refused(statistics, [x]) for x in (9 * image, image[:, :100])] == [0, 1]


def test_a_long_run_survives_one_odd_image_but_not_a_foreign_shard(statistics):
    def stream(odd):
        images = enumerate(extract(300, seed=1))
        boxes = np.zeros((12, 4), np.float32)
        return ((str(i), Regions(0 * x if i in odd else x, boxes, 1, 1)) for i, x in images)

    assert len(list(statistics.checked(stream({150})))) == 300
    with pytest.raises(DetectError, match="image 151's features"):
        list(statistics.checked(stream(range(150, 170))))


@pytest.mark.real_data
def test_real_features(shared_data):
    data = DataFolder(shared_data / "gqa-en")
    with data.object_features() as features:
        own = {image_id: features[image_id].features for image_id in features.image_ids}
    with DataFolder(shared_data / "../other-tools/features/other_extractor").object_features() as f:
        other = [f[image_id].features for image_id in f.image_ids]
    training = read_scene_graphs(data.scene_graphs_file("train"))
    statistics = FeatureStatistics.fit(own[image_id] for image_id in training)
    for regions in (1, 10, 36):
        assert refused(statistics, (x[:regions] for x in own.values())) == 0
    assert refused(statistics, other) == len(other) == 5
    for name, change in CHANGES.items():
        assert refused(statistics, map(change, own.values())) == len(own) == 668, name
