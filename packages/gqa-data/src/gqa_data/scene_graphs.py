"""Scene graphs, true or detected, in the official layout."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from gqa_data.errors import DataError, require_file
from gqa_data.json_reading import iter_json_object, read_json
from gqa_data.json_writing import write_json_object
from gqa_data.limits import MAX_LABEL_CHARS, MAX_OBJECTS, MAX_RECORD_BYTES
from gqa_data.records import Relation, SceneGraph, SceneObject

T = TypeVar("T")

_WHAT = f"GQA scene graphs (image id -> width, height and up to {MAX_OBJECTS} objects)"
_WHAT_ONE = f"a scene graph (width, height and up to {MAX_OBJECTS} objects)"
# A graph with no id starts with one of its own fields, or with a member that is not a graph.
_ONE_GRAPH = re.compile(
    rb'\s*\{\s*"(?:(?:objects|attributeProbs|attribute_probs)"|[^"]*"\s*:\s*[^\s{])'
)

_Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
_Probs = dict[_Label, Annotated[float, Meta(ge=0, le=1)]]


class _Edge(Struct, omit_defaults=True, gc=False):
    name: _Label
    object: str | int
    score: float | None = None


class _Object(Struct, omit_defaults=True, gc=False):
    name: _Label
    x: int | float
    y: int | float
    w: int | float
    h: int | float
    attributes: list[_Label] | None = None
    # Real files hold a list; the example on GQA's site holds a dict.
    relations: list[_Edge] | dict[str, _Edge] | None = None
    score: float | None = None
    attributeScores: list[float] | None = None
    hypernyms: list[_Label] | None = None
    attributeHypernyms: list[_Label] | None = None
    nameProbs: _Probs | None = None
    attributeProbs: dict[_Label, _Probs] | None = None
    # The same four, spelled as `SceneObject` spells them. These are read, and never written.
    attribute_scores: list[float] | None = None
    attribute_hypernyms: list[_Label] | None = None
    name_probs: _Probs | None = None
    attribute_probs: dict[_Label, _Probs] | None = None


class _Graph(Struct, omit_defaults=True, gc=False):
    width: int
    height: int
    objects: Annotated[dict[str, _Object], Meta(max_length=MAX_OBJECTS)]
    location: str | None = None
    weather: str | None = None
    attributeProbs: dict[_Label, _Probs] | None = None
    attribute_probs: dict[_Label, _Probs] | None = None


def iter_scene_graphs(path: str | Path) -> Iterator[tuple[str, SceneGraph]]:
    """Stream (image id, graph). An edge to an object that its graph lacks is left out."""
    for image_id, graph in iter_json_object(Path(path), _Graph, _WHAT):
        yield image_id, _loaded_graph(graph, f"{path}: record {image_id!r}")


def read_scene_graphs(path: str | Path) -> dict[str, SceneGraph]:
    return dict(iter_scene_graphs(path))


def read_scene_graph(path: str | Path, image_id: str | None = None) -> SceneGraph:
    """One graph, from a file that holds it alone, with or without its image's id.

    `image_id` picks one from a file of many, which is read no further than that graph.
    """
    path = Path(path)
    require_file(path)
    with path.open("rb") as file:
        alone = _ONE_GRAPH.match(file.read(4096).removeprefix(codecs.BOM_UTF8))
    if alone:
        if image_id is not None:
            raise DataError(f"{path}: is one graph, with no image id; leave {image_id[:80]!r} out")
        if path.stat().st_size > MAX_RECORD_BYTES:
            limit = MAX_RECORD_BYTES // 2**20
            raise DataError(f"{path}: is over {limit} MiB; expected {_WHAT_ONE}")
        return _loaded_graph(read_json(path, _Graph, _WHAT_ONE), str(path))
    if image_id is not None:
        for key, graph in iter_scene_graphs(path):
            if key == image_id:
                return graph
        raise DataError(f"{path}: has no graph for image {image_id[:80]!r}; check the id")
    graphs = list(islice(iter_scene_graphs(path), 2))
    if not graphs:
        raise DataError(f"{path}: holds no graph; expected {_WHAT_ONE}")
    if len(graphs) > 1:
        raise DataError(f"{path}: holds several graphs; give an image id, such as {graphs[0][0]!r}")
    return graphs[0][1]


def write_scene_graphs(path: str | Path, graphs: Iterable[tuple[str, SceneGraph]]) -> None:
    """Write official JSON. Scores and hypernyms are added only where they are set."""
    write_json_object(path, ((image_id, _stored_graph(graph)) for image_id, graph in graphs))


def _loaded_graph(graph: _Graph, where: str) -> SceneGraph:
    width, height = graph.width, graph.height
    if graph.objects and min(width, height) <= 0:
        raise DataError(f"{where}: the image is {width} x {height}; give its size in pixels")
    objects = {}
    for object_id, stored in graph.objects.items():
        if not math.isfinite(stored.x + stored.y + stored.w + stored.h):
            raise DataError(f"{where}: object {object_id!r} needs finite numbers for its box")
        item = objects[object_id] = _loaded_object(stored, graph)
        if item.attribute_scores is not None and len(item.attribute_scores) != len(item.attributes):
            raise DataError(f"{where}: object {object_id!r} needs one score per attribute")
    probs = _either(graph.attributeProbs, graph.attribute_probs)
    return SceneGraph(width, height, objects, graph.location, graph.weather, probs)


def _either(camel: T | None, snake: T | None) -> T | None:
    return snake if camel is None else camel


def _loaded_object(stored: _Object, graph: _Graph) -> SceneObject:
    edges = stored.relations.values() if isinstance(stored.relations, dict) else stored.relations
    relations = [
        Relation(edge.name, target, edge.score)
        for edge in edges or ()
        if (target := str(edge.object)) in graph.objects
    ]
    return SceneObject(
        stored.name,
        stored.x,
        stored.y,
        stored.w,
        stored.h,
        stored.attributes or [],
        relations,
        stored.score,
        _either(stored.attributeScores, stored.attribute_scores),
        stored.hypernyms or [],
        _either(stored.attributeHypernyms, stored.attribute_hypernyms) or [],
        _either(stored.nameProbs, stored.name_probs),
        _either(stored.attributeProbs, stored.attribute_probs),
    )


def _stored_graph(graph: SceneGraph) -> _Graph:
    objects = {
        object_id: _Object(
            item.name,
            item.x,
            item.y,
            item.w,
            item.h,
            item.attributes,
            [_Edge(edge.name, edge.object, edge.score) for edge in item.relations],
            item.score,
            item.attribute_scores,
            item.hypernyms or None,
            item.attribute_hypernyms or None,
            item.name_probs,
            item.attribute_probs,
        )
        for object_id, item in graph.objects.items()
    }
    return _Graph(
        graph.width, graph.height, objects, graph.location, graph.weather, graph.attribute_probs
    )
