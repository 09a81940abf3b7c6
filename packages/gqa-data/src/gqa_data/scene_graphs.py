"""Scene graphs, true or detected, in the official layout."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from gqa_data.errors import DataError
from gqa_data.json_reading import iter_json_object
from gqa_data.json_writing import write_json_object
from gqa_data.limits import MAX_LABEL_CHARS, MAX_OBJECTS
from gqa_data.records import Relation, SceneGraph, SceneObject

_WHAT = f"GQA scene graphs (image id -> width, height and up to {MAX_OBJECTS} objects)"

_Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARS)]
_Probs = dict[_Label, Annotated[float, Meta(ge=0, le=1)]]


class _Edge(Struct, omit_defaults=True, gc=False):
    name: _Label
    object: str | int
    score: float | None = None


class _Object(Struct, rename="camel", omit_defaults=True, gc=False):
    name: _Label
    x: int | float
    y: int | float
    w: int | float
    h: int | float
    attributes: list[_Label] | None = None
    # Real files hold a list; the example on GQA's site holds a dict.
    relations: list[_Edge] | dict[str, _Edge] | None = None
    score: float | None = None
    attribute_scores: list[float] | None = None
    hypernyms: list[_Label] | None = None
    attribute_hypernyms: list[_Label] | None = None
    name_probs: _Probs | None = None
    attribute_probs: dict[_Label, _Probs] | None = None


class _Graph(Struct, rename="camel", omit_defaults=True, gc=False):
    width: int
    height: int
    objects: Annotated[dict[str, _Object], Meta(max_length=MAX_OBJECTS)]
    location: str | None = None
    weather: str | None = None
    attribute_probs: dict[_Label, _Probs] | None = None


def iter_scene_graphs(path: str | Path) -> Iterator[tuple[str, SceneGraph]]:
    """Stream (image id, graph). An edge to an object that its graph lacks is left out."""
    for image_id, graph in iter_json_object(Path(path), _Graph, _WHAT):
        where = f"{path}: record {image_id!r}"
        width, height = graph.width, graph.height
        if graph.objects and min(width, height) <= 0:
            raise DataError(f"{where}: the image is {width} x {height}; give its size in pixels")
        objects = {}
        for object_id, stored in graph.objects.items():
            if not math.isfinite(stored.x + stored.y + stored.w + stored.h):
                raise DataError(f"{where}: object {object_id!r} needs finite numbers for its box")
            scores = stored.attribute_scores
            if scores is not None and len(scores) != len(stored.attributes or ()):
                raise DataError(f"{where}: object {object_id!r} needs one score per attribute")
            objects[object_id] = _loaded(stored, graph)
        yield (
            image_id,
            SceneGraph(
                width, height, objects, graph.location, graph.weather, graph.attribute_probs
            ),
        )


def read_scene_graphs(path: str | Path) -> dict[str, SceneGraph]:
    return dict(iter_scene_graphs(path))


def write_scene_graphs(path: str | Path, graphs: Iterable[tuple[str, SceneGraph]]) -> None:
    """Write official JSON. Scores and hypernyms are added only where they are set."""
    write_json_object(path, ((image_id, _stored_graph(graph)) for image_id, graph in graphs))


def _loaded(stored: _Object, graph: _Graph) -> SceneObject:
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
        stored.attribute_scores,
        stored.hypernyms or [],
        stored.attribute_hypernyms or [],
        stored.name_probs,
        stored.attribute_probs,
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
