"""`--config laptop` and simulated graphs, with tiny models of random weights."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from gqa_challenge import Asker, Predict, Query, Run, RunError, predict, read_config, submit
from gqa_challenge.cli import main
from gqa_challenge.config.options import checked
from gqa_challenge.data.questions import question_table
from gqa_challenge.models.training_set import TrainingSet
from gqa_challenge.run.summary import summary
from gqa_data import DataFolder, read_predictions, read_questions
from PIL import ExifTags, Image

TESTDEV = "questions/testdev_balanced_questions.json"


def images_of(data, split):
    return sorted({q.image_id for q in read_questions(DataFolder(data).question_files(split))})


@pytest.fixture(scope="module")
def data(world, tmp_path_factory):
    """No features, and photos for testdev, a third of train and half of val."""
    folder = tmp_path_factory.mktemp("laptop") / "data"
    shutil.copytree(world, folder, ignore=shutil.ignore_patterns("objects", "toy.json"))
    for image in images_of(folder, "train_balanced")[8:] + images_of(folder, "val_balanced")[2:]:
        DataFolder(folder).photo(image).unlink()
    return folder


@pytest.fixture(scope="module")
def laptop(data, cache, tiny_models, tiny_blip):
    models = {"siglip": str(tiny_models / "siglip"), "detr": str(tiny_models / "detr")}
    small = {"detr_side": 128, "box_epochs": 1}
    flags = replace(
        read_config("laptop"),
        data=data,
        cache=cache,
        device="cpu",
        vlm={"model": str(tiny_blip), "max_answer_tokens": 2},
        detection={"epochs": 1, "max_objects": 8, "pretrained": models | small},
        parser={"generated_questions": 500, "steps": 500, "dim": 24},
    )
    return checked(type(flags), flags)


@pytest.fixture(scope="module")
def run(laptop, tmp_path_factory):
    return submit(replace(laptop, out=tmp_path_factory.mktemp("run")))


@pytest.fixture(scope="module")
def network_flags(laptop):
    """A network on the same detectors. It trains on simulated graphs, as train lacks photos."""
    network = {"answerers": "neural", "reasoner": "graph", "model": {"dim": 32, "steps": 1}}
    return replace(laptop, epochs=1, parser={}, vlm={}, **network)


@pytest.fixture(scope="module")
def network_run(network_flags, tmp_path_factory):
    return submit(replace(network_flags, out=tmp_path_factory.mktemp("run")))


@pytest.mark.parametrize("fixture", ["run", "network_run"])
def test_val_is_scored_on_its_photos_and_never_mixed_with_simulated_graphs(fixture, request):
    run = request.getfixturevalue(fixture)
    setting, *lines = summary(run).splitlines()
    testdev, val = (line for line in lines if "% on " in line)

    assert ("trained on simulated graphs" in setting) == (fixture == "network_run")
    assert "simulated" not in testdev + val
    assert "only the images that have a photo" in val
    assert len(read_predictions(run / "val_predictions.json")) == 40
    assert "pretrained models" in json.loads((run / "metrics.json").read_text())["caveat"]
    assert "pretrained models" not in testdev


def test_testdevs_answers_and_programs_change_no_prediction(laptop, run, data, tmp_path):
    file = shutil.copytree(data, tmp_path / "data") / TESTDEV
    questions = json.loads(file.read_text()).items()
    bare = {key: {name: q[name] for name in ("imageId", "question")} for key, q in questions}
    file.write_text(json.dumps(bare))

    other = submit(replace(laptop, data=tmp_path / "data", out=tmp_path / "run"))

    assert (other / "submission.json").read_bytes() == (run / "submission.json").read_bytes()


def test_a_copied_run_answers_about_a_new_photo_as_it_did_in_its_split(run, data, tmp_path, capsys):
    copy, question = shutil.copytree(run, tmp_path / "run"), next(read_questions(data / TESTDEV))
    photo = shutil.copy(DataFolder(data).photo(question.image_id), tmp_path / "mine.jpg")
    picture = tmp_path / "steps.png"
    asked = "ask", str(copy), str(photo), question.question, f"--cache={tmp_path / 'cache'}"

    main([*asked, "--json", f"--picture={picture}"])

    reply = json.loads(capsys.readouterr().out)
    assert reply["answers"][0]["text"] == read_predictions(run / "submission.json")[question.id]
    assert len(reply["steps"]) == len(reply["program"].split("->"))
    assert Image.open(picture).height > 200


def test_a_phone_photo_gets_the_upright_photos_answers_in_a_folder_and_by_file(run, data, tmp_path):
    question = next(read_questions(data / TESTDEV))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    images = tmp_path / "data/images"
    images.mkdir(parents=True)
    with Image.open(DataFolder(data).photo(question.image_id)) as photo:
        photo.save(images / "1.png")
        photo.transpose(Image.Transpose.ROTATE_90).save(images / "2.png", exif=exif)
    asked = {image: {"imageId": image, "question": question.question} for image in "12"}
    (tmp_path / "questions.json").write_text(json.dumps(asked))
    files = {"questions": tmp_path / "questions.json", "probabilities": tmp_path / "top.jsonl"}

    predict(Predict(run=run, data=images.parent, out=tmp_path / "out.json", top=1, **files))

    lines = files["probabilities"].read_text().splitlines()
    upright, sideways = (json.loads(line)["answers"][0] for line in lines)
    by_file = Asker(Run.load(run))(images / "2.png", question.question).answers[0]
    assert upright == sideways
    assert by_file.text == upright["answer"]
    assert by_file.probability == pytest.approx(upright["probability"], abs=1e-4)


def test_an_askers_cache_also_holds_the_scores_of_the_pretrained_model(run, data, tmp_path):
    question = next(read_questions(data / TESTDEV))
    asker = Asker(Run.load(run), tmp_path)

    asker.ask(asker.image(question.image_id), question.question)

    assert list(tmp_path.rglob("vlm-scores"))


def test_given_graphs_are_answered_without_photos(run, data, tmp_path, caplog):
    (tmp_path / "data/questions").mkdir(parents=True)
    questions = data / "questions/val_balanced_questions.json"
    given = {"questions": questions, "scene_graphs": data / "sceneGraphs/val_sceneGraphs.json"}

    predict(Predict(run=run, data=tmp_path / "data", out=tmp_path / "out.json", **given))

    assert len(read_predictions(tmp_path / "out.json")) == len(list(read_questions(questions)))
    assert "from the graphs alone" in caplog.text


def test_an_image_without_a_photo_is_called_simulated(network_run, data, cache):
    asker = Asker(Run.load(network_run), cache)
    images = images_of(data, "train_balanced")
    real, simulated = (asker.ask(asker.image(images[i]), "Is there a cup?") for i in (0, -1))
    assert not real.setting.startswith("a simulated graph")
    assert simulated.setting.startswith("a simulated graph")


def test_a_test_split_is_never_simulated(laptop, data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    DataFolder(copy).photo(images_of(copy, "testdev_balanced")[0]).unlink()
    with pytest.raises(RunError, match=r"no photo of image .* of testdev_balanced"):
        submit(replace(laptop, data=copy, test="testdev_balanced", out=tmp_path / "run"))


def test_each_epoch_draws_other_errors_and_a_repeat_the_same(network_run, cache):
    run = Run.load(network_run)
    images = run.images()
    table = question_table(images.data.question_files("train_balanced"), images.cache)
    plan = replace(run.plan, recipe=replace(run.plan.recipe, epochs=2))
    train = TrainingSet(images, plan, table, None)

    first, second, again = (
        d.knowledge.streams["objects"].boxes.tobytes()
        for d in (train.epoch(0), train.epoch(1), train.epoch(1))
    )

    assert first != second == again


def test_the_curriculum_starts_with_true_graphs_and_ends_with_errors(network_run):
    run = Run.load(network_run)
    images = run.images()
    table = question_table(images.data.question_files("train_balanced"), images.cache)
    recipe = replace(run.plan.recipe, epochs=4, error_curriculum=True)
    train = TrainingSet(images, replace(run.plan, recipe=recipe), table, None)

    first, last = (train.epoch(number).knowledge.streams["objects"].scores for number in (0, 3))

    assert (first == 1).all()
    assert last.mean() < 0.9


def test_scene_graphs_alone_give_a_run_that_reads_photos(laptop, data, cache, tmp_path):
    shutil.copytree(data / "sceneGraphs", tmp_path / "data/sceneGraphs")
    run = submit(replace(laptop, data=tmp_path / "data", out=tmp_path / "run", train_images=12))
    out = tmp_path / "testdev.json"

    predict(Predict(run=run, data=data, split="testdev_balanced", out=out, cache=cache))

    assert len(Run.load(run).trained_on) == 12
    assert "Accuracy" not in summary(run)
    assert len(read_predictions(out)) == len(list(read_questions(data / TESTDEV)))


def test_simulated_knowledge_reads_no_photo_and_says_so(network_flags, tmp_path):
    given = replace(network_flags, out=tmp_path, knowledge="simulated", reasoner="mac")
    text = summary(submit(given))
    assert "on val_balanced" in text
    assert "Accuracy" not in text


def test_the_executor_answers_what_an_untrained_reasoner_cannot(flags, laptop, trained, tmp_path):
    graphs = {"knowledge": "ground-truth", "regions": "off"}
    mixed = submit(
        flags(out=tmp_path, answerers=("neural", "programs"), parser=laptop.parser, **graphs)
    )
    alone, both = (Run.load(r).manifest.results["val_balanced"] for r in (trained(**graphs), mixed))
    assert both.accuracy > alone.accuracy + 20


def test_two_processes_share_the_photos_and_give_the_same_answers(run, cache, tmp_path):
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    local = "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    out = tmp_path / "again.json"
    asked = "predict", run, "--split=testdev_balanced", f"--out={out}", f"--cache={tmp_path}"

    command = [sys.executable, *launch, *local, "-m", "gqa_challenge", *asked]
    subprocess.run(command, check=True, capture_output=True)

    assert read_predictions(out) == read_predictions(run / "submission.json")


def bare_questions(data):
    questions = json.loads((data / TESTDEV).read_text()).items()
    return {key: {name: q[name] for name in ("imageId", "question")} for key, q in questions}


def predict_with_context(run, questions, folder):
    context = folder / "context.json"
    context.write_text(json.dumps(questions))
    outputs = {"out": folder / "out.json", "probabilities": folder / "top.jsonl"}
    flags = Predict(run=run, split="testdev_balanced", context=context, overwrite=True, **outputs)
    predict(flags, verbose=True)
    return outputs["probabilities"].read_text()


def test_the_other_questions_are_labelled_and_read_only_as_text(
    laptop, run, data, tmp_path, capsys
):
    reading = submit(replace(laptop, knowledge="statistical", out=tmp_path / "run"))
    answers = read_predictions(reading / "submission.json")
    label = "used the other questions about each image, and does not compare with ordinary scores"

    whole = predict_with_context(run, json.loads((data / TESTDEV).read_text()), tmp_path)
    reversed_text = dict(reversed(bare_questions(data).items()))

    assert predict_with_context(run, reversed_text, tmp_path) == whole
    assert read_predictions(tmp_path / "out.json") == answers
    assert answers != read_predictions(run / "submission.json")
    assert label in capsys.readouterr().err
    assert all(label in line for line in summary(reading).splitlines() if "% on " in line)
    assert all(label in file.read_text() for file in reading.glob("metrics*.json"))
    assert "other questions" not in summary(run)


def test_with_no_other_question_the_answers_are_the_ordinary_ones(run):
    ordinary = Run.load(run)
    reading = ordinary.with_other_questions()
    images = reading.images()
    table = question_table(images.data.question_files("testdev_balanced"), images.cache)
    scene = reading.scenes(images, "testdev_balanced", table).scene(table.image_ids[0])
    queries = [Query(replace(scene, context=[text]), [text]) for text in scene.context]

    expected, found = (
        [each.probabilities for [each] in one.answerer.answer(queries)]
        for one in (ordinary, reading)
    )

    assert found == expected


def test_a_context_about_other_images_is_refused(run, tmp_path):
    questions = {"1": {"imageId": "elsewhere", "question": "What color is the cup?"}}
    with pytest.raises(RunError, match="no question about the images"):
        predict_with_context(run, questions, tmp_path)


def test_a_network_that_was_trained_on_detections_takes_no_context(network_run, data, tmp_path):
    with pytest.raises(RunError, match="--context goes with"):
        predict_with_context(network_run, bare_questions(data), tmp_path)
