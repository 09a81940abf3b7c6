"""Whole runs on a real or a pretend GPU. `test_gpu.py` runs them in a process of their own."""

import gc
import weakref
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import MagicMock, patch

import pytest
import torch
from gqa_challenge import Asker, Predict, Run, Submit, predict, read_config, submit
from gqa_challenge.engine import trainer as training
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.engine.trainer import Schedule, Trainer
from gqa_challenge.models.model import Model
from gqa_data import DataFolder, read_predictions, read_questions
from gqa_engine import Hardware
from gqa_toy import ToySettings, write_world
from gqa_vlm import Vlm, VlmConfig
from pretend_device import pretend_cuda

REASONERS = ["mac", "msca", "graph"]
REAL = torch.cuda.is_available()

real_only = pytest.mark.skipif(not REAL, reason="the pretend GPU lacks what transformers calls")
pretend_only = pytest.mark.skipif(REAL, reason="it needs the pretend GPU")


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    root = tmp_path_factory.mktemp("gpu")
    write_world(root / "world", ToySettings(images=10))
    quick = {"epochs": 2, "batch_size": 100, "test": "val_balanced", "cuda_graphs": REAL}
    return Submit(data=root / "world", cache=root / "cache", **quick)


@pytest.fixture(scope="module")
def runs(flags):
    """Trained on the CPU."""
    given = replace(flags, knowledge="ground-truth", device="cpu", epochs=1)
    return {r: submit(replace(given, reasoner=r, out=flags.cache / r)) for r in REASONERS}


@pytest.fixture
def card():
    with nullcontext() if REAL else pretend_cuda() as card:
        yield card


def load(folder, flags, split):
    run = Run.load(folder, Hardware.choose(precision="float32"))
    return run, run.dataset(run.images(), split)


def train_resume_predict_and_ask(flags, out):
    save = training.save_checkpoint

    def interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with patch.object(training, "save_checkpoint", interrupt), pytest.raises(KeyboardInterrupt):
        submit(replace(flags, out=out))
    run = Run.load(submit(replace(flags, out=out)))
    predict(Predict(run=out, split="val_balanced", out=out / "again.json", cache=flags.cache))
    question = next(read_questions(DataFolder(flags.data).question_files("val_balanced")))
    asker = Asker(run, flags.cache)
    reply = asker.ask(asker.image(question.image_id), question.question)

    assert run.manifest.hardware == (str(Hardware.choose("cuda")),)
    assert read_predictions(out / "again.json") == read_predictions(out / "submission.json")
    assert read_predictions(out / "again.json")[question.id] in [a.text for a in reply.answers]
    return asker


@pytest.mark.parametrize("reasoner", REASONERS)
def test_each_reasoner_runs_with_the_regions_detector(flags, card, tmp_path, reasoner):
    train_resume_predict_and_ask(replace(flags, reasoner=reasoner), tmp_path)


def test_every_answerer_runs_with_the_pretrained_detector(
    flags, card, tiny_models, tiny_blip, tmp_path
):
    models = {"siglip": str(tiny_models / "siglip"), "detr": str(tiny_models / "detr")}
    laptop = replace(
        read_config("laptop"),
        **{
            name: getattr(flags, name) for name in ("data", "cache", "epochs", "batch_size", "test")
        },
        cuda_graphs=REAL,
        answerers=("neural", "programs", "vlm"),
        reasoner="graph",
        simulate=True,
        regions="off",
        vlm={"model": str(tiny_blip), "max_answer_tokens": 2},
        generated_questions=2,
        detection={
            "epochs": 1,
            "max_objects": 8,
            "pretrained": models | {"detr_side": 128, "box_epochs": 1},
        },
        parser={"generated_questions": 100, "steps": 5, "dim": 8},
    )
    asker = train_resume_predict_and_ask(laptop, tmp_path)
    assert asker.photo(next((flags.data / "images").iterdir())).graph.objects


@pytest.mark.parametrize("model", ["tiny_blip", pytest.param("tiny_chat_model", marks=real_only)])
def test_a_vlm_scores_as_on_the_cpu(flags, card, request, model):
    config = VlmConfig(model=str(request.getfixturevalue(model)))
    photo = next((flags.data / "images").iterdir())
    scores = []
    for device in "cpu", "cuda":
        vlm = Vlm(config, Hardware.choose(device, "float32"))
        [row] = vlm.encode(photo).score(["Is it red or blue?"], [["red", "blue", "dark red"]])
        scores.append(row)
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


@pretend_only
def test_a_seeded_fault_is_caught(flags, card, tmp_path):
    forward = Model.forward

    def faulty(self, batch, attend=False):
        output = forward(self, batch, attend)
        return output._replace(logits=output.logits + torch.zeros(len(self.bias)))  # on the CPU

    with patch.object(Model, "forward", faulty), pytest.raises(RuntimeError, match="one device"):
        submit(replace(flags, knowledge="none", out=tmp_path))


@pretend_only
@pytest.mark.parametrize(("reasoner", "most"), [("mac", 0), ("msca", 0), ("graph", 2)])
def test_a_training_step_seldom_makes_the_host_wait(flags, runs, card, reasoner, most):
    run, data = load(runs[reasoner], flags, "train_balanced")
    trainer = Trainer(Model(run.model.blueprint), Hardware.choose(), cuda_graphs=False)
    for batch in trainer.loader(data)(Schedule(trainer.recipe, len(data), 0).batches(0)):
        card.syncs.clear()
        loss = trainer.train_step(batch, 1e-3)

    assert card.syncs.total() <= most, card.syncs
    loss.item()
    assert card.syncs.total() >= 1


@pytest.mark.parametrize("reasoner", REASONERS)
def test_prediction_fits_the_free_memory_and_outlives_a_wrong_estimate(flags, runs, card, reasoner):
    run, data = load(runs[reasoner], flags, "val_balanced")
    predictor, sizes = Predictor(run.model, run.environment.hardware), []
    expected = predictor.answers(data)

    def allocate(_, inputs):
        sizes.append(len(inputs[0].words))
        if sizes[-1] > limit:
            raise torch.OutOfMemoryError

    predictor.model.register_forward_pre_hook(allocate)
    limit = len(data)
    little = {"mem_get_info": lambda _: (2e7, 8e9), "memory_reserved": torch.cuda.memory_allocated}
    with patch.multiple(torch.cuda, **little):
        assert (predictor.answers(data) == expected).all()
    assert max(sizes) <= len(data) / 2

    limit, sizes[:] = len(data) // 3, []
    assert (predictor.answers(data) == expected).all()
    assert sizes[0] == len(data)


@pretend_only
def test_a_dead_trainer_frees_its_cuda_graphs_at_once(flags, runs, card):
    run, _ = load(runs["mac"], flags, "val_balanced")
    blueprint, hardware = run.model.blueprint, run.environment.hardware
    Trainer(Model(blueprint), hardware, False)  # lazy imports keep their caller's frames
    gc.collect()
    gc.disable()
    try:
        graphs = dict.fromkeys(("graph_pool_handle", "Stream"), MagicMock())
        with patch.multiple(torch.cuda, **graphs):
            trainer = Trainer(Model(blueprint), hardware)
        runner = weakref.ref(trainer._runner)
        del trainer
        assert runner() is None
    finally:
        gc.enable()
