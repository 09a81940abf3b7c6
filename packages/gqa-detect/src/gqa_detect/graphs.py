"""Reading the true graphs of chosen splits."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gqa_data import DataFolder, SceneGraph, iter_scene_graphs
from gqa_vocab import Vocabulary, build_vocabulary

from gqa_detect.errors import DetectError
from gqa_detect.labels import labels_in


def graph_files(data: DataFolder, splits: Sequence[str]) -> list[Path]:
    """The splits' graph files, each once."""
    files = []
    for split in splits:
        file = data.scene_graphs_file(split)
        if file is None:
            raise DetectError(f"{data.root} has no scene graphs for the split {split}")
        files.append(file)
    return sorted(set(files))


def annotated_graphs(
    data: DataFolder, splits: Sequence[str], image_ids: Collection[str] | None = None
) -> Iterator[tuple[str, SceneGraph]]:
    """Graphs that hold an object. An empty one means that nobody annotated the image."""
    wanted = None if image_ids is None else set(image_ids)
    seen = set()
    for file in graph_files(data, splits):
        for image_id, graph in iter_scene_graphs(file):
            if image_id not in seen and (wanted is None or image_id in wanted):
                seen.add(image_id)
                if graph.objects:
                    yield image_id, graph
    if wanted is not None and (missing := wanted - seen):
        raise DetectError(
            f"{len(missing)} of the {len(wanted)} images, such as {min(missing)}, have no scene "
            f"graph in {', '.join(splits)}"
        )


def vocabulary_of(data: DataFolder, splits: Sequence[str] = ("train",)) -> Vocabulary:
    """Looks the labels of the splits' graphs up in WordNet."""
    return build_vocabulary(*labels_in(graph for _, graph in annotated_graphs(data, splits)))
