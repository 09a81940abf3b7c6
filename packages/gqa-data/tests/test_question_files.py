import json
import subprocess
import sys

import pytest
from gqa_data import (
    MAX_QUESTION_CHARS,
    Annotations,
    DataError,
    Example,
    Groups,
    Question,
    QuestionText,
    Step,
    Types,
    read_examples,
    read_ids,
    read_question_field,
    read_question_texts,
    read_questions,
    write_questions,
)
from hypothesis import given, settings
from hypothesis import strategies as st

RECORD = {
    "imageId": "n12",
    "question": "Is the café open?",
    "answer": "no",
    "fullAnswer": "No, it is shut.",
    "isBalanced": False,
    "types": {"structural": "verify", "semantic": "attr", "detailed": "verifyAttr"},
    "groups": {"global": None, "local": "06-cafe_open"},
    "entailed": ["008"],
    "equivalent": ["007"],
    "annotations": {"question": {"2": "41"}, "answer": {}, "fullAnswer": {"1:2": "41"}},
    "semantic": [{"operation": "select", "argument": "cafe (41)", "dependencies": []}],
    "semanticStr": "select: cafe (41)",
}
QUESTION = Question(
    id="007",
    image_id="n12",
    question="Is the café open?",
    answer="no",
    full_answer="No, it is shut.",
    is_balanced=False,
    types=Types("verify", "attr", "verifyAttr"),
    groups=Groups(None, "06-cafe_open"),
    entailed=["008"],
    equivalent=["007"],
    annotations=Annotations({"2": "41"}, {}, {"1:2": "41"}),
    semantic=[Step("select", "cafe (41)", [])],
    semantic_str="select: cafe (41)",
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "q.json"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n")]
)
def test_each_reader_gives_its_view_of_a_record(path, encoding, newline):
    text = json.dumps({"007": RECORD}, indent=1, ensure_ascii=False)
    path.write_text(text + "\n", encoding=encoding, newline=newline)
    assert list(read_questions(path)) == [QUESTION]
    assert list(read_examples(path)) == [Example("007", "n12", "Is the café open?", "no", False)]
    assert list(read_question_texts(path)) == [QuestionText("007", "n12", "Is the café open?")]


def test_the_writer_uses_the_official_names_and_leaves_out_what_is_absent(path):
    write_questions(path, [QUESTION, Question("1", "2", "Why?")])
    bare = {"imageId": "2", "question": "Why?", "isBalanced": True}
    assert json.loads(path.read_bytes()) == {"007": RECORD, "1": bare}


def test_stray_spaces_and_numbers_as_text(path):
    step = {**RECORD["semantic"][0], "dependencies": ["0", 1.0]}
    record = {**RECORD, "imageId": "0012", "answer": " no ", "semantic": [step]}
    path.write_text(json.dumps({"007": record}))
    [question], [example] = read_questions(path), read_examples(path)
    assert (question.image_id, question.answer, example.answer) == ("0012", "no", "no")
    assert question.semantic[0].dependencies == [0, 1]


def test_an_unlabelled_record_with_a_numeric_image_id(path):
    path.write_text('{"01": {"imageId": 5, "question": "Who?", "note": [1]}}')
    assert list(read_questions(path)) == [Question("01", "5", "Who?", None, is_balanced=True)]


text = st.text(max_size=5)
texts = st.none() | st.lists(text, max_size=2)
any_question = st.builds(
    Question,
    text,
    text,
    text,
    answer=st.none() | text.map(str.strip),
    is_balanced=st.booleans(),
    types=st.none() | st.builds(Types, st.none() | text, st.none() | text),
    groups=st.none() | st.builds(Groups, st.none() | text),
    entailed=texts,
    annotations=st.none() | st.builds(Annotations, st.dictionaries(text, text, max_size=2)),
    semantic=st.none() | st.lists(st.builds(Step, text, text), max_size=2),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.lists(any_question | st.just(QUESTION), max_size=4, unique_by=lambda q: q.id))
def test_questions_survive_a_round_trip(tmp_path_factory, questions):
    path = tmp_path_factory.getbasetemp() / "round trip.json"
    write_questions(path, questions)
    assert list(read_questions(path)) == questions


def test_lxmert(path):
    labelled = {"question_id": "01", "img_id": "9", "sent": "Who?", "label": {"a": 0.3, "b": 1.0}}
    path.write_text(json.dumps([labelled, {"question_id": 2, "img_id": "9", "sent": "Why?"}]))
    assert list(read_examples(path)) == [Example("01", "9", "Who?", "b"), Example("2", "9", "Why?")]
    path.write_text(json.dumps([labelled, labelled]))
    with pytest.raises(DataError, match="id '01' appears 2 times"):
        list(read_question_texts(path))


ASKED = [("01", "n7", "Is it red?", "no"), ("2", "8", "Who?", "man")]
LAVIS = [
    {"image": f"{i}.jpg", "question": q, "answer": a, "question_id": k} for k, i, q, a in ASKED
]
MAC = [{"questionId": k, "imageId": i, "question": q, "answer": a} for k, i, q, a in ASKED]
LLAVA = [
    {"question_id": k, "image": f"gqa/{i}.jpg", "text": f"{q}\nUse one word.", "category": "mine"}
    for k, i, q, _ in ASKED
]


@pytest.mark.parametrize(
    ("text", "labelled"),
    [
        pytest.param(json.dumps(LAVIS, indent=1), True, id="LAVIS"),
        pytest.param(json.dumps({"questions": MAC}), True, id="mac-network"),
        pytest.param(json.dumps({"a": [{}], "questions": MAC, "z": 1}), True, id="among members"),
        pytest.param("\n".join(map(json.dumps, LLAVA)), False, id="LLaVA"),
    ],
)
def test_every_reader_takes_other_tools_questions(path, text, labelled):
    path.write_text(text, encoding="utf-8-sig")
    expected = [(k, i, q, a if labelled else None) for k, i, q, a in ASKED]
    assert list(read_questions(path)) == [Question(*fields) for fields in expected]
    assert list(read_examples(path)) == [Example(*fields) for fields in expected]
    assert list(read_question_texts(path)) == [QuestionText(*fields[:3]) for fields in expected]
    assert read_ids(path) == ["01", "2"]


def test_a_list_inside_an_object_is_streamed_past_the_limit_of_one_record(path):
    records = [{**MAC[0], "questionId": n, "note": "x" * 9000} for n in range(2000)]
    path.write_text(json.dumps({"questions": records}))
    assert sum(1 for _ in read_question_texts(path)) == 2000
    path.write_text(json.dumps({"questions": MAC})[:-1])
    with pytest.raises(DataError, match="truncated"):
        list(read_question_texts(path))


def test_loaded_json_and_any_field_are_read(path):
    assert list(read_questions({"007": RECORD})) == [QUESTION]
    assert list(read_questions(LAVIS)) == list(read_questions({"questions": MAC}))
    assert dict(read_question_field(LLAVA, "category")) == {"01": "mine", "2": "mine"}
    path.write_text(json.dumps({"007": RECORD, "8": {}}))
    assert dict(read_question_field(path, "groups.local")) == {"007": "06-cafe_open", "8": None}


@pytest.mark.parametrize("as_list", [list, str])
def test_parquet(tmp_path, as_list):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    pointers = {
        sentence: [{"objectId": position, "value": target} for position, target in pairs.items()]
        for sentence, pairs in RECORD["annotations"].items()
    }
    lists = {name: as_list(RECORD[name]) for name in ("entailed", "equivalent")}
    path = tmp_path / "val-00000-of-00001.parquet"
    row = {"id": "007", **RECORD, **lists, "annotations": pointers}
    parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    assert list(read_questions(path)) == [QUESTION]
    assert list(read_question_texts(tmp_path)) == [QuestionText("007", "n12", QUESTION.question)]

    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="truncated or damaged parquet"):
        list(read_questions(path))
    parquet.write_table(pyarrow.table({"id": ["1"], "image": [b""]}), path)
    with pytest.raises(DataError, match="no column 'imageId'"):
        list(read_questions(path))


def test_parquet_without_the_extra_names_it(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    path.write_bytes(b"PAR1")
    with pytest.raises(DataError, match=r"gqa-data\[parquet\]"):
        list(read_questions(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"PK\x03\x04", "truncated zip archive"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x89HDF\r\n", "is not JSON"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        ('{"1": {"imageId": "1", "question": "Café?"}}'.encode("cp1252"), "'1' is not UTF-8"),
        (b'{"1": {"imageId": "1", "question": "Is', "truncated"),
        (b'{"9": {"width": 1, "height": 1, "objects": {}}}', "'9'.*`imageId`; expected GQA quest"),
        (b'[{"questionId": "1", "prediction": "no"}]', "record 1.*expected GQA questions"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(DataError, match=rf"\A.*q\.json: .*{cause}.*\Z"):
        list(read_questions(path))


def test_question_length_is_limited(path):
    sizes = {"fits": MAX_QUESTION_CHARS, "long": MAX_QUESTION_CHARS + 1}
    write_questions(path, [Question(key, "1", "é" * size) for key, size in sizes.items()])
    with pytest.raises(DataError, match=r"record 'long'.*1000"):
        list(read_question_texts(path))


def test_importing_loads_no_heavy_library():
    code = "import sys, gqa_data; print({'h5py', 'PIL', 'pyarrow', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.real_data
def test_real_questions_are_written_back_as_they_were(shared_data, path):
    source = shared_data / "gqa-en/questions/testdev_balanced_questions.json"
    write_questions(path, read_questions(source))
    assert json.loads(path.read_bytes()) == json.loads(source.read_bytes())


@pytest.mark.real_data
def test_real_lxmert_questions_equal_their_official_form(shared_data):
    official = read_examples(shared_data / "gqa-it/questions/val_balanced_questions.json")
    by_id = {example.id: example for example in official}
    examples = list(read_examples(shared_data / "other-forms/lxmert_valid.json"))
    assert len(examples) == 200
    assert examples == [by_id[example.id] for example in examples]
