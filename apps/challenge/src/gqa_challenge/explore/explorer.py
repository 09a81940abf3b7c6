"""What the page shows of a run, whatever serves it."""

import io
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

from gqa_data import SceneGraph, read_photo, read_predictions, read_questions, read_scene_graphs
from PIL import Image

from gqa_challenge.ask.asker import Asker, load_scene
from gqa_challenge.ask.reply import Reply
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.errors import RunError
from gqa_challenge.explore.catalog import Catalog
from gqa_challenge.run.manifest import VAL_PREDICTIONS, Result

_SCENES_KEPT = 32
_BLANK_SIZE = 4, 3


@dataclass(frozen=True)
class Overview:
    name: str
    setting: str
    toy: bool
    split: str
    score: Result
    types: dict[str, dict[str, int]]


@dataclass(frozen=True)
class ObjectBox:
    name: str
    box: list[float]  # x1, y1, x2, y2 within [0, 1]


@dataclass(frozen=True)
class View:
    reply: Reply
    has_photo: bool
    size: tuple[int, int]  # of the canvas, where there is no photo
    things: list[ObjectBox]
    things_are: str


class Explorer:
    def __init__(self, asker: Asker, data: Path | None = None) -> None:
        run, split = asker.run, asker.run.plan.val
        if not run.manifest.finished:
            raise RunError(f"{run.folder} has no scores yet; repeat its `gqa submit` to finish it")
        images = run.images(data, asker.cache)
        self._data = folder = images.data
        predictions = read_predictions(run.folder / VAL_PREDICTIONS)
        self.catalog = Catalog(read_questions(folder.question_files(split)), predictions)
        name, score = run.folder.resolve().name, run.manifest.results[split]
        self.overview = Overview(
            name, str(run.plan), run.plan.toy, split, score, self.catalog.types()
        )
        self._asker, self._detected = asker, KNOWLEDGE[run.plan.input.knowledge].uses_detector
        graphs = None if self._detected else folder.scene_graphs_file(split)
        self._annotated = read_scene_graphs(graphs) if graphs else {}
        self._scene = lru_cache(_SCENES_KEPT)(partial(load_scene, images, [split]))
        self._lock = Lock()  # requests come on several threads, and share one model

    def view(self, image_id: str, question: str) -> View:
        self._require_listed(image_id)
        with self._lock:
            scene = self._scene(image_id)
            reply = self._asker.ask(scene, question)
        graph = scene.graph or self._annotated.get(image_id)
        things = _things(graph) if graph else []
        size = (graph.width, graph.height) if graph and things else scene.size or _BLANK_SIZE
        kind = "Detected objects" if self._detected else "Annotated objects"
        if scene.graph is None:
            kind += ", which this run does not see"
        return View(reply, scene.photo is not None, size, things, kind)

    def photo(self, image_id: str) -> bytes:
        """Encoded afresh: a browser would obey the file's EXIF rotation, and the boxes do not."""
        self._require_listed(image_id)
        pixels, jpeg = read_photo(self._data.photo(image_id), upright=False), io.BytesIO()
        Image.fromarray(pixels).save(jpeg, "JPEG", quality=95, subsampling=0)
        return jpeg.getvalue()

    def _require_listed(self, image_id: str) -> None:
        if image_id not in self.catalog.images:
            raise RunError(f"{self.overview.split} has no image {image_id[:80]!r}")


def _things(graph: SceneGraph) -> list[ObjectBox]:
    def box(*corners: float) -> list[float]:
        extent = graph.width, graph.height, graph.width, graph.height
        return [min(max(edge / side, 0), 1) for edge, side in zip(corners, extent, strict=True)]

    return [ObjectBox(t.name, box(*t.xyxy)) for t in graph.objects.values()]
