"""Counting words, and the streams made of the frequent ones."""

import json
import random
from collections import Counter, defaultdict
from unittest.mock import patch

import pytest
from gqa_data import QuestionText, read_question_texts
from gqa_knowledge import (
    STREAMS,
    Knowledge,
    KnowledgeError,
    WordCounts,
    count_words,
    merge,
    scaled_threshold,
    statistical_knowledge,
)
from gqa_toy import ToySettings, write_world
from hypothesis import given, settings
from hypothesis import strategies as st


def ask(image_id, *texts):
    return [
        QuestionText(id=f"{image_id}-{i}", image_id=image_id, question=text)
        for i, text in enumerate(texts)
    ]


def test_at_threshold_10_a_word_seen_10_times_is_out_and_11_is_in(vocabulary):
    counts = count_words(ask("1", *["Dog, cat?"] * 10, "cat") + ask("2", "dog"))
    knowledge = statistical_knowledge(counts, vocabulary, 10)
    assert counts.of("1") == {"cat": 11, "dog": 10}
    assert knowledge.labels == ["cat"]
    assert knowledge.rows("1", "objects") == [("cat",)]
    assert knowledge.rows("2", "objects") == []
    assert (knowledge.meta["threshold"], knowledge.meta["mean_words"]) == (10, 0.5)


def test_every_frequent_word_reaches_one_stream_by_count_then_word(vocabulary):
    counts = count_words(
        ask("1", "Is the dog red?", "Is the cup brown?", "Perché... the cat, dog!")
    )
    knowledge = statistical_knowledge(counts, vocabulary, 0)
    assert [[word for (word,) in knowledge.rows("1", name)] for name in STREAMS] == [
        ["dog", "cat", "cup"],
        ["brown", "red"],
        ["the", "is", "perché"],
    ]
    assert knowledge.streams["objects"].boxes.shape == (3, 0, 4)


def test_merged_plurals_are_counted_together_before_the_threshold(vocabulary):
    counts = count_words(ask("1", "dog dogs dogs cat cat red reds") + ask("2", "dogs dogs cup"))
    apart = statistical_knowledge(counts, vocabulary, 1)
    assert apart.rows("1", "objects") == [("cat",), ("dogs",)]
    merged = statistical_knowledge(counts, vocabulary, 1, merge_plurals=True)
    assert [merged.rows(image, "objects") for image in "12"] == [[("dog",), ("cat",)], [("dog",)]]
    assert merged.rows("1", "attributes") == []  # "reds" is a name here, and "red" is not
    assert statistical_knowledge(count_words([]), vocabulary, 1, merge_plurals=True).labels == []


def test_the_threshold_scales_with_distinct_questions_an_image():
    questions = ask("1", *["a"] * 30) + ask("2", *["a"] * 8)
    assert scaled_threshold(count_words(questions * 2)) == 1
    assert scaled_threshold(count_words([])) == 0


@pytest.mark.parametrize("threshold", [-1, float("nan"), float("inf")])
def test_a_senseless_threshold_is_refused(vocabulary, threshold):
    with pytest.raises(KnowledgeError, match="threshold"):
        statistical_knowledge(count_words([]), vocabulary, threshold)


def test_counts_made_under_other_token_rules_are_refused(tmp_path):
    with patch("gqa_knowledge.counting.RULES_VERSION", -1):
        count_words(ask("1", "dog")).save(tmp_path / "counts.safetensors")
    with pytest.raises(KnowledgeError, match="count the questions again"):
        WordCounts.load(tmp_path / "counts.safetensors")


def test_merged_splits_keep_their_own_thresholds(vocabulary):
    train = statistical_knowledge(count_words(ask("1", "dog dog cup")), vocabulary, 1)
    val = statistical_knowledge(count_words(ask("2", "cat") + ask("1", "cup")), vocabulary, 0)
    merged = merge([train, val])
    assert [merged.rows(image_id, "objects") for image_id in "12"] == [[("dog",)], [("cat",)]]
    assert "threshold" not in merged.meta
    assert [part["threshold"] for part in merged.meta["parts"]] == [1, 0]


def test_scrambling_answers_and_programs_changes_no_tensor(vocabulary, contents, tmp_path):
    write_world(tmp_path / "world", ToySettings(images=10))
    original = next((tmp_path / "world").rglob("val_all_questions.json"))
    records = json.loads(original.read_text())
    shuffle = random.Random(0).shuffle
    for field in ("answer", "fullAnswer", "semantic", "semanticStr"):
        values = [record[field] for record in records.values()]
        shuffle(values)
        for record, value in zip(records.values(), values, strict=True):
            # Moving answers within an image would leave a count of them as it was.
            record[field] = f"zebra {value}" if isinstance(value, str) else value
            for step in record["semantic"] if field == "semantic" else ():
                step["argument"] = step["operation"] = "zebra"
    scrambled = tmp_path / "scrambled.json"
    scrambled.write_text(json.dumps(records))

    def build(path):
        return statistical_knowledge(count_words(read_question_texts(path)), vocabulary, 10)

    assert build(original).meta["mean_words"] > 5
    assert contents(build(scrambled)) == contents(build(original))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    records=st.lists(
        st.tuples(
            st.text("01é\0", max_size=3),  # ids that differ only by zeros or NULs must stay apart
            st.sampled_from(["9", "10", "n1"]),
            st.lists(st.sampled_from(["dog", "red", "on", "città", "?", ","]), max_size=6),
        ),
        max_size=40,
    ),
    chunk=st.integers(1, 9),
)
def test_counts_match_a_plain_counter_and_survive_saving(
    vocabulary, contents, tmp_path_factory, records, chunk
):
    records = records + records[::3]
    first = {id_: (image_id, words) for id_, image_id, words in reversed(records)}
    expected = defaultdict(Counter)
    for image_id, words in first.values():
        expected[image_id].update(word for word in words if word.isalpha())

    with patch("gqa_knowledge.counting._CHUNK", chunk):
        live = count_words(
            QuestionText(id=id_, image_id=image_id, question=" ".join(words))
            for id_, image_id, words in records
        )
    live.save(path := tmp_path_factory.getbasetemp() / "counts.safetensors")
    for counts in (live, WordCounts.load(path)):
        assert counts.questions == len(first)
        assert {image_id: counts.of(image_id) for image_id in counts.image_ids} == expected

    knowledge = statistical_knowledge(counts, vocabulary, 1)
    for image_id, words in expected.items():
        kept = [word for name in STREAMS for (word,) in knowledge.rows(image_id, name)]
        assert sorted(kept) == sorted(word for word, count in words.items() if count > 1)
    knowledge.save(path := tmp_path_factory.getbasetemp() / "statistical.safetensors")
    assert contents(Knowledge.load(path)) == contents(knowledge)
