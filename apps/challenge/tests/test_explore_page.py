"""The page of `gqa explore`, in headless Chromium."""

import json
import re
import shutil
from contextlib import ExitStack, contextmanager
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import gqa_detect
import numpy as np
import pytest
import uvicorn
from gqa_challenge import Asker, Run
from gqa_challenge.explore.app import listen
from gqa_challenge.explore.explorer import Explorer
from gqa_challenge.explore.routes import make_app
from gqa_data import DataFolder, Regions, SceneGraph, SceneObject, read_questions
from PIL import Image

pytestmark = pytest.mark.browser

GRAPHS = {"knowledge": "ground-truth", "regions": "off"}
MARKUP = '<img src="x" class="injected"><b>'
widths = pytest.mark.parametrize("width", [390, 700, 1280])

# The contrast of an element's text with the backgrounds behind it, as WCAG defines it.
CONTRAST = """(element) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (...colors) => {
    for (context.fillStyle of colors) context.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = [];
  for (let e = element; e; e = e.parentElement) behind.unshift(getComputedStyle(e).backgroundColor);
  const ratio = luminance(...behind) / luminance(getComputedStyle(element).color);
  return Math.max(ratio, 1 / ratio);
}"""


class Grid(gqa_detect.Source):
    """Finds 36 uncertain objects in any photo, of which the first three are cups."""

    needs = "photos"

    @classmethod
    def train(cls, job, work, stored):
        stored.meta["names"] = ["cup"] * 3 + [f"large thing {n}" for n in range(33)]

    def detect_photo(self, photo):
        height, width = photo.shape[:2]
        objects = {}
        for n, name in enumerate(self.stored.meta["names"]):
            box = n % 6 * width / 6, n // 6 * height / 6, width / 7, height / 7
            probs = {name: 0.6, "hat": 0.3}
            objects[str(n)] = SceneObject(name, *box, score=1 - n / 50, name_probs=probs)
        nothing = Regions(np.zeros((0, 1), np.float32), np.zeros((0, 4), np.float32), width, height)
        return gqa_detect.Detection("", SceneGraph(width, height, objects), nothing)


@pytest.fixture(scope="module")
def val(world):
    return list(read_questions(DataFolder(world).question_files("val_balanced")))


@pytest.fixture(scope="module")
def app_of(trained, cache):
    def make(data=None, **settings):
        return make_app(Explorer(Asker(Run.load(trained(**settings)), cache), data))

    return make


@pytest.fixture(scope="module")
def app(app_of):
    return app_of(test=None)


@pytest.fixture(scope="module")
def photo_app(app_of):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(gqa_detect.SOURCES, "grid", Grid)
        yield app_of(detector="grid", regions="off")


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


@pytest.fixture
def visit(browser):
    """Opens a page, which may raise no error and may ask nothing of any other server."""
    errors, requests, origins = [], [], []
    with ExitStack() as stack:

        def open_page(app, query="", width=1280, **options):
            origins.append(stack.enter_context(serving(app)))
            viewport = {"width": width, "height": 800}
            page = stack.enter_context(browser.new_page(viewport=viewport, **options))
            page.on("pageerror", errors.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(f"{origins[-1]}?{query}")
            return page

        yield open_page
    assert not errors
    assert all(url.removeprefix("blob:").startswith(tuple(origins)) for url in requests)


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
    with listen(0) as listener:
        thread = Thread(target=server.run, args=([listener],))
        address = "http://{}:{}/".format(*listener.getsockname())
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def address(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def show_list(page):
    """A narrow page keeps the list in a drawer."""
    if page.locator("#browse").is_visible():
        page.get_by_role("button", name="Questions", exact=True).click()


def ask(page, text):
    page.fill("#question", text)
    page.press("#question", "Enter")


def edit_json(path, change):
    records = json.loads(path.read_text())
    for index, record in enumerate(records.values()):
        change(index, record)
    path.write_text(json.dumps(records))


@widths
def test_the_address_survives_reload_and_back(visit, expect, app, width):
    page = visit(app, width=width)
    page.locator("#splits a", has_text="testdev_balanced").click()
    show_list(page)
    page.select_option("[name=outcome]", "wrong")
    expect(page.locator("#count")).to_have_text(re.compile(r"^(\d+) questions, \1 wrong$"))
    page.click("#next")
    expect(page.locator("#page")).to_have_value("2")
    item = page.locator("#questions a").nth(1)
    question = item.get_attribute("data-id")
    item.click()
    expect(page.locator("#origin")).to_contain_text(question)
    page.locator(".tabs button", has_text="regions").click()
    page.locator("#attention .step").nth(1).click()
    page.click("#zoom-in")
    expect(page).to_have_url(re.compile("zoom=1.5_"))
    view = {"split": "testdev_balanced", "outcome": "wrong", "question": question}
    assert address(page).items() >= (view | {"step": "regions.2"}).items()
    ask(page, "Is the okapi red?")
    expect(page.locator("#answer")).to_contain_text("never saw: okapi")

    page.reload()
    expect(page.locator("#answer")).to_contain_text("never saw: okapi")
    expect(page.locator("#question")).to_have_value("Is the okapi red?")
    page.go_back()

    expect(page.locator("#origin")).to_contain_text(question)
    expect(page.locator("#verdict .wrong")).to_contain_text("true answer")
    expect(page.locator("#legend")).to_have_text("Attention: regions, step 2")
    expect(page.locator("#zoom-reset")).to_have_text("150%")
    expect(page.locator("[name=outcome]")).to_have_value("wrong")
    expect(page.locator("#page")).to_have_value("2")
    expect(page.locator("#splits [aria-current=true]")).to_contain_text("testdev_balanced")


@widths
def test_an_upload_is_asked_about_and_removed(visit, expect, photo_app, tmp_path, width):
    page = visit(photo_app, width=width)
    expect(page.locator("#verdict")).to_be_visible()
    (tmp_path / "notes.jpg").write_text("no photo")
    page.set_input_files("#file", tmp_path / "notes.jpg")
    expect(page.locator("#notices")).to_contain_text("This file is not a photo")
    Image.new("RGB", (640, 480), "teal").save(tmp_path / "mine.jpg")
    with page.expect_file_chooser() as chooser:
        page.click("#upload")
    chooser.value.set_files(tmp_path / "mine.jpg")

    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 640)
    expect(page.locator("#question")).to_be_focused()
    expect(page.locator("#verdict")).to_have_count(0)
    expect(page.locator(".box.plain")).to_have_count(36)
    ask(page, "Is there a cup?")
    expect(page.locator("#verdict strong")).to_be_visible()
    expect(page.locator("#origin")).to_contain_text("Your photo")

    link = page.url
    page.click("#remove")
    expect(page.locator("#origin")).to_contain_text("Question")
    page.goto(link)
    expect(page.locator("#photo-status")).to_contain_text("no longer in memory")


@pytest.mark.parametrize(
    ("served", "cause"),
    [("photo_app", "has 21 MB, and the limit is 20 MB"), ("app", "reads no photos")],
)
def test_a_dropped_file_that_cannot_be_used_is_refused(visit, expect, request, served, cause):
    page = visit(request.getfixturevalue(served))
    expect(page.locator("#verdict")).to_be_visible()
    dragged = page.evaluate_handle("""() => {
        const dragged = new DataTransfer();
        dragged.items.add(new File([new Uint8Array(21e6)], "huge.jpg"));
        return dragged;
    }""")
    page.dispatch_event("#stage", "drop", {"dataTransfer": dragged})
    expect(page.locator("#notices")).to_contain_text(cause)


@widths
def test_slow_and_failed_requests_show(visit, expect, app, val, width):
    page = visit(app, width=width)
    expect(page.locator("#verdict")).to_be_visible()
    expect(page.locator("#photo")).to_be_visible()
    held, routes = {}, re.compile("/api/(answer|photo)")
    page.route(routes, lambda route: held.update({urlsplit(route.request.url).path: route}))
    other = next(q for q in val[:25] if q.image_id != val[0].image_id)
    show_list(page)
    page.click(f"#questions [data-id='{other.id}']")

    expect(page.locator("#answer .loading")).to_have_text("Answering")
    expect(page.locator("#photo-status")).to_have_text("Loading the photo")
    expect(page.locator("#question")).to_have_value(other.question)
    expect(
        page.locator("#verdict, #photo, .step, .box, table").locator("visible=true")
    ).to_have_count(0)

    while len(held) < 2:
        page.wait_for_timeout(20)
    held["/api/answer"].fulfill(status=500)
    held["/api/photo"].abort()
    expect(page.locator("#answer .failure")).to_contain_text("status 500")
    expect(page.locator("#photo-status")).to_contain_text("server does not answer")
    expect(page.locator("#photo")).to_be_hidden()

    page.unroute(routes)
    page.click("#photo-status button")
    page.click("#answer button")
    expect(page.locator("#verdict")).to_be_visible()
    expect(page.locator("#photo")).to_be_visible()


def test_no_answer_outlasts_its_question(visit, expect, app):
    page = visit(app)
    expect(page.locator("#verdict")).to_be_visible()
    ask(page, "?")
    expect(page.locator("#answer .failure")).to_contain_text("no words")
    expect(page.locator("#photo")).to_be_visible()
    page.fill("[name=search]", "okapi")
    expect(page.locator("#answer")).to_have_text("No question matches.")
    expect(page.locator("#photo")).to_be_hidden()
    expect(page.locator("#upload")).to_be_hidden()


def test_a_tab_shows_nothing_of_the_next_run_on_its_port(visit, expect, app, app_of, trained):
    apps = [app]

    async def latest(scope, receive, send):
        await apps[-1](scope, receive, send)

    page = visit(latest)
    expect(page.locator("#verdict")).to_be_visible()
    apps.append(app_of(**GRAPHS))
    page.keyboard.press("ArrowDown")
    expect(page.locator("#notices")).to_contain_text("now serves another run")
    expect(page.locator("main")).to_be_hidden()
    page.click("#notices button")
    expect(page.locator("#name")).to_have_text(trained(**GRAPHS).name)
    expect(page.locator("#notices")).to_contain_text("made for another run")
    expect(page.locator("#verdict")).to_be_visible()


def test_arrow_keys_move_the_focus_through_questions_and_steps(visit, expect, app, val):
    page = visit(app, f"question={val[24].id}")
    page.locator(".program .step").first.click()
    expect(page.locator("#legend")).to_contain_text("True graph, step 1")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".program .step").nth(1)).to_be_focused()
    expect(page.locator("#legend")).to_contain_text("Detected graph, step 2")
    for key, index in ("ArrowDown", 25), ("ArrowDown", 26), ("ArrowUp", 25), ("ArrowUp", 24):
        page.keyboard.press(key)
        expect(page.locator(f"#questions [data-id='{val[index].id}']")).to_be_focused()
        expect(page.locator("#origin")).to_contain_text(val[index].id)


@pytest.mark.parametrize("width", [390, 700, 950, 1280])
def test_the_photo_is_large_and_stays_in_view_and_nothing_is_cut(visit, expect, app, width):
    page = visit(app, width=width)
    page.locator("summary").last.click()
    page.locator("details li").last.scroll_into_view_if_needed()

    expect(page.locator("#photo")).to_be_in_viewport(ratio=0.99)
    assert page.locator("#photo").bounding_box()["height"] >= (590 if width > 900 else 350)
    for part in "html", "#details", "#logits .wide":
        assert page.locator(part).evaluate("e => e.scrollWidth - e.clientWidth") == 0


def test_the_wheel_zooms_about_the_pointer_and_dragging_moves_the_photo(visit, expect, app):
    page = visit(app)
    expect(page.locator("#photo")).to_be_visible()
    x, y = 500, 400

    def under(x, y):
        box = page.locator("#photo").bounding_box()
        return (x - box["x"]) / box["width"], (y - box["y"]) / box["height"]

    point = pytest.approx(under(x, y), abs=0.005)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -400)
    expect(page.locator("#zoom-reset")).to_have_text("272%")
    assert under(x, y) == point
    page.mouse.down()
    page.mouse.move(x + 50, y - 30)
    page.mouse.up()
    assert under(x + 50, y - 30) == point
    page.keyboard.press("0")
    assert under(x, y) == point


def test_many_objects_leave_the_photo_visible_and_a_merged_row_lights_all(visit, expect, photo_app):
    page = visit(photo_app, "step=objects.1&boxes=all")
    expect(page.locator(".box.plain")).to_have_count(36)
    expect(page.locator("#attention li")).to_have_count(8)
    expect(page.locator("#photo")).to_be_visible()
    labels = [label.bounding_box() for label in page.locator(".label").all()]
    photo = page.locator("#photo").bounding_box()
    covered = sum(box["width"] * box["height"] for box in labels)
    assert 0 < covered < 0.07 * photo["width"] * photo["height"]

    page.click("#attention .more")
    page.locator("#attention li", has_text=re.compile("^cup 3 matches")).focus()
    expect(page.locator(".box.pointed")).to_have_count(3)
    page.locator("summary").first.click()
    expect(page.locator("details li").first).to_contain_text("cup 60%, hat 30%")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(visit, expect, app, scheme):
    page = visit(app, "outcome=wrong", color_scheme=scheme)
    expect(page.locator("#logits")).to_contain_text("need not sum to 100%")
    parts = page.locator(".word, td, small, .quiet, .wrong, a, #submit, .tabs button, .label")
    parts.evaluate_all("all => all.forEach((e) => e.style.setProperty('--heat', 1))")
    assert min(parts.evaluate_all(f"all => all.map({CONTRAST})")) >= 4.5


def test_markup_stays_text_and_sparse_data_is_explained(visit, expect, app_of, own_world, val):
    def change(index, question):
        question.update(question=f"Is the cup on the table {MARKUP} red or blue?", answer=MARKUP)
        question.update(semanticStr=f"select: {MARKUP}->query: name [0]", semantic=None)
        if index >= 2:
            question.update(types=None, semanticStr=None)

    data = DataFolder(own_world)
    shutil.rmtree(own_world / "images")
    edit_json(data.question_files("val_balanced")[0], change)
    edit_json(
        data.scene_graphs_file("val"),
        lambda _, graph: [thing.update(name=MARKUP) for thing in graph["objects"].values()],
    )
    page = visit(app_of(own_world, **GRAPHS))

    for place in "#questions li", "#verdict", ".label", "#attention li", ".operation", ".result":
        expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
    expect(page.locator(".injected")).to_have_count(0)
    expect(page.locator("#photo")).to_be_hidden()
    expect(page.locator("#legend")).to_contain_text("no photo")
    expect(page.locator("#splits")).to_contain_text("predicted afresh")
    expect(page.locator("#coverage")).to_contain_text(f"Of {len(val)} questions, 2 have a struct")
    page.check("[name=program]")
    expect(page.locator("#questions li")).to_have_count(2)


def test_a_reply_without_branches_shows_its_program(visit, expect, app):
    def strip(route):
        view = route.fetch().json()
        view["reply"].update(branches={}, streams={})
        route.fulfill(json=view)

    page = visit(app)
    page.route(re.compile("/api/answer"), strip)
    page.reload()
    expect(page.locator(".program .step[aria-pressed=true]")).to_be_visible()
    expect(page.locator("#attention, #logits").locator("visible=true")).to_have_count(0)


@pytest.mark.parametrize(
    ("settings", "columns", "step", "text"),
    [
        (
            {"knowledge": "statistical", "reasoner": "msca"},
            "objects attributes relations regions",
            "objects.1",
            "not seen by this run",
        ),
        ({"knowledge": "none"}, "reasoner", "blind.3", "reads the question alone"),
        ({"reasoner": "graph"}, "reasoner", "relations.1", "no branch of its own"),
    ],
)
def test_other_kinds_of_run(visit, expect, app_of, settings, columns, step, text):
    page = visit(app_of(**settings), f"step={step}")
    expect(page.locator("#logits thead th")).to_have_text(["answer", *columns.split(), "prior"])
    expect(page.locator("#details")).to_contain_text(text)
