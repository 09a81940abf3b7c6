"""The log-linear mix, its fit, and the other questions as one of its members."""

import math
from dataclasses import replace

import pytest
from gqa_challenge import Prediction, Query, Run, Submit, submit
from gqa_challenge.answerers.mix import Candidates, FittedWeights, LogLinearPooling
from gqa_challenge.answerers.mix_weights import MixExample, fit_weights
from gqa_challenge.data.questions import question_table


def test_a_kind_of_question_has_its_own_weights():
    by_kind = {"any": {"a": 1.0, "b": 1.0}, "position": {"b": -1.0}}
    fitted = [FittedWeights(("a", "b"), by_kind)]
    mix = LogLinearPooling({"a": 1, "b": 1}, {"a": None, "b": None}, floor=0, fitted=fitted)
    first = Prediction({"left": 0.6, "right": 0.4})
    second = Prediction({"right": 0.9, "left": 0.1})

    usual = mix.pool({"a": first, "b": second})
    position = mix.pool({"a": replace(first, kind="position"), "b": second})

    assert usual.probabilities["right"] == pytest.approx(0.36 / (0.36 + 0.06))
    assert position.probabilities == pytest.approx(first.probabilities)


def test_the_fit_finds_the_odds_of_a_feature():
    candidates = Candidates(["a", "b"], {"member": [0.0, 0.0], "hint": [1.0, 0.0]})
    examples = [MixExample(candidates, "name", answer) for answer in "aaab" * 500]

    weights = fit_weights(["member"], examples).of_kind("name")

    assert weights["hint"] == pytest.approx(math.log(3), abs=0.01)


def test_a_fitted_form_of_answer_adds_its_term():
    by_kind = {"any": {"a": 1.0, "the answer is plural": math.log(3)}}
    mix = LogLinearPooling({"a": 1}, {"a": None}, floor=0, fitted=[FittedWeights(("a",), by_kind)])

    mixed = mix.pool({"a": Prediction({"cow": 0.4, "yes": 0.3, "cows": 0.3})})

    assert mixed.probabilities == pytest.approx({"cows": 9 / 16, "cow": 4 / 16, "yes": 3 / 16})


@pytest.fixture(scope="module")
def blind(world, cache, tmp_path_factory):
    """A run that has the other questions and no image, with its scenes and val's questions."""
    parser = {"steps": 500, "dim": 24, "generated_questions": 500}
    flags = Submit(data=world, cache=cache, answerers="programs", knowledge="statistical")
    out = tmp_path_factory.mktemp("blind")
    run = Run.load(submit(replace(flags, out=out, parser=parser, test="val_balanced")))
    images = run.images()
    table = question_table(images.data.question_files("val_balanced"), images.cache)
    scenes = run.scenes(images, "val_balanced", table)
    return run, [scenes.scene(image) for image in table.image_ids], table


def answered(run, scenes, table):
    """Yields each question with its prediction and its true answer."""
    for scene, rows in zip(scenes, table.by_image.values(), strict=True):
        questions = table.texts(rows)
        [predictions] = run.answerer.answer([Query(scene, questions)])
        truths = [table.answers[number] for number in table.answer[rows]]
        yield from zip(questions, predictions, truths, strict=True)


def test_the_gain_is_gone_with_another_images_questions(blind):
    run, scenes, table = blind

    def right(scenes):
        return sum(each.answer == truth for _, each, truth in answered(run, scenes, table))

    alone = right([replace(scene, context=()) for scene in scenes])
    gain = right(scenes) - alone
    foreign_gain = right([*scenes[1:], scenes[0]]) - alone

    assert gain > 0.1 * len(table)
    assert foreign_gain < gain / 3


def test_an_answer_names_other_questions_that_support_it(blind):
    run, scenes, table = blind
    context = {text for scene in scenes for text in scene.context}

    support = {
        question: each.trace.support(each.answer)
        for question, each, _ in answered(run, scenes, table)
    }

    assert any(support.values())
    for question, others in support.items():
        assert question not in others
        assert context.issuperset(others)
