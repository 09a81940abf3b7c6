"""One scene graph out of a file that holds it alone, or holds GQA's image id -> graph."""

import codecs
import re
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from gqa_data import DataError, SceneGraph, iter_scene_graphs

from gqa_challenge.errors import RunError

# A lone graph starts with one of its own fields, or with some other member that is no graph.
_LONE = re.compile(rb'\s*\{\s*"(?:(?:width|height|objects|location|weather)"|[^"]*"\s*:\s*[^\s{])')


def read_graph(path: Path, image_id: str | None) -> tuple[str, SceneGraph]:
    if path.is_file() and _is_lone(path):
        if image_id is not None:
            raise RunError(f"{path} is one graph, with no image id; leave {image_id[:80]!r} out")
        return path.name, _read_lone(path)
    if image_id is not None:
        if (graph := find_graph(path, image_id)) is None:
            raise RunError(f"{path} has no graph for image {image_id[:80]!r}; check the id")
        return image_id, graph
    graphs = list(islice(iter_scene_graphs(path), 2))
    if not graphs:
        raise RunError(f"{path} holds no scene graph; give one with width, height and objects")
    if len(graphs) > 1:
        raise RunError(
            f"{path} holds several graphs; put an image id, such as {graphs[0][0]!r}, "
            "before the question"
        )
    return graphs[0]


def find_graph(path: Path, image_id: str) -> SceneGraph | None:
    """Reads no further than the graph, and keeps no other."""
    return next((graph for key, graph in iter_scene_graphs(path) if key == image_id), None)


def _is_lone(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_LONE.match(file.read(4096).removeprefix(codecs.BOM_UTF8)))


def _read_lone(path: Path) -> SceneGraph:
    """Under an id it is a file of GQA's, and gets that reader's checks and limits."""
    with TemporaryDirectory() as scratch:
        wrapped = Path(scratch, "graphs.json")
        wrapped.write_bytes(b'{"":%b}' % path.read_bytes().removeprefix(codecs.BOM_UTF8))
        try:
            return dict(iter_scene_graphs(wrapped))[""]
        except DataError as error:
            message = str(error).replace(str(wrapped), str(path))
            raise DataError(message.replace("record ''", "the graph")) from None
