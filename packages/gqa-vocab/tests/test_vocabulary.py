import json
import subprocess
import sys

import pytest
from gqa_vocab import VocabError, Vocabulary, build_vocabulary


@pytest.fixture(scope="module")
def vocabulary():
    return build_vocabulary(["dogs", "animal", "caffè"], ["navy", "blue"], ["near"])


def test_case_spaces_order_and_repeats_change_nothing(vocabulary):
    messy = build_vocabulary(
        ["CAFFE\u0300", " Animal", "", "dogs ", "Dogs"], ["BLUE", "navy\t"], ["Near"]
    )
    assert json.dumps(messy.to_dict()) == json.dumps(vocabulary.to_dict())
    assert vocabulary.object_hypernyms(" DOGS ") == ("animal",)


def test_unknown_labels():
    empty = Vocabulary.empty()
    assert empty.singular("Cats") == "cats"
    assert empty.object_hypernyms("cat") == empty.attribute_hypernyms("navy") == ()
    assert empty.attribute_group("red") == "non-adjective"
    assert empty.predicate_group("near") == "other"
    assert empty.stream_of("cat") == "relations"


def test_one_string_is_not_a_list():
    with pytest.raises(VocabError, match="list of labels"):
        build_vocabulary("objects.txt")


@pytest.mark.parametrize("kind", ["objects", "attributes", "predicates"])
def test_a_label_has_a_length_limit(kind):
    assert len(getattr(build_vocabulary(**{kind: ["a " * 49 + "an"]}), kind)) == 1
    with pytest.raises(VocabError, match="longer than 100 characters"):
        build_vocabulary(**{kind: ["cup " * 26]})


def test_a_saved_vocabulary_loads_without_nltk(vocabulary, tmp_path):
    path = tmp_path / "new" / "vocabulary.json"
    vocabulary.save(path)
    assert Vocabulary.load(path) == Vocabulary.from_dict(vocabulary.to_dict()) == vocabulary
    program = (
        "import sys; sys.modules['nltk'] = None; import gqa_vocab;"
        "print(gqa_vocab.Vocabulary.load(sys.argv[1]).object_hypernyms('dog'))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path]).strip() == b"('animal',)"


def test_a_failed_save_keeps_the_older_file(vocabulary, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("disk full")

    path = tmp_path / "vocabulary.json"
    vocabulary.save(path)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        Vocabulary.empty().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert Vocabulary.load(path) == vocabulary


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 7'), "version 7"),
        (lambda text: text.replace('"spatial"', '"nearby"'), "damaged.*nearby"),
        (lambda text: text[:-9], "cut short"),
        (lambda text: "[]", "not a vocabulary"),
    ],
)
def test_bad_files_are_refused(vocabulary, tmp_path, spoil, message):
    path = tmp_path / "v.json"
    path.write_text(spoil(json.dumps(vocabulary.to_dict())))
    with pytest.raises(VocabError, match=rf"v\.json.*{message}"):
        Vocabulary.load(path)
