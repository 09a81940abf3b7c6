"""Answers as people really save them give the clean file's score, or a message with the cause."""

import json
import math
import sys
import zipfile

import pytest
from gqa_data import Question
from gqa_eval import EvalError, check, compare, score

TRUTH = {"11": "cup", "012": "no", "0013": "t-shirt", "14": "left", "15": "red"}
GIVEN = {"11": "cup", "012": "no", "0013": "t-shirt", "14": "right", "15": "blue"}  # 60%
OFFICIAL = {
    key: {"imageId": "n1", "question": f"What is thing {key}?", "answer": answer}
    for key, answer in TRUTH.items()
}
ARRAY = [{"questionId": key, "prediction": answer} for key, answer in GIVEN.items()]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def save(tmp_path):
    def write(content, name="answers"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_llavas_answers_get_llavas_rule(save):
    said = [{"question_id": k, "prompt": "?", "text": f"{a.title()}."} for k, a in GIVEN.items()]
    scores = score(OFFICIAL, save(lines(said)))
    assert (scores.accuracy, scores.rule, scores.form) == (60, "llava", "LLaVA")
    assert scores.table().startswith("Accuracy 60.00 by rule llava")
    assert score(OFFICIAL, said, rule="exact").accuracy == 0
    assert compare(OFFICIAL, ARRAY, said).difference == 0


def test_the_servers_array_stays_exact_and_both_figures_lead(save):
    said = [ARRAY[0], *({**r, "prediction": r["prediction"].title()} for r in ARRAY[1:])]
    scores = score(OFFICIAL, save(said))
    assert (scores.accuracy, scores.normalized_accuracy) == (20, 60)
    first, second, *_ = scores.table().splitlines()
    assert first.startswith("Accuracy 20.00 by rule exact")
    assert second.startswith("Accuracy 60.00 by rule normalize")
    assert "rule normalize" not in score(OFFICIAL, ARRAY).table()
    assert "60.00 and 60.00 by rule normalize" in compare(OFFICIAL, said, ARRAY).table()


ASKED = [(key, record["question"]) for key, record in OFFICIAL.items()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines({"question_id": k, "image": "n1.jpg", "text": q} for k, q in ASKED), "`text` is"),
        (
            lines({"question_id": k, "text": f"{q}\nBe brief."} for k, q in ASKED),
            "`text` holds the",
        ),
        (
            [{"question_id": k, "image": "1", "question": q, "answer": "no"} for k, q in ASKED],
            "`question` is",
        ),
        ({"questions": [{"questionId": k, **r} for k, r in OFFICIAL.items()]}, "holds questions"),
        (OFFICIAL, "holds questions"),
        ([{"questionId": k, "prediction": n} for n, k in enumerate(TRUTH)], "holds numbers"),
    ],
)
def test_a_field_that_holds_no_answers_is_refused(save, content, cause):
    with pytest.raises(EvalError, match=cause):
        score(OFFICIAL, save(content))


COLUMNS = {"questionId": list(GIVEN), "prediction": list(GIVEN.values())}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines({**r, "score": math.nan} for r in ARRAY), id="NaN in lines"),
        pytest.param([{**r, "score": -math.inf} for r in ARRAY], id="infinity in an array"),
        pytest.param({k: dict(enumerate(v)) for k, v in COLUMNS.items()}, id="pandas' default"),
        pytest.param({"columns": list(COLUMNS), "data": list(GIVEN.items())}, id="pandas' split"),
        pytest.param(dict(enumerate(ARRAY)), id="pandas' index"),
        pytest.param(COLUMNS, id="columns"),
        pytest.param({"model": "mine", "seeds": [1], "results": ARRAY}, id="beside settings"),
        pytest.param([{**r, "questionId": int(r["questionId"])} for r in ARRAY], id="numbers"),
        pytest.param([{**r, "questionId": float(r["questionId"])} for r in ARRAY], id="floats"),
        pytest.param({str(int(key)): answer for key, answer in GIVEN.items()}, id="lost zeros"),
    ],
)
def test_a_saved_variant_scores_as_the_clean_file(save, content):
    assert score(OFFICIAL, save(content)).accuracy == 60


def write_workbook(path, rows):
    """The least that a reader needs of an .xlsx file."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    cells = (
        "".join(cell(f"{column}{number}", value) for column, value in zip("AB", row, strict=False))
        for number, row in enumerate(rows, 1)
    )
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="1" Type="{kinds}/%s" Target="%s"/></Relationships>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link % ("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link % ("worksheet", "worksheets/1.xml"))
        sheets = '<sheets><sheet name="a" sheetId="1" r:id="1"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kinds}">{sheets}</workbook>')
        data = "".join(f"<row>{row}</row>" for row in cells)
        book.writestr(
            "xl/worksheets/1.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
        )


def test_a_workbook_is_read(tmp_path):
    pytest.importorskip("python_calamine")
    rows = [("questionId", "prediction"), (11, "cup"), (12, "no"), (13.0, 2), (14,), (15, "red")]
    write_workbook(tmp_path / "answers.xlsx", rows)
    scores = score(OFFICIAL, tmp_path / "answers.xlsx")
    assert (scores.accuracy, scores.empty_predictions, scores.restored_ids) == (60, 1, 2)
    assert "is an Excel workbook" in check(OFFICIAL, tmp_path / "answers.xlsx").problems[0]
    with pytest.raises(EvalError, match="is an Excel workbook"):
        score(tmp_path / "answers.xlsx", ARRAY)


def test_a_workbook_without_the_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    write_workbook(tmp_path / "answers.xlsx", [])
    with pytest.raises(EvalError, match=r"gqa-eval\[xlsx\]"):
        score(OFFICIAL, tmp_path / "answers.xlsx")


def test_questions_that_lost_their_zeros_are_matched_and_the_cause_is_named(save):
    questions = save({str(int(key)): record for key, record in OFFICIAL.items()}, "questions")
    scores = score(questions, ARRAY)
    assert scores.accuracy == 60
    assert "2 ids whose leading zeros" in scores.table()
    assert score(questions, ARRAY, ids=["012", "14"]).accuracy == 50


def test_another_splits_ids_are_not_taken_for_ids_with_zeros():
    questions = [Question(key, "n1", "Is it?", "yes") for key in ("21", "22", "23")]
    submission = {"021": "no", "024": "no", "21": "yes", "22": "yes", "23": "yes"}
    assert score(questions, submission).accuracy == 100
    with pytest.raises(EvalError, match="no prediction for 2 of 3"):
        score(questions, {"021": "yes", "024": "no", "23": "yes"})


def test_one_number_for_two_ids_is_accepted_only_if_their_answers_agree():
    said = [{"questionId": 1, "prediction": "yes"}, {"questionId": 1, "prediction": "no"}]
    questions = [Question(key, "n1", "Is it?", "yes") for key in ("01", "1")]
    assert score(questions, said).accuracy == 50
    questions[1].answer = "no"
    with pytest.raises(EvalError, match=r"leading zeros, and 1 may be any of \('01', '1'\)"):
        score(questions, said)


def test_a_subset_of_numeric_ids(save):
    assert score(OFFICIAL, ARRAY, ids=save([11, 13, 14, 15], "ids")).accuracy == 50
    assert score(OFFICIAL, ARRAY, ids=[11, 14]).accuracy == 50
    with pytest.raises(EvalError, match="13 may be any of"):
        score(OFFICIAL | {"013": OFFICIAL["11"]}, ARRAY, ids=[13])


@pytest.mark.parametrize("nothing", [None, math.nan, "", []])
def test_a_prediction_with_no_text_is_wrong_and_counted(save, nothing):
    for predictions in (GIVEN | {"11": nothing}, save(GIVEN | {"11": nothing})):
        scores = score(OFFICIAL, predictions, normalize=True)
        assert (scores.accuracy, scores.empty_predictions) == (40, 1)
        assert "1 prediction with no text" in scores.table()


@pytest.mark.parametrize("option", ["rule", "normalize"])
def test_a_function_is_a_rule(option):
    def sideless(answer):
        return answer.replace("right", "left")

    scores = score(OFFICIAL, GIVEN, **{option: sideless})
    assert (scores.accuracy, scores.rule) == (80, "function sideless")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: score(OFFICIAL, None), "give a path, a mapping or records"),
        (lambda: score(OFFICIAL, ["cup", "no"]), "record 1 is 'cup', with no fields"),
        (lambda: score(None, GIVEN), "expected the path of a file"),
        (lambda: score(GIVEN, OFFICIAL), "expected GQA questions"),
        (lambda: score(OFFICIAL, GIVEN, choices={"11": {}}), "expected the path of a file"),
        (lambda: score(OFFICIAL, GIVEN, rule="fuzzy"), "'fuzzy' is not a rule"),
        (lambda: score(OFFICIAL, GIVEN, rule=len), "must return a string"),
        (lambda: score(OFFICIAL, GIVEN, rule="exact", normalize=True), "not both"),
        (lambda: check(OFFICIAL, ARRAY), "give its path"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(EvalError, match=cause):
        call()
