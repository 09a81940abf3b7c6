"""Intervals against the normal approximation, on 400 images of ten questions each."""

import pytest
from gqa_data import Question
from gqa_eval import compare, score

QUESTIONS = [Question(f"{i}-{n}", str(i), "?", "a") for i in range(400) for n in range(10)]


def right_on(images):
    return {q.id: "a" if int(q.image_id) in images else "b" for q in QUESTIONS}


def test_images_are_resampled_not_questions():
    # Whole images are right or wrong, so the half-width is 1.96 * 50 / sqrt(400), not / sqrt(4000).
    interval = score(QUESTIONS, right_on(range(200))).intervals["accuracy"]
    assert interval == pytest.approx((50 - 4.9, 50 + 4.9), abs=0.5)


def test_the_seed_alone_fixes_an_interval():
    predictions = {q.id: "ab"[n * n % 23 < 9] for n, q in enumerate(QUESTIONS)}
    intervals = score(QUESTIONS, predictions).intervals
    assert score(reversed(QUESTIONS), predictions).intervals == intervals
    assert score(QUESTIONS, predictions, seed=1).intervals != intervals


def test_one_image_gives_no_false_certainty():
    assert score(QUESTIONS[:10], right_on([0])).intervals["accuracy"] == (0, 100)


def test_a_comparison_is_paired():
    # They differ on 4% of images: 1.96 * sqrt(0.04 * 0.96 / 400) is 1.92. Unpaired, it is 6.9.
    result = compare(iter(QUESTIONS), right_on(range(216)), right_on(range(200)))
    assert (result.first, result.second, result.difference) == pytest.approx((54, 50, 4))
    assert result.interval == pytest.approx((4 - 1.92, 4 + 1.92), abs=0.4)
    assert (result.only_first, result.only_second) == (160, 0)
    assert "the first leads" in result.table()
