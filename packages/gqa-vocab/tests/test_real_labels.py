"""GQA's own label lists. Run with -s to see the figures that the README gives."""

import tomllib
from collections import Counter
from pathlib import Path

import pytest
from gqa_vocab import build_vocabulary, read_labels

pytestmark = pytest.mark.real_data

CATEGORIES = {
    category: {name.strip() for name in names.split(",")}
    for category, names in tomllib.loads(
        Path(__file__).with_name("categories.toml").read_text()
    ).items()
}
CATEGORIES["food"] |= CATEGORIES["fruit"] | CATEGORIES["vegetable"]


@pytest.fixture(scope="module")
def lists(shared_data):
    kinds = ("objects", "attributes", "predicates")
    return [read_labels(shared_data / f"labels/{kind}.txt") for kind in kinds]


@pytest.fixture(scope="module")
def vocabulary(lists):
    return build_vocabulary(*lists)


def test_every_label_has_one_entry_and_the_groups_have_the_readmes_sizes(lists, vocabulary):
    parts = (vocabulary.objects, vocabulary.attributes, vocabulary.predicates)
    assert [sorted(part) for part in parts] == [sorted(labels) for labels in lists]
    sizes = Counter(entry.group for part in parts[1:] for entry in part.values())
    sizes["objects"] = len({entry.singular for entry in vocabulary.objects.values()})
    print(sizes)
    assert sizes == {
        "objects": 1315,
        "adjective": 453,
        "non-adjective": 164,
        "spatial": 28,
        "interaction": 272,
        "other": 10,
    }


def test_singularising_twice_changes_nothing(vocabulary):
    singulars = {entry.singular for entry in vocabulary.objects.values()}
    again = build_vocabulary(singulars)
    assert {name for name in singulars if again.singular(name) != name} == set()
    assert {name for name in singulars if vocabulary.singular(name) != name} == set()


def test_hypernyms_are_other_labels_of_the_list_and_never_mutual(vocabulary):
    for part in (vocabulary.objects, vocabulary.attributes):
        for label, entry in part.items():
            for hypernym in entry.hypernyms:
                assert vocabulary.singular(hypernym) != vocabulary.singular(label)
                assert label not in part[hypernym].hypernyms


def test_case_and_spaces_change_nothing(lists, vocabulary):
    messy = [[f" {label.upper().replace(' ', '  ')}\t" for label in part[::-1]] for part in lists]
    assert build_vocabulary(*messy) == vocabulary


@pytest.mark.parametrize(("category", "names"), CATEGORIES.items())
def test_recall(vocabulary, category, names):
    assert names <= {entry.singular for entry in vocabulary.objects.values()}
    missed = {name for name in names if category not in vocabulary.object_hypernyms(name)}
    print(f"{category}: {len(names) - len(missed)} of {len(names)}, missing {sorted(missed)}")
    assert len(missed) <= 0.05 * len(names)


@pytest.mark.parametrize("category", ["animal", "person", "vehicle", "clothes", "food"])
def test_no_name_strays_from_another_category(vocabulary, category):
    others = set().union(*CATEGORIES.values()) - CATEGORIES[category] - {"crab"}
    assert {name for name in others if category in vocabulary.object_hypernyms(name)} == set()


def test_the_pairs_are_as_many_as_were_read(vocabulary):
    """A new count means new pairs: read them, then bring the list and the README up to date."""
    lines = Path(__file__).with_name("doubtful_pairs.txt").read_text().splitlines()[1:]
    doubtful = {tuple(line.split(" > ")) for line in lines}
    pairs = [
        (e.singular, hypernym) for e in vocabulary.objects.values() for hypernym in e.hypernyms
    ]
    print(f"doubtful: {sum(pair in doubtful for pair in pairs)} of {len(pairs)} pairs;", end=" ")
    print(f"{len(doubtful)} of {len(set(pairs))} with plurals merged")
    assert doubtful <= set(pairs)
    assert len(set(pairs)) == 1534
