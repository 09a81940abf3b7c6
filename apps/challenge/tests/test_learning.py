"""That the paper's reasoners learn to look a name up, and the parts of training that teach it."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from gqa_challenge import Asker, ModelOptions, OptimizerOptions, Predict, Run, predict, submit
from gqa_challenge.answerers.base import Query
from gqa_challenge.config.recipe import BEFORE_FORMAT_3, Recipe
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Trainer
from gqa_challenge.errors import RunError
from gqa_challenge.models.attention_loss import target_rows
from gqa_challenge.models.base import Blueprint
from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.lexicon import Lexicon
from gqa_challenge.models.loader import Rows
from gqa_challenge.models.model import REASONERS, Model
from gqa_challenge.models.training_set import TrainingSet, error_strength
from gqa_challenge.run.job import Job, make_environment
from gqa_challenge.run.prepare import build_run_scenes
from gqa_challenge.run.settings import resolve
from gqa_challenge.study.controls import training_budget
from gqa_data import Example, SceneGraph, SceneObject
from gqa_engine import Hardware
from gqa_knowledge import RowLimits, graph_knowledge
from gqa_vocab import Vocabulary

NAMES = [first + second for first in "bcdfghjklmnprst" for second in "aeiouy"]


def existence_questions(count, seed, lexicon=None):
    """One question for each new graph of twelve objects. Half of the answers are yes."""
    rng = random.Random(seed)
    graphs = []
    examples = []
    for number in range(count):
        absent, *present = rng.sample(NAMES, 13)
        objects = {str(i): SceneObject(name, 0, 0, 9, 9) for i, name in enumerate(present)}
        graphs.append((str(number), SceneGraph(10, 10, objects)))
        name, answer = rng.choice([(absent, "no"), (rng.choice(present), "yes")])
        examples.append(Example(str(number), str(number), f"Is there a {name}?", answer))
    table = QuestionTable.of(examples)
    knowledge = graph_knowledge(graphs, Vocabulary.empty(), RowLimits(), source="ground-truth")
    return Dataset(table, lexicon or Lexicon.of([table]), knowledge, None)


def existence_accuracy(reasoner, checkpoint, **changes):
    recipe = REASONERS[reasoner].presets["paper-cpu"]
    recipe = replace(recipe, streams=("objects",), epochs=1, batch_size=64, **changes)
    train = existence_questions(6400, seed=0)
    val = existence_questions(400, seed=1, lexicon=train.lexicon)
    torch.manual_seed(0)
    model = Model(Blueprint.of(reasoner, recipe, train))
    model.initialize({}, train)
    trainer = Trainer(model, Hardware.choose("cpu"))
    trainer.fit(lambda _: train, val, 0, checkpoint)
    return trainer.validate(val).overall


@pytest.mark.parametrize("reasoner", ["mac", "msca"])
def test_a_reasoner_learns_existence_on_graphs_that_it_never_saw(reasoner, tmp_path):
    assert existence_accuracy(reasoner, tmp_path / "checkpoint") > 90


def test_mac_stays_at_chance_without_the_attention_loss_and_the_initialization(tmp_path):
    assert existence_accuracy("mac", tmp_path / "checkpoint", **BEFORE_FORMAT_3) < 65


def test_the_target_rows_are_those_with_the_most_named_labels():
    dog, cat, red, teddy, bear = range(1, 6)
    label_words = torch.tensor([[dog, 0], [cat, 0], [red, 0], [teddy, bear], [0, 0]])
    first_image = [[2, 0], [2, 1], [2, 3]]  # a red dog, a red cat and a red teddy bear
    second_image = [[2, 3], [4, 4]]  # a red teddy bear, and a row of unseen words
    rows = Rows(torch.tensor(first_image + second_image), torch.tensor([3, 2]), None, None, 0)
    is_named = torch.zeros(2, 6, dtype=torch.bool)
    is_named[:, 0] = True
    is_named[0, [red, cat]] = True
    is_named[1, bear] = True  # only half of a label

    targets = target_rows(rows, label_words, is_named, width=4)

    assert targets.tolist() == [[False, True, False, False], [False] * 4]


@pytest.mark.parametrize("changes", [{}, {"plain": True}], ids=str)
def test_the_attention_prior_favors_the_likelier_of_two_equal_rows(changes):
    dogs = {str(score): SceneObject("dog", 0, 0, 9, 9, score=score) for score in (0.6, 0.2)}
    limits = RowLimits(distinct=False, probabilities=True)
    knowledge = graph_knowledge([("1", SceneGraph(10, 10, dogs))], Vocabulary.empty(), limits)
    table = QuestionTable.of([Example("1", "1", "Is there a dog?", "yes")])
    data = Dataset(table, Lexicon.of([table]), knowledge, None)

    def attention(**settings):
        recipe = replace(REASONERS["mac"].presets["small"], **changes, **settings)
        predictor = Predictor(Model(Blueprint.of("mac", recipe, data)), Hardware.choose("cpu"))
        [(_, output)] = predictor.outputs(data, attend=True)
        return output.votes["objects"].row_attention[0, -1, :2].tolist()

    assert attention() == pytest.approx([0.5, 0.5], abs=0.01)
    assert attention(attention_prior=True) == pytest.approx([0.75, 0.25], abs=0.01)


@pytest.mark.parametrize(
    ("epochs", "strengths"), [(1, [1]), (4, [0, 0.5, 1, 1]), (8, [0, 0, 0.25, 0.5, 0.75, 1, 1, 1])]
)
def test_simulated_errors_grow_and_training_ends_with_all_of_them(epochs, strengths):
    recipe = Recipe(epochs=epochs, error_curriculum=True)
    assert [error_strength(recipe, epoch) for epoch in range(epochs)] == strengths
    assert error_strength(Recipe(epochs=epochs), 0) == 1


def training_set(flags, tmp_path, **changes):
    given = resolve(flags(preset="paper-cpu", **changes))
    job = Job.of(given, make_environment(given), tmp_path / "run")
    return job, TrainingSet(build_run_scenes(job).images, job.plan, job.tables.train, None)


def test_each_epoch_has_the_real_questions_and_new_generated_ones(flags, tmp_path):
    job, train = training_set(flags, tmp_path, knowledge="ground-truth", generated_questions=5)

    first, second = (list(train.epoch(number).questions.examples()) for number in (0, 1))

    def asked(examples, generated):
        kept = (each for each in examples if each.id.startswith("generated-") == generated)
        return {(each.image_id, each.question) for each in kept}

    assert asked(first, generated=False) == asked(second, generated=False) != set()
    assert len(asked(second, generated=True)) == pytest.approx(24 * (5 + 3), abs=8)
    assert len(asked(first, generated=True) & asked(second, generated=True)) < 24
    assert {each.image_id for each in second}.isdisjoint(job.tables.val.image_ids)
    assert (train.epoch(1).answers() >= 0).all()


def test_a_study_counts_the_simple_questions_in_a_runs_steps(flags, tmp_path):
    job, train = training_set(flags, tmp_path, knowledge="ground-truth")
    questions = len(train.epoch(0))

    budget = training_budget(job)

    assert budget.real_questions + budget.generated_questions == questions > len(job.tables.train)
    assert budget.steps == 2 * math.ceil(questions / 64)


def test_workers_generate_the_same_epochs_as_one_process(flags, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("gqa_challenge.data.epoch_questions._LEAST_FOR_WORKERS", 0)
    caplog.set_level("INFO")
    digests = []
    for threads in 1, 2:
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        cache = tmp_path / str(threads)
        _, train = training_set(flags, tmp_path, knowledge="ground-truth", cache=cache)
        digests.append([train.epoch(number).questions.digest() for number in (0, 1)])

    assert digests[0] == digests[1]
    assert caplog.text.count("2 epochs in 2 processes") == 1


@pytest.mark.parametrize(
    ("setting", "needed"),
    [
        ({"optimizer": OptimizerOptions(simple_questions=1.0)}, "--generated-questions"),
        ({"optimizer": OptimizerOptions(error_curriculum=True)}, "--simulate"),
        ({"model": ModelOptions(attention_prior=True)}, "--rows.probabilities"),
    ],
)
def test_a_setting_for_data_that_the_run_lacks_is_refused(flags, tmp_path, setting, needed):
    with pytest.raises(RunError, match=f"has no effect without {needed}"):
        submit(flags(out=tmp_path, knowledge="ground-truth", **setting))


@pytest.fixture
def sparse_world(own_world):
    """Balanced files alone, with 2 questions for each training image and 20 for a test image."""
    for file in (own_world / "questions").glob("*_all_questions*"):
        for each in [file] if file.is_file() else list(file.iterdir()):
            each.unlink()
        if file.is_dir():
            file.rmdir()
    file = own_world / "questions" / "train_balanced_questions.json"
    by_image = {}
    for key, question in json.loads(file.read_text()).items():
        by_image.setdefault(question["imageId"], []).append((key, question))
    file.write_text(json.dumps(dict(pair for pairs in by_image.values() for pair in pairs[:2])))
    return own_world


def val_questions(world):
    return list(json.loads((world / "questions/val_balanced_questions.json").read_text()).values())


def test_statistical_knowledge_trains_at_the_density_of_the_test_split(
    flags, sparse_world, tmp_path
):
    job, train = training_set(flags, tmp_path, data=sparse_world, knowledge="statistical")

    assert job.plan.generation.per_image == 18
    assert job.plan.input.threshold == 10 * 20 / 400
    for epoch in map(train.epoch, (0, 1)):
        assert epoch.knowledge.meta["questions_per_image"] == pytest.approx(20, abs=1)
        example = list(epoch.questions.examples())[-1]
        rows = [epoch.knowledge.rows(example.image_id, name) for name in epoch.knowledge.streams]
        counted = {word for stream in rows for (word,) in stream}
        assert set(example.question.lower().strip("?").replace(",", "").split()) <= counted


def test_all_files_keep_the_papers_threshold_and_need_no_generated_question(flags, tmp_path):
    job, train = training_set(flags, tmp_path, knowledge="statistical")
    assert job.plan.generation is None
    assert train.epoch(0).knowledge.meta["threshold"] == 10


def test_a_new_question_counts_in_its_own_statistical_knowledge(flags, sparse_world, tmp_path):
    out = submit(flags(out=tmp_path / "run", data=sparse_world, knowledge="statistical", epochs=1))
    asker = Asker(Run.load(out))
    scene = asker.image(val_questions(sparse_world)[0]["imageId"])

    asked = scene.asked("Is there a zeppelin?")

    assert ("zeppelin",) in asked.knowledge.rows(scene.image_id, "relations")
    assert ("zeppelin",) not in scene.knowledge.rows(scene.image_id, "relations")
    assert scene.asked(scene.context[0]) is scene

    questions = tmp_path / "new.json"
    text = "Is the red cube small or large?"
    questions.write_text(json.dumps({"new": {"imageId": scene.image_id, "question": text}}))
    context = sparse_world / "questions/val_balanced_questions.json"
    top = tmp_path / "top.jsonl"
    given = {"questions": questions, "context": context, "probabilities": top}
    predict(Predict(run=(out,), out=tmp_path / "answers.json", **given))
    [[expected]] = asker.run.answerer.answer([Query(scene, [text])], top=5)
    found = {each["answer"]: each["probability"] for each in json.loads(top.read_text())["answers"]}
    assert found == pytest.approx(expected.probabilities, abs=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {"knowledge": "detected"},
        {"knowledge": "detected", "reasoner": "msca"},
        {"knowledge": "statistical", "reasoner": "msca"},
        {"knowledge": "ground-truth", "model": ModelOptions(fusion="early")},
        {"knowledge": "none"},
    ],
    ids=str,
)
def test_paper_cpu_trains_with_each_knowledge(flags, tmp_path, changes):
    out = submit(flags(out=tmp_path, preset="paper-cpu", epochs=1, limit=128, **changes))
    answers = [each["prediction"] for each in json.loads((out / "submission.json").read_text())]
    assert np.isin(answers, Run.load(out).lexicon.answers).all()


def test_a_run_with_tied_answers_continues_with_new_answers(flags, tmp_path):
    quick = {"knowledge": "ground-truth", "preset": "paper-cpu", "generated_questions": 0}
    parent = submit(flags(out=tmp_path / "parent", limit=40, **quick))

    child = submit(flags(out=tmp_path / "child", init=parent, epochs=0))

    assert len(Run.load(child).lexicon.answers) > len(Run.load(parent).lexicon.answers)
    before, after = (json.loads((run / "submission.json").read_text()) for run in (parent, child))
    assert all(each in after for each in before)
