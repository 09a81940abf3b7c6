"""`gqa explore`: its routes, and its page in headless Chromium."""

import io
import json
import re
import shutil
import socket
from contextlib import contextmanager
from threading import Thread

import pytest
import uvicorn
from fastapi.testclient import TestClient
from gqa_challenge import Asker, Run, RunError
from gqa_challenge.cli import main
from gqa_challenge.explore.app import listen, make_app
from gqa_challenge.explore.explorer import Explorer
from gqa_data import DataFolder, read_predictions, read_questions
from PIL import ExifTags, Image

GRAPHS = {"knowledge": "ground-truth", "regions": "off"}
MARKUP = '<img src="x" class="injected"><b>'


@pytest.fixture(scope="module")
def val(world):
    return list(read_questions(DataFolder(world).question_files("val_balanced")))


@pytest.fixture(scope="module")
def app_of(trained, cache):
    def make(data=None, **settings):
        return make_app(Explorer(Asker(Run.load(trained(**settings)), cache), data))

    return make


@pytest.fixture(scope="module")
def client(app_of):
    return TestClient(app_of(test=None), base_url="http://127.0.0.1:8019")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@contextmanager
def opened(browser, app):
    """The page, which may raise no error and may ask nothing of any other server."""
    server, errors, requests = uvicorn.Server(uvicorn.Config(app, log_level="error")), [], []
    with listen(0) as listener, browser.new_page() as page:
        address = "http://{}:{}/".format(*listener.getsockname())
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        try:
            page.goto(address)
            yield page
        finally:
            server.should_exit = True
            thread.join()
    assert not errors
    assert all(url.startswith(address) for url in requests)


def edit_json(path, change):
    records = json.loads(path.read_text())
    for record in records.values():
        change(record)
    path.write_text(json.dumps(records))


def test_pages_hold_every_question_once(client, val):
    first = client.get("/api/questions").json()
    pages = [client.get(f"/api/questions?page={n + 1}").json() for n in range(first["pages"])]
    assert len(pages) > 1
    assert [e["id"] for page in pages for e in page["entries"]] == [q.id for q in val]
    assert client.get("/api/questions?page=999").json() == pages[-1]
    assert client.get("/api/questions?page=-1").json() == pages[0]
    accuracy = client.get("/api/run").json()["score"]["accuracy"]
    assert 100 * (1 - first["wrong"] / first["total"]) == pytest.approx(accuracy, abs=0.01)


def test_filters(client, trained, val):
    said = read_predictions(trained(test=None) / "val_predictions.json")
    cases = {
        "outcome=wrong": lambda q: said[q.id] != q.answer,
        "outcome=right": lambda q: said[q.id] == q.answer,
        "semantic=attr": lambda q: q.types.semantic == "attr",
        "structural=query&outcome=wrong": lambda q: (
            q.types.structural == "query" and said[q.id] != q.answer
        ),
        "search=COLOR": lambda q: "color" in q.question,
        f"search={val[-1].id}": lambda q: q is val[-1],
        f"search={val[-1].image_id}": lambda q: q.image_id == val[-1].image_id,
    }
    for query, holds in cases.items():
        expected, page = (
            [q.id for q in val if holds(q)],
            client.get(f"/api/questions?{query}").json(),
        )
        assert 0 < page["total"] == len(expected) < len(val)
        assert [entry["id"] for entry in page["entries"]] == expected[:25]


def test_only_this_machine_is_served(client):
    assert client.get("/", headers={"host": "localhost:9000"}).status_code == 200
    assert client.get("/api/run", headers={"host": "other.example"}).status_code == 400
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    assert client.get("/docs").status_code == 404
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_bad_requests_name_their_cause(client, val):
    outside = f"../images/{val[0].image_id}"
    for route, query, cause in [
        ("photo", {"image": outside}, "has no image"),
        ("ask", {"image": outside, "question": "Why?"}, "has no image"),
        ("ask", {"image": val[0].image_id, "question": "a" * 1001}, "limit is 1,000"),
    ]:
        response = client.get(f"/api/{route}", params=query)
        assert response.status_code == 400
        assert cause in response.json()["error"]


def test_an_annotated_photo_is_served_unturned(app_of, own_world, val):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (30, 20)).save(DataFolder(own_world).photo(val[0].image_id), exif=exif)
    client = TestClient(app_of(own_world, **GRAPHS), base_url="http://localhost")
    photo = Image.open(io.BytesIO(client.get(f"/api/photo?image={val[0].image_id}").content))
    assert (photo.size, dict(photo.getexif())) == ((30, 20), {})


def test_other_data_than_the_runs_is_refused(app_of, tmp_path):
    question = {"77": {"imageId": "1", "question": "Why?", "answer": "no"}}
    (tmp_path / "val_balanced_questions.json").write_text(json.dumps(question))
    with pytest.raises(RunError, match="did not answer val question '77'"):
        app_of(tmp_path, **GRAPHS)


def test_a_busy_port_is_one_line(refused, trained):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with refused(rf"^gqa: .*port {port} \(.*in use.*--port.*$"):
            main(["explore", str(trained(test=None)), "--port", str(port)])


@pytest.mark.browser
def test_browsing_and_asking(browser, expect, app_of, client, val):
    with opened(browser, app_of(test=None)) as page:
        expect(page.locator("#score")).to_contain_text("Toy score")
        expect(page.locator("#setting")).to_contain_text("knowledge detected")
        expect(page.locator(".stream h2")).to_have_text(
            ["objects", "attributes", "relations", "regions"]
        )
        expect(page.locator("#photo")).not_to_have_js_property("naturalWidth", 0)
        page.click("#next")
        expect(page.locator("#origin")).to_contain_text(val[25].id)
        page.keyboard.press("ArrowUp")
        expect(page.locator("#origin")).to_contain_text(val[24].id)

        page.select_option("[name=outcome]", "wrong")
        page.select_option("[name=semantic]", "rel")
        wrong = client.get("/api/questions?outcome=wrong&semantic=rel").json()
        expect(page.locator("#count")).to_have_text(
            "{total} questions, {wrong} wrong".format(**wrong)
        )
        entry = wrong["entries"][1]
        page.locator("#questions button").nth(1).click()
        expect(page.locator("#origin")).to_contain_text(entry["id"])
        expect(page.locator("#verdict .wrong")).to_contain_text(f"true answer: {entry['answer']}")

        page.locator(".step[name=regions]").nth(1).click()
        expect(page.locator("#caption")).to_contain_text("regions, step 2")
        regions = page.locator(".stream").last.locator("tbody tr")
        expect(page.locator(".attended")).to_have_count(regions.count())
        regions.first.hover()
        expect(page.locator(".pointed")).to_have_count(1)

        page.fill("#question", "Is the okapi red?")
        page.press("#question", "Enter")
        expect(page.locator("#notes")).to_contain_text("never saw: okapi")
        expect(page.locator("#verdict span")).to_have_count(0)
        page.fill("#question", "?")
        page.press("#question", "Enter")
        expect(page.locator("#error")).to_contain_text("no words")
        expect(page.locator("#view")).to_be_hidden()


@pytest.mark.browser
def test_markup_stays_text_on_a_blank_canvas(browser, expect, app_of, own_world):
    data = DataFolder(own_world)
    shutil.rmtree(own_world / "images")
    edit_json(
        data.question_files("val_balanced")[0],
        lambda question: question.update(
            question=f"Is the cup on the table {MARKUP} red or blue?", answer=MARKUP, types=None
        ),
    )
    edit_json(
        data.scene_graphs_file("val"),
        lambda graph: [thing.update(name=MARKUP) for thing in graph["objects"].values()],
    )
    with opened(browser, app_of(own_world, **GRAPHS)) as page:
        for place in ("#questions li", "#verdict", ".thing", ".rows tbody th", "#notes"):
            expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
        expect(page.locator(".injected")).to_have_count(0)
        expect(page.locator("#photo")).to_be_hidden()
        expect(page.locator("#caption")).to_contain_text("No photo")
        expect(page.locator("[name=structural]")).to_be_disabled()


@pytest.mark.browser
@pytest.mark.parametrize(
    ("settings", "votes", "steps"),
    [
        (
            {"knowledge": "statistical", "reasoner": "msca"},
            "objects attributes relations regions",
            4,
        ),
        ({"knowledge": "none"}, "blind", 3),
    ],
)
def test_runs_without_a_graph(browser, expect, app_of, settings, votes, steps):
    with opened(browser, app_of(**settings)) as page:
        titles = ["answer", "probability", *votes.split(), "prior"]
        expect(page.locator("#votes thead th")).to_have_text(titles)
        expect(page.locator(".step")).to_have_count(steps)
        expect(page.locator("#caption")).to_have_text(re.compile("this run does not see"))


@pytest.mark.browser
def test_the_graph_reasoner_has_one_vote_and_three_streams(browser, expect, app_of):
    with opened(browser, app_of(reasoner="graph")) as page:
        titles = ["answer", "probability", "objects", "prior"]
        expect(page.locator("#votes thead th")).to_have_text(titles)
        expect(page.locator(".stream h2")).to_have_text(["objects", "attributes", "relations"])
        expect(page.locator(".attended").first).to_be_visible()
