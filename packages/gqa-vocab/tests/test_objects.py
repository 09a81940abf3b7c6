import tomllib
from pathlib import Path

import pytest
from gqa_vocab import build_vocabulary


def pairs(text):
    return [tuple(pair.strip().split(">")) for pair in text.split(",")]


MERGED = pairs("""
    men>man, legs>leg, shoes>shoe, windows>window, eggs>egg, vases>vase, tennis balls>tennis ball,
    teeth>tooth, mice>mouse, geese>goose, people>person, children>child, firemen>fireman,
    leaves>leaf, knives>knife, bookshelves>bookshelf, cacti>cactus, buses>bus, taxis>taxi,
    skis>ski, menus>menu, cookies>cookie, berries>berry, canoes>canoe, mangoes>mango, hoses>hose,
    lenses>lens, wine glasses>wine glass, t-shirts>t-shirt, bunches of bananas>bunch of bananas
""")
KEPT = [
    *("glasses", "eye glasses", "sun glasses", "shorts", "cargo shorts", "pants", "jeans", "bus"),
    *("scissors", "clothes", "fries", "grass", "iris", "canvas", "hummus", "lens", "ravioli"),
    *("abdomen", "ramen", "pair of shoes", "sheep"),
]
TRUE = pairs("""
    banana>fruit, bananas>food, bus>vehicle, coffee table>table, coffee table>furniture,
    dog>animal, tiger>animal, alligator>animal, man>person, diver>person, fireman>person,
    boots>clothes, jeans>clothing, carrot>vegetable, rose>flower, teddy bear>toy, toy train>toy,
    stuffed pepper>food, rubber boot>clothes, pizza slice>pizza, slice of lemon>fruit,
    herd of sheep>animal, cup of tea>cup, tea-pot>pot, hash browns>food, brown_cow>animal
""")
FALSE = pairs("""
    dog>sausage, cat>woman, table>food, man>animal, plate>bag, banana>herb, teddy bear>animal,
    teddy bear>bear, toy train>vehicle, wooden horse>animal, hot dog>dog, hot dog>person,
    tiger>person, shadow>person, diver>bird, rose>wine, grass>food, beer>food, car>container,
    dvd player>person, cup of tea>tea, salt and pepper>vegetable, sofa>couch, couch>sofa,
    dogs>dog, girl>woman, cookie>cake
""")


@pytest.mark.parametrize(("plural", "singular"), MERGED + [(name, name) for name in KEPT])
def test_singulars_need_no_help_from_the_list(plural, singular):
    assert build_vocabulary([plural]).singular(plural) == singular
    assert build_vocabulary([singular]).singular(singular) == singular


def test_a_listed_look_alike_does_not_capture_a_plural():
    vocabulary = build_vocabulary(["glass", "glasses", "short", "shorts", "can", "canes"])
    assert [vocabulary.singular(name) for name in ("glasses", "shorts", "canes")] == [
        "glasses",
        "shorts",
        "cane",
    ]


@pytest.fixture(scope="module")
def vocabulary():
    return build_vocabulary(name for pair in TRUE + FALSE for name in pair)


@pytest.mark.parametrize(("name", "hypernym"), TRUE)
def test_true_hypernyms(vocabulary, name, hypernym):
    assert hypernym in vocabulary.object_hypernyms(name)


@pytest.mark.parametrize(("name", "other"), FALSE)
def test_false_hypernyms(vocabulary, name, other):
    assert other not in vocabulary.object_hypernyms(name)


@pytest.mark.parametrize(
    ("names", "hypernyms"),
    [
        (["poodle"], ()),
        (["poodle", "animal", "dog"], ("dog", "animal")),
        (["poodle", "animals"], ("animals",)),
        (["poodle", "animals", "animal"], ("animal",)),
        (["poodles", "mammal"], ("mammal",)),
    ],
)
def test_hypernyms_come_from_the_list_nearest_first(names, hypernyms):
    assert build_vocabulary(names).object_hypernyms("poodle") == hypernyms


def test_other_languages_pass_through():
    names = ["uomo", "uomini", "caffè", "犬", "кошки", "gato", "gatos", "autobus"]
    vocabulary = build_vocabulary(names)
    assert {name: vocabulary.singular(name) for name in names} == {
        **{name: name for name in names},
        "gatos": "gato",
    }
    assert not any(map(vocabulary.object_hypernyms, names))


def test_odd_labels_are_kept_as_they_are():
    names = ["-", "_", "s", "of", "dog.n.99", "a of", "4", "dog-", "of of of", "(", "dog n"]
    vocabulary = build_vocabulary(names, names, names)
    assert [vocabulary.singular(name) for name in names] == names
    assert set(vocabulary.attributes) == set(vocabulary.predicates) == set(names)


def test_most_unseen_names_get_their_category():
    lists = tomllib.loads(Path(__file__).with_name("unseen.toml").read_text())
    wanted = {name.strip(): kind for kind, names in lists.items() for name in names.split(",")}
    vocabulary = build_vocabulary([*wanted, *lists])
    found = sum(kind in vocabulary.object_hypernyms(name) for name, kind in wanted.items())
    print(f"{found} of {len(wanted)}")
    assert found >= 0.9 * len(wanted)
