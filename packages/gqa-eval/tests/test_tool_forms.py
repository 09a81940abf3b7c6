"""The same six answers in each tool's form. Expected scores are worked by hand from its rule."""

import csv
import io
import json

import pytest
from gqa_data import ANSWER_FORMS, DataError, Question, read_predictions
from gqa_eval import RULES, EvalError, compare, score

#        id    image  truth       prediction   first rule that accepts it
CASES = [
    ("011", "n1", "no", "no"),  # exact
    ("12", "n2", "red", "Red"),  # lowercase
    ("013", "n1", "keyboard", "Keyboard."),  # llava
    ("14", "n1", "yes", "Yes!"),  # no-punctuation
    ("15", "n2", "ocean", "The ocean"),  # vqa
    ("16", "n3", "man", "woman"),  # none, though it holds the truth as a substring
]
QUESTIONS = [Question(key, image, f"What is {key}?", truth) for key, image, truth, _ in CASES]
NTH = ["n1_1", "n2_1", "n1_2", "n1_3", "n2_2", "n3_1"]


def records(make):
    return [make(row, key, truth, said) for row, (key, _, truth, said) in enumerate(CASES)]


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def delimited(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


LMMS = records(lambda n, k, t, s: {"doc_id": n, "target": t, "filtered_resps": s})
OLD_LMMS = records(
    lambda n, k, t, s: {"doc_id": 9, "doc": {"id": k}, "target": t, "filtered_resps": [s]}
)
VLMEVALKIT = records(lambda n, k, t, s: {"index": NTH[n], "answer": t, "prediction": s})
CAMBRIAN = records(
    lambda n, k, t, s: {"question_id": n, "prompt": "?", "answer": s, "gt_answer": t}
)
QWEN = records(lambda n, k, t, s: {"questionId": k, "answer": s, "annotation": t})
VIPER = records(
    lambda n, k, t, s: {
        "result": {"no": False, "Yes!": True}.get(s, s),
        "answer": t,
        "code": 'def f():\n    return "x"',
        "id": int(k),
        "query": "?",
    }
)
FILES = [
    ("LLaVA", lines(records(lambda n, k, t, s: {"question_id": k, "text": s})), 3),
    ("lmms-eval", lines(LMMS[::-1]), 4),
    ("lmms-eval", lines(OLD_LMMS), 4),
    ("lmms-eval", json.dumps({"args": {}, "logs": OLD_LMMS, "time": "now"}, indent=1), 4),
    ("VLMEvalKit", delimited(VLMEVALKIT, "\t"), 2),
    (
        "LAVIS",
        json.dumps(records(lambda n, k, t, s: {"question_id": int(k), "pred_ans": s, "gt_ans": t})),
        5,
    ),
    ("InternVL", json.dumps([{"question": "?", **record} for record in QWEN]), 3),
    ("Qwen-VL", json.dumps(QWEN), 5),
    (
        "Prismatic",
        json.dumps(
            {
                k: {"question_id": int(k), "model_output": s, "ground_truth_answer": t}
                for k, _, t, s in CASES
            }
        ),
        4,
    ),
    ("Cambrian", lines(CAMBRIAN), 3),
    ("mac-network", json.dumps(records(lambda n, k, t, s: {"question_id": k, "answer": s})), 1),
    ("ViperGPT", delimited(VIPER), 5),
]
OWN = records(lambda n, k, t, s: {"qid": k, "answer": t, "output": s})


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "answers").write_bytes(text.encode(encoding))
        return tmp_path / "answers"

    return write


@pytest.mark.parametrize(("tool", "text", "correct"), FILES, ids=[tool for tool, *_ in FILES])
def test_each_tools_file_gets_its_own_rule(save, tool, text, correct):
    scores = score(QUESTIONS, save(text))
    assert (scores.form, scores.correct) == (tool, correct)
    assert f"by rule {scores.rule} " in scores.table().splitlines()[0]
    assert score(QUESTIONS, save(text), rule="vqa").correct == 5
    assert compare(QUESTIONS, save(text), QWEN).difference == 0


def test_every_form_is_tried_here_and_names_a_rule():
    assert {form.tool for form in ANSWER_FORMS} == {None, *(tool for tool, *_ in FILES)}
    assert {form.rule for form in ANSWER_FORMS} <= RULES.keys()


@pytest.mark.parametrize(
    ("truth", "said", "matches"),
    [
        ("t-shirt", "a T shirt.", True),
        ("2", "Two", True),
        ("1000", "1,000", True),
        ("1.5", "15", False),
        ("a", "", False),
        ("tie", "the tie and hat", False),
    ],
)
def test_vqas_rule(truth, said, matches):
    assert score([Question("1", "1", "?", truth)], {"1": said}, rule="vqa").correct == matches


@pytest.mark.parametrize("rows", [LMMS, VLMEVALKIT, CAMBRIAN])
def test_positions_are_checked_against_the_stated_truth(rows):
    assert score(QUESTIONS, rows[2:], ids=["013", "16"], rule="vqa").accuracy == 50
    with pytest.raises(EvalError, match=r"is a position.* has the answer '\w+' there, not 'no'"):
        score(QUESTIONS[::-1], rows)
    with pytest.raises(EvalError, match="has no question there"):
        score(QUESTIONS[:5], rows)


def test_positions_are_not_given_out_as_ids(save):
    with pytest.raises(DataError, match="`doc_id` holds positions"):
        read_predictions(save(lines(LMMS)))


def test_the_stated_truth_tells_two_ids_with_one_number_apart():
    questions = [Question("01", "1", "?", "yes"), Question("1", "1", "?", "no")]
    rows = [{"question_id": 1, "pred_ans": "no", "gt_ans": truth} for truth in ("no", "yes")]
    assert [result.correct for result in score(questions, rows).results] == [False, True]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (json.dumps(OWN), "utf-8"),
        (lines(OWN), "utf-8-sig"),
        (delimited(OWN), "utf-8"),
        (delimited(OWN, ";"), "utf-8-sig"),
        ("My model\r\n\r\n" + delimited(OWN, "\t") + "\t\t\r\n", "utf-8"),
    ],
)
def test_any_table_works_once_its_fields_are_named(save, text, encoding):
    with pytest.raises(
        EvalError, match=r"`qid`, `answer`, `output`.*--id-field and --answer-field"
    ):
        score(QUESTIONS, save(text, encoding))
    fields = {"id_field": "qid", "answer_field": "output"}
    scores = score(QUESTIONS, save(text, encoding), **fields)
    assert (scores.correct, scores.rule, scores.form) == (1, "exact", None)
    assert compare(QUESTIONS, save(text, encoding), QWEN, **fields).difference == 0


def test_named_fields_keep_what_is_known_of_the_form():
    assert score(QUESTIONS, CAMBRIAN, id_field="question_id", answer_field="answer").correct == 3
    assert (
        score(QUESTIONS, OLD_LMMS, id_field="doc.id", answer_field="filtered_resps.0").correct == 4
    )
    extra = [{**record, "mine": record["target"].upper()} for record in LMMS]
    assert score(QUESTIONS, extra, answer_field="mine", rule="lowercase").correct == 6
    assert score(QUESTIONS, extra, answer_field="mine").rule == "exact"


def test_a_field_with_the_truth_is_refused(save):
    with pytest.raises(
        EvalError, match="true answers in ViperGPT's form; the model's are in `result`"
    ):
        score(QUESTIONS, VIPER, id_field="id", answer_field="answer")
    questions = [Question(str(n), "1", "?", "yes") for n in range(50)]
    rows = [{"questionId": q.id, "answer": "yes", "mine": "yes"} for q in questions]
    with pytest.raises(EvalError, match="`answer` holds the true answers"):
        score(questions, rows, answer_field="answer")
    assert score(questions, rows, answer_field="mine").accuracy == 100


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("qid,out\n12,red", "has no field `output`; its fields are `qid`, `out`"),
        ("qid,output\n12,red, I think", "row 2 has 3 cells under 2 names"),
        ("qid,output\n12,red\n14", "row 3 has 1 cells"),
        ('qid,output\n12,"red', "line 2: .*quotes"),
        ("qid,output,output\n12,red,blue", "two columns named 'output'"),
        ("qid,output\n0,no\n1,red", r"its ids are \('0', '1'\)"),
        ("qid,output\n", "it is empty"),
        ("red\nblue\n", "neither JSON nor a table"),
    ],
)
def test_a_bad_table_is_named(save, text, cause):
    with pytest.raises(EvalError, match=cause):
        score(QUESTIONS, save(text), id_field="qid", answer_field="output", partial=True)
