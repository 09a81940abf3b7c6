"""Converts another tool's scene graphs to one file in GQA's form, an image at a time."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

from gqa_data.commands import check_outputs
from gqa_data.convert import graph_forms
from gqa_data.convert.graph_forms import SGB_INFO_NAME, RawGraph
from gqa_data.convert.image_sizes import SizeOf, sizes_in_table, sizes_of_photos
from gqa_data.errors import DataError, require_file
from gqa_data.folder import DataFolder
from gqa_data.limits import MAX_LABEL_CHARS, MAX_OBJECTS
from gqa_data.records import Relation, SceneGraph, SceneObject
from gqa_data.scene_graphs import write_scene_graphs
from gqa_data.shards import Source, listed_paths

logger = logging.getLogger(__name__)

GraphForm = Literal["visual-genome", "scene-graph-benchmark", "vinvl"]

_NO_LABEL = ("__background__", "__no_attribute__", "__no_relation__")
_PROGRESS_IMAGES = 20_000


def convert_scene_graphs(
    form: GraphForm,
    source: Source,
    out: str | Path,
    *,
    photos: str | Path | None = None,
    sizes: str | Path | None = None,
    max_relations: int = 100,
    resize: tuple[int, int] = (600, 1000),
    overwrite: bool = False,
) -> int:
    """Write the graphs in the files `source` to `out`, and return how many there are.

    Args:
        photos, sizes: A folder of photos, or a table, that gives each image's size. With neither,
            an image is as large as its boxes reach; Scene-Graph-Benchmark's listed photos are read.
        max_relations: How many scored relations to keep for an image, the best first. Detectors
            score every pair of objects. Relations without a score are all kept.
        resize: The short side and the longest side of Scene-Graph-Benchmark's resized photos.
    """
    if form not in get_args(GraphForm):
        raise DataError(f"{form!r} is not a form of graphs; give one of {get_args(GraphForm)}")
    if photos is not None and sizes is not None:
        raise DataError("give --photos or --sizes, not both")
    if max_relations < 0 or min(resize) < 1:
        raise DataError("--max-relations must be 0 or more, and --resize needs two sizes in pixels")
    if not (files := listed_paths(source)):
        raise DataError("give at least one file to convert")
    # Scene-Graph-Benchmark writes a second file beside its predictions. It may also be named.
    named = next((file for file in files if file.name.endswith(SGB_INFO_NAME)), None)
    infos = {}
    if form == "scene-graph-benchmark":
        files = [file for file in files if not file.name.endswith(SGB_INFO_NAME)]
        beside = {file: file.with_name(SGB_INFO_NAME) for file in files}
        infos = {file: named if named and len(files) == 1 else beside[file] for file in files}
    for file in (*files, *infos.values()):
        require_file(file)
    protected = DataFolder(photos).inputs() if photos is not None and Path(out).exists() else []
    check_outputs([out], [*files, *infos.values(), sizes, *protected], overwrite=overwrite)
    size_of = None
    if photos is not None:
        size_of = sizes_of_photos(Path(photos))
    elif sizes is not None:
        size_of = sizes_in_table(Path(sizes))

    def read(file: Path) -> Iterator[RawGraph]:
        if form == "scene-graph-benchmark":
            return graph_forms.scene_graph_benchmark(file, infos[file], size_of, resize)
        return graph_forms.vinvl(file) if form == "vinvl" else graph_forms.visual_genome(file)

    seen: set[str] = set()
    dropped: Counter[str] = Counter()

    def converted() -> Iterator[tuple[str, SceneGraph]]:
        for file in files:
            for raw in read(file):
                where = f"{file}: image {raw.image_id!r}"
                if raw.image_id in seen:
                    raise DataError(f"{where} is given twice; give each image once")
                seen.add(raw.image_id)
                yield raw.image_id, _graph(raw, where, size_of, max_relations, dropped)
                if len(seen) % _PROGRESS_IMAGES == 0:
                    logger.info("Graphs so far: %s", f"{len(seen):,}")
        if not seen:
            raise DataError(f"{', '.join(map(str, listed_paths(source)))}: holds no graph")

    write_scene_graphs(out, converted())
    for what, count in sorted((+dropped).items()):
        logger.info("Left out: %s (%s)", what, f"{count:,}")
    if size_of is None and not infos:
        logger.warning(
            "Each image's size was set to the extent of its boxes. "
            "For the true sizes, give --photos or --sizes."
        )
    return len(seen)


def _graph(
    raw: RawGraph, where: str, size_of: SizeOf | None, max_relations: int, dropped: Counter[str]
) -> SceneGraph:
    objects: dict[str, SceneObject] = {}
    for item in raw.objects:
        numbers = [*item.box, item.score or 0, *(score or 0 for _, score in item.attributes)]
        if not all(map(math.isfinite, numbers)):
            raise DataError(f"{where}: object {item.id} has a NaN or infinite box or score")
        x1, y1, x2, y2 = map(round, item.box)
        if x2 < x1 or y2 < y1:
            raise DataError(f"{where}: object {item.id} has a box of negative size; check the form")
        if not (name := _label(item.name, dropped)) or str(item.id) in objects:
            dropped["objects with no name, or with a repeated id"] += 1
            continue
        attributes: dict[str, float | None] = {}
        for attribute, score in item.attributes:
            if label := _label(attribute, dropped):
                attributes.setdefault(label, score)
        scores = [score for score in attributes.values() if score is not None]
        objects[str(item.id)] = SceneObject(
            name, x1, y1, x2 - x1, y2 - y1, list(attributes), [], item.score, scores or None
        )
    if len(objects) > MAX_OBJECTS:
        raise DataError(f"{where} has {len(objects):,} objects; keep {MAX_OBJECTS:,} at most")
    _add_relations(objects, raw, max_relations, dropped)
    width, height = raw.size or (size_of(raw.image_id) if size_of else _extent(objects.values()))
    return SceneGraph(width, height, objects)


def _add_relations(
    objects: dict[str, SceneObject], raw: RawGraph, limit: int, dropped: Counter[str]
) -> None:
    kept: set[tuple[str, str, str]] = set()
    for edge in sorted(raw.edges, key=lambda edge: -(edge.score or 0)):
        if edge.score is not None and len(kept) >= limit:
            dropped[f"relations past the best {limit} of an image"] += 1
            continue
        triple = str(edge.subject), _label(edge.predicate, dropped), str(edge.object)
        subject, name, target = triple
        if not name or subject not in objects or target not in objects or triple in kept:
            dropped["relations that repeat another, or lack a name or an object"] += 1
            continue
        kept.add(triple)
        objects[subject].relations.append(Relation(name, target, edge.score))


def _label(text: str, dropped: Counter[str]) -> str:
    """A label as GQA writes it, in lower case with single spaces, or "" if there is none."""
    label = " ".join(text.lower().split())
    if len(label) > MAX_LABEL_CHARS:
        dropped[f"labels of over {MAX_LABEL_CHARS} characters"] += 1
        return ""
    return "" if label in _NO_LABEL else label


def _extent(objects: Iterable[SceneObject]) -> tuple[int, int]:
    """The smallest image that holds every box."""
    corners = [(1.0, 1.0), *(item.xyxy[2:] for item in objects)]
    return int(max(x for x, _ in corners)), int(max(y for _, y in corners))
