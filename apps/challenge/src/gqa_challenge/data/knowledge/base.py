"""What a source of knowledge declares and builds."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import gqa_knowledge
import gqa_vocab
from gqa_data import DataFolder, SceneGraph
from gqa_knowledge import Knowledge, graph_knowledge

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.describe_code import describe_code
from gqa_challenge.data.image_store import ImageStore
from gqa_challenge.data.inputs import InputConfig
from gqa_challenge.data.questions import QuestionTable, question_table
from gqa_challenge.data.scenes import Need, Scene
from gqa_challenge.errors import RunError

GraphPairs = Iterator[tuple[str, SceneGraph]]  # each image's id and graph


class KnowledgeSource:
    """Declares what it provides, and builds that for some images. This base knows nothing.

    In its methods, `splits` are the splits that the images `ids` belong to. They are empty for a
    user's own file of questions.
    """

    provides: frozenset[Need] = frozenset()
    settings: tuple[str, ...] = ()  # the fields of `Submit` that only this source reads
    row_settings: tuple[str, ...] = ()  # those of `RowLimits` that it reads without graph streams
    uses_detector = False
    note = ""  # printed with the setting
    caveat = ""  # printed with every score, if that does not compare with ordinary ones

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        """Decides what depends on the data, once for the whole run. The test split comes last."""
        return config

    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """Returns the reasoner's preset as it suits this source."""
        return recipe

    def generated_questions(
        self, data: DataFolder, train: Sequence[str], test: str, usual: int
    ) -> int:
        """Returns how many questions to generate for each graph, where the preset has `usual`."""
        return usual

    def with_threshold(self, config: InputConfig, data: DataFolder, test: str) -> InputConfig:
        """Decides how often a word must be counted to reach a network."""
        return config

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        """Returns what the data lacks for this split, such as "scene graphs for testdev"."""
        return None

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        """Returns the files that it reads, by names that a user knows. They identify the run."""
        return {}

    def label_graphs(self, config: InputConfig, train_graphs: list[Path]) -> list[Path]:
        """Returns the files whose training images give the vocabulary."""
        return train_graphs

    def graphs(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> GraphPairs:
        """Yields (image id, graph) pairs, among which are those of `ids`."""
        raise NotImplementedError

    def streams(
        self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]
    ) -> Knowledge | None:
        """Returns the streams of these images."""
        return None

    def training_streams(
        self,
        images: ImageStore,
        splits: Sequence[str],
        questions: QuestionTable,
        seed: int,
        error_strength: float = 1.0,
    ) -> Knowledge | None:
        """Returns the streams for one epoch's questions.

        `seed` differs between epochs. `error_strength`, from 0 to 1, is for simulated errors.
        """
        return self.streams(images, splits, questions.image_ids)

    def context(self, images: ImageStore, splits: Sequence[str]) -> list[QuestionTable]:
        """Returns the questions that describe the images."""
        return []

    def scene(self, images: ImageStore, splits: Sequence[str], image_id: str) -> Scene:
        """Returns one image, from the first of `splits` that asks about it."""
        split_of(images, splits, image_id)
        return Scene(image_id)


class GraphSource(KnowledgeSource):
    """A source of scene graphs, and of the streams that they give. A subclass writes `graphs`."""

    provides = frozenset[Need]({"photo", "graph", "streams", "graph streams", "regions"})

    def cache_key(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> object:
        """Returns what the graphs are made from. With None, their streams are not cached."""
        return None

    def streams(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> Knowledge:
        def make() -> Knowledge:
            return graph_streams(images, self.graphs(images, splits, ids), ids)

        key = self.cache_key(images, splits, ids)
        if key is None:
            return make()
        return cached_streams(images, (key, sorted(ids), describe_code(type(self))), make)

    def scene(self, images: ImageStore, splits: Sequence[str], image_id: str) -> Scene:
        for other, graph in self.graphs(images, splits, [image_id]):
            if other == image_id:
                return graph_scene(images, image_id, graph)
        raise _absent("scene graph of", image_id, splits)


def graph_streams(images: ImageStore, graphs: GraphPairs, ids: Sequence[str]) -> Knowledge:
    """Makes the streams of images `ids` from their graphs."""
    wanted = set(ids)
    own = (pair for pair in graphs if pair[0] in wanted)
    knowledge = graph_knowledge(own, images.vocabulary, images.rows, source=images.config.knowledge)
    require_graphs([image for image in ids if image not in knowledge])
    return knowledge


def graph_scene(images: ImageStore, image_id: str, graph: SceneGraph) -> Scene:
    knowledge = graph_streams(images, iter([(image_id, graph)]), [image_id])
    return Scene(image_id, knowledge, graph=graph)


def cached_streams(images: ImageStore, key: object, make: Callable[[], Knowledge]) -> Knowledge:
    settings = images.config.knowledge, images.rows, images.vocabulary.to_dict()
    inputs = key, settings, gqa_knowledge, gqa_vocab
    path = images.cache.entry("knowledge.safetensors", inputs, lambda path: make().save(path))
    return Knowledge.load(path)


def require_graphs(absent: Sequence[str]) -> None:
    """Raises if any image that is asked about has no graph."""
    if absent:
        raise RunError(
            f"there is no scene graph for {len(absent):,} of the images asked about, such "
            f"as {absent[0]!r}; use questions and graphs of the same images"
        )


def split_of(images: ImageStore, splits: Sequence[str], image_id: str) -> str:
    """Returns the first of `splits` that asks about the image."""
    for split in splits:
        if image_id in question_table(images.data.question_files(split), images.cache).image_ids:
            return split
    raise _absent("question about", image_id, splits)


def _absent(what: str, image_id: str, splits: Sequence[str]) -> RunError:
    return RunError(
        f"there is no {what} image {image_id[:80]!r} in {', '.join(splits)}; "
        "check the id, or name its split with --split"
    )
