import pytest
from gqa_vocab import build_vocabulary

ATTRIBUTES = {
    "adjective": ["red", "lower", "light blue", "dark brown", "long sleeved", "Light-Blue"],
    "non-adjective": ["wood", "navy", "stainless steel", "performing trick", "pulled back", "blu"],
}
PREDICATES = {
    "spatial": ["to the left of", "left of", "near", "behind", "close to", "is on the far side of"],
    "interaction": ["sitting on", "worn by", "about to hit", "contain", "leaving", "is holding"],
    "other": ["of", "taller than", "lower than", "full of", "part of", "with", "a sinistra di"],
}


@pytest.mark.parametrize(("group", "labels"), ATTRIBUTES.items())
def test_attribute_groups(group, labels):
    vocabulary = build_vocabulary(attributes=labels)
    assert [label for label in labels if vocabulary.attribute_group(label) != group] == []


@pytest.mark.parametrize(("group", "labels"), PREDICATES.items())
def test_predicate_groups(group, labels):
    vocabulary = build_vocabulary(predicates=labels)
    assert [label for label in labels if vocabulary.predicate_group(label) != group] == []


def test_attribute_hypernyms():
    expected = {
        "navy": ("blue",),
        "pale blue": ("blue",),
        "crimson": ("red",),
        "stainless steel": ("steel", "metal"),
        "steel": ("metal",),
        "denim": ("cloth",),
    }
    bare = ["blue", "red", "metal", "cloth", "white", "brown", "full", "leather"]
    bare += ["black and white", "half full", "coffee", "gold", "fake leather"]
    vocabulary = build_vocabulary(attributes=[*expected, *bare])
    found = {label: entry.hypernyms for label, entry in vocabulary.attributes.items()}
    assert found == expected | dict.fromkeys(bare, ())


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        ("objects", "dog dogs bead beads man men child children berries t-shirt"),
        ("objects", "glass fire hydrant hydrants tank"),
        ("attributes", "red Red orange wood sleeved black"),
        ("relations", "on eating left top the of and which sinistra"),
    ],
)
def test_streams(stream, words):
    names = ["dog", "beads", "man", "child", "berry", "t-shirt", "glass", "orange"]
    vocabulary = build_vocabulary(
        [*names, "fire hydrant", "tank top"],
        ["red", "orange", "glass", "wood", "long sleeved", "black and white", "on", "eating"],
        ["on", "eating", "to the left of", "on top of"],
    )
    assert [word for word in words.split() if vocabulary.stream_of(word) != stream] == []
