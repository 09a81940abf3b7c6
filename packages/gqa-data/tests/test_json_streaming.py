"""The block reader against the standard library's parser, with blocks a few bytes long."""

import json
import tracemalloc
from typing import Any
from unittest import mock

import pytest
from gqa_data import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    DataError,
    iter_json_array,
    json_reading,
    read_question_texts,
)
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
# Text made to look like the places where records are cut.
pieces = ['{"a"', "},", '"', "\\", "[", "]", "}", ",", ":", "é", " ", ',"1":{"a":', "\n"]
tricky = st.lists(st.sampled_from(pieces), max_size=5).map("".join)
values = st.recursive(
    tricky | st.integers(-9, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a") | tricky, inner),
    max_leaves=5,
)
records = values | st.fixed_dictionaries({"a": values})
layouts = st.sampled_from([{"separators": (",", ":")}, {}, {"indent": 2, "ensure_ascii": False}])


def blocks_of(size):
    return mock.patch.object(json_reading, "BLOCK_BYTES", size)


def members(path):
    return list(json_reading.iter_json_object(path, Any, "records"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("città vecchia") / "le domande.json"


@seeded
@given(st.dictionaries(tricky, records, max_size=12), layouts, st.integers(1, 90))
def test_any_object_or_array_reads_as_json_load_reads_it(path, content, layout, size):
    with blocks_of(size):
        path.write_text(json.dumps(content, **layout), encoding="utf-8")
        assert members(path) == list(content.items())
        path.write_text(json.dumps(list(content.values()), **layout), encoding="utf-8")
        assert list(iter_json_array(path, object, "records")) == list(content.values())


@pytest.mark.parametrize("size", [1, 7, 30, 4096])
def test_a_file_cut_or_missing_a_byte_is_refused_whenever_json_loads_refuses_it(path, size):
    text = '{"1":{"a":{"a":1}},"2":{"a":"},\\"3\\":{"},"3":{"a":[1,2]},"4":{"a":0}}'
    damaged = [text[:end] for end in range(len(text))]
    damaged += [text[:at] + text[at + 1 :] for at in range(len(text))]
    damaged += [text[:at] + "," + text[at:] for at in range(len(text) + 1)]
    for content in [*damaged, text + text, text[:-1] + "]"]:
        path.write_text(content)
        with blocks_of(size):
            try:
                expected = json.loads(content)
            except ValueError:
                with pytest.raises(DataError, match=r"le domande\.json"):
                    members(path)
            else:
                assert dict(members(path)) == expected


@pytest.mark.parametrize("size", [5, 4096])
def test_a_repeated_id_is_refused_within_a_block_and_across_blocks(path, size):
    path.write_text('{"07":{"a":1},"7":{"a":2},"8":{"a":2},"07":{"a":3}}')
    with blocks_of(size), pytest.raises(DataError, match="id '07' appears 2 times"):
        members(path)


def test_ids_with_equal_hashes_are_not_taken_for_repeats(path, monkeypatch):
    monkeypatch.setattr(json_reading, "hash", len, raising=False)
    path.write_text('{"1":1,"2":2}')
    assert members(path) == [("1", 1), ("2", 2)]


def test_an_error_deep_in_a_file_names_its_record_and_byte(path):
    text = json.dumps({str(n): {"imageId": "1", "question": f"q{n}"} for n in range(200)})
    with blocks_of(256):
        path.write_text(text.replace('"q150"', "150"))
        with pytest.raises(DataError, match=r"record '150': Expected `str`, got `int`.*`question`"):
            list(read_question_texts(path))
        path.write_text(text.replace('"q150"', "?"))
        with pytest.raises(DataError, match=rf"record '150'.*byte {text.index('q150') - 1}\)"):
            list(read_question_texts(path))


def test_nesting_is_limited(path):
    def nested(depth):
        return '{"1":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    path.write_text(nested(MAX_NESTING))
    assert len(members(path)) == 1
    path.write_text(nested(MAX_NESTING + 1))
    with pytest.raises(DataError, match="nested more than 64"):
        members(path)


def test_runaway_nesting_is_refused_in_a_later_block_too(path):
    good = "".join(f'"{n}":{{"a":"{"x" * 1000}"}},' for n in range(600))
    path.write_text("{" + good + '"x":{"a":' + "[" * 10**5 + "]" * 10**5 + '},"y":{"a":1}}')
    with pytest.raises(DataError, match="nested more than"):
        members(path)


def test_an_endless_record_is_refused(path):
    path.write_text('{"1":"' + "x" * (MAX_RECORD_BYTES + 1))
    with pytest.raises(DataError, match="one record is over 16 MiB"):
        members(path)


def test_the_file_is_never_held_whole(path):
    record = {"imageId": "1", "question": "Is it?", "fullAnswer": "x" * 2000}
    path.write_text(json.dumps(dict.fromkeys(map(str, range(4000)), record)))
    tracemalloc.start()
    try:
        with blocks_of(2**15):
            assert sum(1 for _ in read_question_texts(path)) == 4000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 8
    finally:
        tracemalloc.stop()
