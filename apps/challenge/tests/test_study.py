"""Whole studies on a tiny toy world."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import gqa_eval
import pytest
import torch
from gqa_challenge import Run, RunError, Study, run_study, submit
from gqa_challenge.cli import main
from gqa_challenge.run.manifest import exclusive
from gqa_challenge.run.run import save_model
from gqa_challenge.study import command, evaluator
from gqa_data import DataError
from gqa_engine import Hardware

MARKUP = "<img src=x onerror=alert(1)>"
VAL = "questions/val_balanced_questions.json"


def found(folder):
    study = json.loads((folder / "study.json").read_text())
    return study, {tuple(row["setting"].values()): row for row in study["rows"]}


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail(f"{name} was called"))


@pytest.fixture(scope="module")
def done(world, cache, tmp_path_factory):
    """The flags of a finished study of data with nothing to detect in. Do not change it."""
    root = tmp_path_factory.mktemp("study")
    unseen = shutil.ignore_patterns("objects", "images", "toy.json")
    data = shutil.copytree(world, root / "<b>&data", ignore=unseen)
    questions = json.loads((data / VAL).read_text())
    next(iter(questions.values()))["types"]["semantic"] = MARKUP
    (data / VAL).write_text(json.dumps(questions))
    flags = Study(
        data=data, cache=cache, out=root / "out", device="cpu", epochs=1, thresholds=(1000,)
    )
    run_study(flags)
    return flags


@pytest.fixture
def copied(done, tmp_path):
    """The same study and its data, as if on another machine."""
    data, out = (shutil.copytree(path, tmp_path / path.name) for path in (done.data, done.out))
    return replace(done, data=data, out=out)


def test_rows_hold_their_runs_scores_or_say_why_not(done):
    study, rows = found(done.out)

    finished = [row for row in rows.values() if row["status"] == "finished"]
    assert [cell for row in finished for cell in row["cells"]] == [
        *(
            f"{k}-{r}-seed0"
            for k in ("none", "statistical", "ground-truth")
            for r in ("mac", "msca")
        ),
        "statistical-mac-threshold1000-seed0",
    ]
    for row in finished:
        run = json.loads((done.out / row["cells"][0] / "run.json").read_text())
        assert run["plan"]["test"] != "submission_all"
        assert row["scores"].keys() == run["results"].keys()
        for split, result in run["results"].items():
            assert row["scores"][split]["accuracy"] == pytest.approx(result["accuracy"])
            assert row["scores"][split]["interval"] == pytest.approx(result["interval"])
    assert rows["ground-truth", "mac", None]["unscored"] == {"testdev_balanced": "no scene graphs"}
    assert "testdev_balanced" in rows["statistical", "msca", None]["scores"]
    assert "neither object features nor photos" in rows["detected", "mac", None]["reason"]
    assert "no object features" in rows["regions", "mac", None]["reason"]
    assert rows["statistical", "mac", 1000]["worth"]["mean_words"] == 0
    assert rows["statistical", "mac", None]["worth"]["mean_words"] > 0
    assert study["verdict"]["outcome"] == "withheld"
    assert "Lacks the detected row" in "".join(
        ElementTree.parse(done.out / "chart.svg").getroot().itertext()
    )


def test_gaps_are_the_evaluators_paired_comparisons(done):
    gap = found(done.out)[0]["gaps"]["knowledge"][0]

    names = "ground-truth-mac-seed0", "statistical-mac-seed0"
    paired = gqa_eval.compare(
        done.data / VAL, *(done.out / n / "val_predictions.json" for n in names)
    )
    assert gap["difference"] == pytest.approx(paired.difference)
    assert gap["interval"] == pytest.approx(paired.interval)


def test_only_the_branch_that_knows_an_answer_is_worth_anything(copied):
    cell = copied.out / "ground-truth-mac-seed0"
    run = Run.load(cell)
    answers = [q["answer"] for q in json.loads((copied.data / VAL).read_text()).values()]
    with torch.no_grad():
        run.model.bias[run.lexicon.answers.index("no")] = 1e3
        layers = run.model.reasoner.branches["relations"].modules()
        last = [m for m in layers if getattr(m, "out_features", 0) == len(run.model.bias)][-1]
        last.bias[run.lexicon.answers.index("yes")] = 1e4
    save_model(cell / "model.safetensors", run.model, run.images(None, None), ())
    (cell / "worth.json").unlink()

    worth = found(run_study(copied))[1]["ground-truth", "mac", None]["worth"]

    yes, no = (100 * answers.count(word) / len(answers) for word in ("yes", "no"))
    assert yes != no
    assert worth["without"] == pytest.approx({"objects": yes, "attributes": yes, "relations": no})


def test_a_copied_study_keeps_its_cells_and_preset_on_a_gpu(done, copied, monkeypatch):
    gpu = Hardware(torch.device("cuda"))
    monkeypatch.setattr(Hardware, "choose", lambda *_: gpu)
    forbid(monkeypatch, command, "submit")
    forbid(monkeypatch, evaluator, "measure_ablation")

    assert found(run_study(copied)) == found(done.out)


def test_report_only_names_an_unfinished_cell_and_a_repeat_trains_just_that(copied):
    shutil.rmtree(copied.out / "none-mac-seed0")
    kept = {path: path.stat().st_mtime_ns for path in copied.out.glob("*/model.safetensors")}

    row = found(run_study(replace(copied, report_only=True)))[1]["none", "mac", None]
    assert (row["status"], row["reason"]) == ("unfinished", "waiting for none-mac-seed0")
    assert not (copied.out / "none-mac-seed0").exists()

    assert found(run_study(copied))[1]["none", "mac", None]["status"] == "finished"
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_submit_fills_a_cell_with_its_own_test_split(flags, world, cache, tmp_path):
    submit(flags(knowledge="regions", test=None, out=tmp_path / "regions-mac-seed0"))
    study = Study(data=world, cache=cache, out=tmp_path, epochs=2, batch_size=64, report_only=True)

    _, rows = found(run_study(study))

    assert list(rows["regions", "mac", None]["scores"]) == ["val_balanced", "testdev_balanced"]
    assert "Toy data" in (tmp_path / "chart.svg").read_text()


def test_other_settings_or_data_are_refused(copied):
    with pytest.raises(RunError, match=r"other settings \(epochs\)"):
        run_study(replace(copied, epochs=2))

    questions = json.loads((copied.data / VAL).read_text())
    questions["new"] = next(iter(questions.values()))
    (copied.data / VAL).write_text(json.dumps(questions))
    with pytest.raises(RunError, match=r"other inputs \(val_balanced questions\)"):
        run_study(copied)


def test_predictions_that_do_not_earn_the_recorded_score_are_refused(copied):
    (copied.out / "none-mac-seed0/val_predictions.json").write_text(
        '[{"questionId": "1", "prediction": "no"}]'
    )
    with pytest.raises(RunError, match="does not score on this val_balanced what its run recorded"):
        run_study(copied)


def test_a_bad_file_stops_the_study(copied):
    shutil.rmtree(copied.out / "ground-truth-mac-seed0")
    shutil.rmtree(copied.out / "ground-truth-msca-seed0")
    (copied.data / "sceneGraphs/val_sceneGraphs.json").write_text('{"1": {')

    with pytest.raises(DataError, match="val_sceneGraphs"):
        run_study(copied)


def test_a_folder_in_use_or_of_something_else_is_refused(done, tmp_path):
    with exclusive(done.out), pytest.raises(RunError, match="in use"):
        run_study(done)

    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(RunError, match="of no known study"):
        run_study(replace(done, out=tmp_path))
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "processes", "message"),
    [
        ("--seeds 1 1", 1, "--seeds repeats"),
        ("--seeds", 1, "--seeds needs"),
        ("--jobs 0", 1, "--jobs cannot be 0"),
        ("--thresholds nan", 1, "--thresholds cannot be"),
        ("--thresholds 2 --reasoners graph", 1, "needs mac or msca"),
        ("--regions gqa", 1, "no object features"),
        ("--val nowhere", 1, "nowhere"),
        ("--report-only", 1, "there is no study"),
        ("", 2, "torchrun"),
    ],
)
def test_mistakes_are_refused_before_a_folder_is_made(
    refused, done, tmp_path, monkeypatch, arguments, processes, message
):
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    places = "--data", str(done.data), "--cache", str(done.cache), "--out", str(tmp_path / "out")

    with refused(message):
        main(["study", *places, *arguments.split()])
    assert not (tmp_path / "out").exists()


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_report_stands_alone_in_a_browser_and_keeps_text_as_text(done):
    from playwright.sync_api import sync_playwright

    address, requests, inks = (done.out / "report.html").as_uri(), [], set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            inks.add(page.evaluate("getComputedStyle(document.body).color"))

        assert (requests, len(inks)) == ([address], 2)
        assert page.locator("script, img").count() == 0
        assert MARKUP in page.inner_text("#types")
        assert "<b>&data" in page.inner_text("#scores caption")
        assert "81.14" in page.inner_text("#paper")
        assert page.locator("#sweep circle").count() == 2
        assert page.locator(".gaps rect.knowledge, .gaps rect.reasoner").count() == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
