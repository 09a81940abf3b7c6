"""Reading the true graphs of chosen splits, and the classes that they hold."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gqa_data import DataFolder, SceneGraph, iter_scene_graphs
from gqa_vocab import Vocabulary, build_vocabulary, clean_label

from gqa_detect.errors import DetectError

LEFT, RIGHT = "to the left of", "to the right of"
ATTRIBUTE_GROUPS = ("adjective", "non-adjective")
PREDICATE_GROUPS = ("left-right", "spatial", "interaction", "other")

ListedLabels = tuple[Sequence[str], Sequence[str]]  # names, and attributes


@dataclass(frozen=True)
class Labels:
    """Classes in index order. A group's classes lie together, and `*_groups` holds their counts.

    Left and right, where the graphs have them, are the first `left_right` predicates.
    """

    names: list[str]
    attributes: list[str]
    attribute_groups: list[int]
    predicates: list[str]
    predicate_groups: list[int]

    @property
    def left_right(self) -> int:
        return self.predicate_groups[0]


def annotated_graphs(
    data: DataFolder, splits: Sequence[str], image_ids: Collection[str] | None = None
) -> Iterator[tuple[str, SceneGraph]]:
    """Graphs that hold an object. An empty one means that nobody annotated the image."""
    files = set()
    for split in splits:
        if (file := data.scene_graphs_file(split)) is None:
            raise DetectError(f"{data.root} has no scene graphs for the split {split}")
        files.add(file)
    wanted, seen = None if image_ids is None else set(image_ids), set()
    for file in sorted(files):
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


def vocabulary_of(
    data: DataFolder, splits: Sequence[str] = ("train",), image_ids: Collection[str] | None = None
) -> Vocabulary:
    """Looks up in WordNet the labels of the splits' graphs, or of those among `image_ids`."""
    wanted = None if image_ids is None else set(image_ids)
    graphs = (g for i, g in annotated_graphs(data, splits) if wanted is None or i in wanted)
    return build_vocabulary(*labels_in(graphs))


def name_cleaner(vocabulary: Vocabulary, merge_plurals: bool) -> Callable[[str], str]:
    """The function from a graph's object name to a detector's target."""
    return (lambda name: vocabulary.singular(clean_label(name))) if merge_plurals else clean_label


def labels_in(graphs: Iterable[SceneGraph]) -> tuple[set[str], set[str], set[str]]:
    """The names, attributes and predicates of some graphs, as they are written there."""
    names: set[str] = set()
    attributes: set[str] = set()
    predicates: set[str] = set()
    for graph in graphs:
        for thing in graph.objects.values():
            names.add(thing.name)
            attributes.update(thing.attributes)
            predicates.update(relation.name for relation in thing.relations)
    return names, attributes, predicates


def collect_labels(
    graphs: Iterable[SceneGraph],
    vocabulary: Vocabulary,
    merge_plurals: bool,
    listed: ListedLabels = ((), ()),
) -> Labels:
    """The training graphs' classes, and the `listed`. The vocabulary groups them and adds none."""
    names, attributes, predicates = labels_in(graphs)
    names, attributes = names.union(listed[0]), attributes.union(listed[1])

    def predicate_group(predicate: str) -> str:
        return "left-right" if predicate in (LEFT, RIGHT) else vocabulary.predicate_group(predicate)

    return Labels(
        sorted(set(map(name_cleaner(vocabulary, merge_plurals), names))),
        *_by_group(attributes, vocabulary.attribute_group, ATTRIBUTE_GROUPS),
        *_by_group(predicates, predicate_group, PREDICATE_GROUPS),
    )


def _by_group(
    labels: set[str], group_of: Callable[[str], str], groups: Sequence[str]
) -> tuple[list[str], list[int]]:
    cleaned = sorted(set(map(clean_label, labels)))
    members = [[label for label in cleaned if group_of(label) == group] for group in groups]
    return [label for group in members for label in group], [len(group) for group in members]
