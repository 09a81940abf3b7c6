import json

import pytest
from gqa_data import (
    DataError,
    iter_attentions,
    read_ids,
    read_predictions,
    write_attentions,
    write_predictions,
)
from hypothesis import given, settings
from hypothesis import strategies as st

ANSWERS = {"007": "café", "8": "question_id"}
ARRAY = [{"questionId": key, "prediction": answer} for key, answer in ANSWERS.items()]
LLAVA = [{"question_id": k, "prompt": "?", "text": a, "metadata": {}} for k, a in ANSWERS.items()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n")]
)
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ARRAY),
        json.dumps(ARRAY + ARRAY, indent=2),
        json.dumps(ANSWERS),
        json.dumps(ANSWERS, indent=2),
        "\n".join(map(json.dumps, LLAVA)),
        "\n" + "\n\n".join(map(json.dumps, ARRAY)) + "\n",
    ],
)
def test_every_form_gives_the_same_predictions(path, text, encoding, newline):
    path.write_text(text, encoding=encoding, newline=newline)
    assert read_predictions(path) == ANSWERS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"1": "yes", "1": "no"}', "'1' has two predictions, 'yes' and 'no'"),
        ('[{"questionId": "1", "output": "no"}]', "fields are `questionId`, `output`"),
        ('[{"questionId": null, "prediction": "no"}]', "record 1: has no id in `questionId`"),
        (json.dumps([ARRAY[0], {"questionId": "1"}]), "record 2: has no `prediction`"),
        ('[{"questionId": "1", "prediction": ["a", "b"]}]', "not one answer.*`prediction.0`"),
        ('{"question_id": "1", "text": "no"}\n{"question_id": "2", "te', "line 2: .*truncated"),
        ('{"1": {"imageId": "1", "question": "Who?"}}', "holds questions.*expected predictions"),
    ],
)
def test_bad_predictions_are_named(path, text, cause):
    path.write_text(text)
    with pytest.raises(DataError, match=cause):
        read_predictions(path)


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.dictionaries(st.text('0129n-é"', min_size=1), st.text(), max_size=5))
def test_predictions_are_written_as_the_servers_array(tmp_path_factory, answers):
    path = tmp_path_factory.getbasetemp() / "submission.json"
    write_predictions(path, answers.items())
    expected = [{"questionId": key, "prediction": answer} for key, answer in answers.items()]
    assert json.loads(path.read_bytes()) == expected
    assert read_predictions(path) == answers


def test_attentions_are_written_in_the_official_form(path):
    rows = [[0.0, 0.25, 0.5, 1.0, 0.75]]
    write_attentions(path, [("01", rows)])
    assert json.loads(path.read_bytes()) == [{"questionId": "01", "attention": rows}]
    assert list(iter_attentions(path)) == [("01", rows)]


@pytest.mark.parametrize(
    "text",
    ['["01", "2"]', '["01", 2]', '{"01": {"question": "Who?"}, "2": {}}', "\ufeff01 \r\n\r\n2\r\n"],
)
def test_ids_in_every_form(path, text):
    path.write_bytes(text.encode())
    assert read_ids(path) == ["01", "2"]
