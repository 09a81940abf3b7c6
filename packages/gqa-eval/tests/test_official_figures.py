"""LLaVA-1.5-13B's published testdev answers, against figures that were computed elsewhere."""

import re

import pytest
from gqa_eval import score

pytestmark = pytest.mark.real_data
LLAVA = "scoring/llava15_13b_testdev_predictions.json"
TESTDEV = "gqa-en/questions/testdev_balanced_questions.json"


def test_testdev(shared_data):
    scores = score(shared_data / TESTDEV, shared_data / LLAVA)
    assert (scores.correct, scores.questions, f"{scores.accuracy:.2f}") == (7963, 12578, "63.31")
    # The counts that the official script prints for testdev.
    assert [p.count for p in scores.steps.values()] == [237, 6395, 4266, 793, 822, 41, 20, 3, 1]


@pytest.mark.parametrize(("subset", "expected"), [("head", "61.74"), ("tail", "54.00")])
def test_gqa_ood(shared_data, subset, expected):
    ids = shared_data / f"scoring/ood_testdev_{subset}_ids.json"
    assert f"{score(shared_data / TESTDEV, shared_data / LLAVA, ids=ids).accuracy:.2f}" == expected


def test_every_figure_that_the_official_script_prints(shared_data):
    folder = shared_data / "scoring"
    scores = score(
        folder / "typed_questions.json", shared_data / LLAVA, choices=folder / "typed_choices.json"
    )
    head, *sections = (folder / "typed_expected.txt").read_text().strip().split("\n\n")
    metrics = dict(re.findall(r"(\w+): ([\d.]+)", head))
    assert (len(metrics), len(sections)) == (7, 4)
    assert {name: f"{getattr(scores, name.lower()):.2f}" for name in metrics} == metrics
    for section in sections:
        title, *lines = section.splitlines()
        parts = getattr(scores, title.split()[2])
        assert lines == [
            f"  {k}: {p.accuracy:.2f}% ({p.count} questions)" for k, p in parts.items()
        ]
