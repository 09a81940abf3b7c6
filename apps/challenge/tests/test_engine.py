"""The training loop's values, and that the fast path computes what the plain one does."""

import math
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from gqa_challenge import ModelOptions, Recipe, Run, submit
from gqa_challenge.engine.cuda_graphs import ShapeBuckets, _keep_saved
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Schedule, Trainer, TrainState
from gqa_challenge.models.model import Model
from gqa_engine import Hardware
from torch.testing import assert_close

FLOAT32 = Hardware.choose("cpu", "float32")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def run(trained):
    return Run.load(trained(knowledge="ground-truth", boxes=True), FLOAT32)


@pytest.fixture(scope="module")
def data(run, cache):
    return run.dataset(run.images(), "train_balanced")


def logits(model, data, hardware, batch_size):
    found = torch.zeros(len(data), len(model.bias))
    for questions, output in Predictor(model, hardware, batch_size).outputs(data):
        found[questions] = output.logits.cpu()
    return found


def with_recipe(run, **changes):
    blueprint = run.model.blueprint
    return Model(replace(blueprint, recipe=replace(blueprint.recipe, **changes)))


@pytest.mark.parametrize("reasoner", ["mac", "msca"])
@pytest.mark.parametrize("training", [False, True])
def test_shared_rows_padding_and_batch_mates_change_no_logit(run, data, training, reasoner):
    model = run.model
    if reasoner != "mac":
        model = Model(replace(model.blueprint, reasoner=reasoner))
    questions = np.random.default_rng(0).permutation(len(data))[:40]
    loader = model.loader(data, FLOAT32, training=training)
    padded = replace(loader, pad=ShapeBuckets(data, 40)) if training else loader

    (together,) = (model(batch).logits for batch in padded([questions]))

    alone = torch.cat([model(batch).logits for batch in loader(questions[:, None])])
    assert_close(together, alone, atol=1e-4, rtol=0)


def test_no_answer_is_in_a_batch_for_prediction(run, data):
    (batch,) = run.model.loader(data, FLOAT32, training=False)([np.arange(8)])
    assert batch.answers is None


def test_the_plain_mac_loads_the_same_weights_and_gives_the_same_logits(run, data):
    plain = with_recipe(run, plain=True)
    plain.load_state_dict(run.model.state_dict())
    assert_close(*(logits(m, data, FLOAT32, 64) for m in (plain, run.model)), atol=1e-4, rtol=0)


def test_a_setting_trains_with_the_plain_mac(flags, tmp_path):
    run = Run.load(submit(flags(out=tmp_path, knowledge="regions", model=ModelOptions(plain=True))))
    assert type(run.model.reasoner.branches["regions"]).__name__ == "PlainMacBranch"


def test_bfloat16_agrees_with_float32(run, data):
    tuned = Hardware.choose(precision="bfloat16")
    fast, exact = logits(run.model, data, tuned, 100), logits(run.model, data, FLOAT32, 256)
    assert 0 < (fast - exact).abs().max() < 0.05 * exact.std()


@needs_gpu
@pytest.mark.parametrize("reasoner", ["mac", "msca"])
def test_replayed_graphs_train_as_eager_steps_do(run, data, reasoner):
    recipe = replace(run.model.blueprint.recipe, dim=64, batch_size=32)
    blueprint = replace(run.model.blueprint, reasoner=reasoner, recipe=recipe)
    curves = []
    for cuda_graphs in False, True:
        torch.manual_seed(0)
        trainer = Trainer(Model(blueprint), Hardware.choose("cuda", "float32"), cuda_graphs)
        plan = Schedule(trainer.recipe, len(data), 0).batches(0)
        batches = trainer.loader(data)([*plan] * 4)
        curves.append([float(trainer.train_step(batch, 1e-3)) for batch in batches])
    assert trainer._runner.recordings
    assert curves[0][-1] < curves[0][0]
    assert curves[1] == pytest.approx(curves[0], rel=0.01)


def test_a_recording_frees_no_saved_tensor_before_it_ends():
    """Otherwise a branch's stream reuses its memory while another stream still reads it."""
    weight = torch.ones(3, requires_grad=True)
    with _keep_saved():
        saved = weight.exp()
        memory = weakref.ref(saved.untyped_storage())
        loss = saved.sum()
        del saved
        loss.backward()
        assert memory() is not None
    assert memory() is None


def test_processes_split_each_global_batch_between_them(monkeypatch):
    schedule = Schedule(Recipe(batch_size=8), questions=30, seed=1)
    whole, halves = schedule.batches(2), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        halves.append(schedule.batches(2))
    assert (np.hstack(halves) == whole).all()
    assert set(whole.flat) == set(range(30))


@pytest.mark.parametrize(
    ("losses", "rate"),
    [([], 3e-4), ([3, 2], 3e-4), ([3, 2.99], 1.5e-4), ([3, 2.99, 2.5], 1.5e-4), ([3] * 9, 3.75e-5)],
)
def test_the_papers_learning_rate_halves_after_a_flat_epoch(losses, rate):
    state = TrainState(losses=losses)
    assert Schedule(Recipe(), 1000, 0).learning_rate(state) == pytest.approx(rate)


@pytest.mark.parametrize(("step", "rate"), [(14, 1), (29, 2), (114, 1), (198, 0)])
def test_one_cycle_peaks_after_15_percent_and_falls_to_zero(step, rate):
    recipe = Recipe(schedule="one-cycle", epochs=1, batch_size=1, learning_rate=2)
    found = Schedule(recipe, 199, 0).learning_rate(TrainState(step))
    assert found == pytest.approx(rate, abs=1e-3)


@pytest.mark.parametrize(
    ("loss", "smoothing", "expected"),
    [
        # The sigmoids are 3/4 and 1/2, and the softmax is 3/4 and 1/4.
        ("sigmoid", 0, -math.log(3 / 4) - math.log(1 / 2)),
        ("softmax", 0, -math.log(3 / 4)),
        ("softmax", 0.2, -0.9 * math.log(3 / 4) - 0.1 * math.log(1 / 4)),
    ],
)
def test_the_loss_is_a_mean_over_questions(run, loss, smoothing, expected):
    model = with_recipe(run, loss=loss, label_smoothing=smoothing)
    scores = torch.tensor([[math.log(3), 0], [0, math.log(3)]])
    assert model.loss(scores, torch.tensor([0, 1])).item() == pytest.approx(expected)


@pytest.mark.parametrize(("step", "decay"), [(0, 0.1), (8, 0.5), (10_000, 0.9)])
def test_the_moving_average_ramps_up_to_its_decay(run, data, step, decay):
    trainer = Trainer(with_recipe(run, ema_decay=0.9), FLOAT32)
    trainer.state.step, before = step, trainer.model.table.detach().clone()
    (batch,) = trainer.loader(data)([np.arange(8)])

    trainer.train_step(batch, 0.1)

    assert not trainer.model.table.equal(before)
    assert_close(trainer.ema_model.table, decay * before + (1 - decay) * trainer.model.table)
