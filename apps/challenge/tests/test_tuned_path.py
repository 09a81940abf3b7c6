"""The fast path computes what the plain one does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gqa_challenge import Run
from gqa_challenge.cache import Cache
from gqa_challenge.hardware import Hardware
from gqa_challenge.loader import Loader
from gqa_challenge.model import Model
from gqa_challenge.predictor import Predictor
from gqa_challenge.recipe import Recipe
from gqa_challenge.schedule import Schedule
from gqa_challenge.team import Team
from gqa_challenge.trainer import Trainer
from gqa_challenge.voice import Voice
from torch.testing import assert_close

PLAIN = Hardware.choose("cpu", plain=True)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def run(trained):
    return Run.load(trained(knowledge="ground-truth", boxes=True), PLAIN)


@pytest.fixture(scope="module")
def data(run, cache):
    return run.dataset(run.data(None, Cache(cache)), "train_balanced", Cache(cache), Voice())


def logits(model, data, hardware, batch_size):
    found = torch.zeros(len(data), len(model.bias))
    for questions, verdict in Predictor(model, hardware, batch_size).verdicts(data):
        found[questions] = verdict.logits.cpu()
    return found


@pytest.mark.parametrize("training", [False, True])
def test_sharing_rooms_and_batch_mates_change_no_logit(run, data, training):
    questions = np.random.default_rng(0).permutation(len(data))[:40]
    roomy = Loader(data, replace(PLAIN, replay=True), 40, training=training, boxes=True)
    alone = Loader(data, PLAIN, 1, training=True, boxes=True)

    (together,) = (run.model(batch).logits for batch in roomy([questions]))

    assert_close(
        together,
        torch.cat([run.model(b).logits for b in alone(questions[:, None])]),
        atol=1e-4,
        rtol=0,
    )


def test_no_answer_is_in_a_batch_for_prediction(data):
    (batch,) = Loader(data, PLAIN, 8, training=False, boxes=False)([np.arange(8)])
    assert batch.answers is None


def test_bfloat16_agrees_with_float32(run, data):
    tuned = Hardware.choose()
    if not tuned.bfloat16:
        pytest.skip("this hardware has no native bfloat16")
    fast, exact = logits(run.model, data, tuned, 100), logits(run.model, data, PLAIN, 256)
    assert 0 < (fast - exact).abs().max() < 0.05 * exact.std()


@needs_gpu
def test_replayed_graphs_predict_what_eager_steps_do(run, data):
    predictor = Predictor(run.model, Hardware.choose("cuda", replay=True), 16)
    answers = [predictor.answers(data) for _ in range(3)][-1]
    assert predictor.best.graphs
    assert (answers == logits(run.model, data, PLAIN, 256).argmax(1).numpy()).mean() > 0.97


@needs_gpu
def test_replayed_graphs_train_as_eager_steps_do(run, data):
    still = Recipe(dim=64, dropout=0, word_dropout=0, summary_dropout=0, boxes=True, batch_size=32)
    plan = Schedule(still, len(data), 0).batches(0, Team())
    curves = []
    for hardware in Hardware.choose("cuda", replay=True), Hardware.choose("cuda", plain=True):
        torch.manual_seed(0)
        trainer = Trainer(Model(replace(run.model.blueprint, recipe=still)), hardware, Team())
        batches = Loader(data, hardware, 32, training=True, boxes=True)([*plan, *plan])
        curves.append([float(trainer.step(batch, 1e-3, n)) for n, batch in enumerate(batches)])
    assert curves[1][-1] < curves[1][0] / 2
    assert curves[0] == pytest.approx(curves[1], rel=0.05)


def test_processes_split_each_global_batch_between_them():
    schedule = Schedule(Recipe(batch_size=8), questions=30, seed=1)
    whole = schedule.batches(2, Team())
    halves = [schedule.batches(2, Team(rank, 2)) for rank in range(2)]
    assert (np.hstack(halves) == whole).all()
    assert set(whole.flat) == set(range(30))


@pytest.mark.parametrize(
    ("losses", "rate"),
    [([], 3e-4), ([3, 2], 3e-4), ([3, 2.99], 1.5e-4), ([3, 2.99, 2.5], 1.5e-4), ([3] * 9, 3.75e-5)],
)
def test_the_papers_rate_halves_after_a_flat_epoch(losses, rate):
    assert Schedule(Recipe(), 1000, 0).rate(0, losses) == pytest.approx(rate)
