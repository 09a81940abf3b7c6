"""Sources of knowledge. A new one is a subclass, and a line in `KNOWLEDGE`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import gqa_knowledge
import gqa_vocab
from gqa_data import (
    DataFolder,
    SceneGraph,
    iter_scene_graphs,
    read_question_texts,
    source_files,
    split_tier,
)
from gqa_knowledge import (
    PAPER_THRESHOLD,
    Knowledge,
    WordCounts,
    count_words,
    graph_knowledge,
    merge,
    scaled_threshold,
    statistical_knowledge,
)

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.code import describe_code
from gqa_challenge.data.images import Counted, Images, InputConfig, Scene
from gqa_challenge.data.questions import SUBMISSION, question_table
from gqa_challenge.errors import RunError

logger = logging.getLogger(__name__)

Graphs = Iterator[tuple[str, SceneGraph]]


class KnowledgeSource:
    """Declares what it needs, and builds the streams of some images. This base knows nothing."""

    note = ""  # printed beside every score
    regions: Literal["optional", "required", "never"] = "optional"
    flags: tuple[str, ...] = ()  # the fields of `InputConfig` that only this source reads
    has_graphs = False  # its rows come from scene graphs, and so have boxes
    uses_detector = False
    uses_vocabulary = False  # that of the training images' scene graphs

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        """Decides what depends on the data, once for the whole run."""
        return config

    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """The reasoner's preset, as it suits this source."""
        return recipe

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        """What the data lacks for this split, such as "scene graphs for testdev_balanced"."""
        return None

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        """The files that it reads, by names that a user would know. They identify the run."""
        return {}

    def label_graphs(self, config: InputConfig, train_graphs: list[Path]) -> list[Path]:
        """The files whose training images give the vocabulary."""
        return train_graphs

    def build(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Knowledge | None:
        """The knowledge of images `ids`. `splits` is empty for a user's own file of questions."""
        return None

    def scene(self, images: Images, splits: Sequence[str], image_id: str) -> Scene:
        """One image, from the first of `splits` that asks about it."""
        for split in splits:
            if (
                image_id
                in question_table(images.data.question_files(split), images.cache).image_ids
            ):
                require_inputs(images.config, images.data, [split])
                return Scene(image_id, self.build(images, [split], [image_id]))
        raise _absent("question about", image_id, splits)


class GraphSource(KnowledgeSource):
    """A source whose rows come from scene graphs. A subclass gives `graphs`."""

    has_graphs = uses_vocabulary = True

    def graphs(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Graphs:
        """(image id, graph) pairs, among which are those of `ids`."""
        raise NotImplementedError

    def cache_key(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> object:
        """What the graphs are made from. With None, their rows are not cached."""
        return None

    def build(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Knowledge:
        def make() -> Knowledge:
            wanted = set(ids)
            graphs = (pair for pair in self.graphs(images, splits, ids) if pair[0] in wanted)
            name = images.config.knowledge
            knowledge = graph_knowledge(graphs, images.vocabulary, images.rows, source=name)
            if absent := [image for image in ids if image not in knowledge]:
                raise RunError(
                    f"there is no scene graph for {len(absent):,} of the images asked about, such "
                    f"as {absent[0]!r}; use questions and graphs of the same images"
                )
            return knowledge

        if (key := self.cache_key(images, splits, ids)) is None:
            return make()
        return _cached(images, (key, sorted(ids), describe_code(type(self))), make)

    def scene(self, images: Images, splits: Sequence[str], image_id: str) -> Scene:
        for other, graph in self.graphs(images, splits, [image_id]):
            if other == image_id:
                return graph_scene(images, image_id, graph)
        raise _absent("scene graph of", image_id, splits)


class Blind(KnowledgeSource):
    regions = "never"

    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """With no image to overfit it learns for longer, and a weak baseline flatters the rest."""
        return replace(recipe, epochs=8, weight_decay=0.1) if preset == "small" else recipe


class RegionsOnly(KnowledgeSource):
    regions = "required"


class Detected(GraphSource):
    note = "{detector} detector"
    uses_detector = True

    def cache_key(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Path:
        return images.detections(ids) / "graphs.json"

    def graphs(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Graphs:
        return iter_scene_graphs(self.cache_key(images, splits, ids))

    def scene(self, images: Images, splits: Sequence[str], image_id: str) -> Scene:
        assert images.detectors is not None
        [found] = images.detectors.detect(images.data, [image_id])
        return replace(graph_scene(images, image_id, found.graph), regions=found.regions)


class GroundTruth(GraphSource):
    note = "reads an image's annotations"

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        if data.scene_graphs_file(split):
            return None
        return f"scene graphs for {split}; GQA publishes them for train and val only"

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        return {"scene graphs": [data.scene_graphs_file(split) for split in splits]}

    def cache_key(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> list[Path]:
        files = map(images.data.scene_graphs_file, splits or ("val", "train"))
        return [file for file in dict.fromkeys(files) if file]

    def graphs(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Graphs:
        for file in self.cache_key(images, splits, ids):
            yield from iter_scene_graphs(file)


class External(GraphSource):
    """Anyone's graphs. Nothing is known of how they were made, so they are never ground truth."""

    note = "graphs from {files}"
    flags = ("scene_graphs",)

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        if not config.scene_graphs:
            raise RunError("--knowledge external needs --scene-graphs FILE")
        known = {image for image, _ in self._read(config)}
        asked = (question.image_id for question in read_question_texts(data.question_files(split)))
        absent = next((image for image in asked if image not in known), None)
        return absent and f"graph in --scene-graphs for image {absent!r} of {split}"

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        return {"scene graphs": self.label_graphs(config, [])}

    def label_graphs(self, config: InputConfig, train_graphs: list[Path]) -> list[Path]:
        return list(map(Path, config.scene_graphs))

    def cache_key(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> list[Path]:
        return self.label_graphs(images.config, [])

    def graphs(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Graphs:
        return self._read(images.config)

    def _read(self, config: InputConfig) -> Graphs:
        return (pair for file in config.scene_graphs for pair in iter_scene_graphs(file))


class Statistical(KnowledgeSource):
    note = "counts the words of every _{counted} question about an image, the asked one too"
    flags = ("threshold",)
    uses_vocabulary = True  # which decides the stream of each word
    _LEAST_DENSITY = {"all": 80, "balanced": 3}  # noqa: RUF012 (for runs that recorded none)

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        dense = all(data.has_split(_counted_splits(split, "all")[0]) for split in splits)
        return replace(config, counted="all" if dense else "balanced")

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        absent = [s for s in _counted_splits(split, config.counted) if not data.has_split(s)]
        return f"{absent[0]}_questions.json, whose words count for {split}" if absent else None

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        names = (name for split in splits for name in _counted_splits(split, config.counted))
        return {f"{name} questions": data.question_files(name) for name in names}

    def build(self, images: Images, splits: Sequence[str], ids: Sequence[str]) -> Knowledge:
        counted = images.config.counted
        if images.context:
            files = {str(images.context): source_files(images.context)}
        else:
            names = (name for split in splits for name in _counted_splits(split, counted))
            files = {name: images.data.question_files(name) for name in names}
        parts = [self._count(images, name, shards) for name, shards in files.items()]
        knowledge = parts[0] if len(parts) == 1 else merge(parts)
        if images.context:
            self._require_like_training(images, images.context, knowledge)
        # Balanced files may pass an image over, and it then has no rows.
        absent = [image for image in ids if image not in knowledge]
        if absent and (counted == "all" or images.context):
            raise RunError(
                f"{' and '.join(files)} has no question about {len(absent):,} of the images, such "
                f"as {absent[0]!r}; a shard may be missing, or the files are not of one split"
            )
        return knowledge

    def _count(self, images: Images, name: str, files: Sequence[Path]) -> Knowledge:
        def make() -> Knowledge:
            inputs = files, gqa_knowledge, gqa_vocab
            counts = WordCounts.load(images.cache.entry("counts.safetensors", inputs, count))
            threshold = config.threshold
            if threshold is None:
                threshold = PAPER_THRESHOLD if config.counted == "all" else scaled_threshold(counts)
            return statistical_knowledge(
                counts, images.vocabulary, threshold, merge_plurals=images.rows.merge_plurals
            )

        def count(path: Path) -> None:
            logger.info("Counting the words of %s", name)
            count_words(read_question_texts(files)).save(path)

        config = images.config
        knowledge = _cached(images, (files, config, describe_code(type(self))), make)
        kept = name, knowledge.meta["threshold"], knowledge.meta["mean_words"]
        logger.info("Counted %s: threshold %.3g, %.1f words kept for each image", *kept)
        return knowledge

    def _require_like_training(self, images: Images, context: Path, knowledge: Knowledge) -> None:
        """Real `_all` files have 190 to 450 questions an image, and balanced ones 13 to 32."""
        counted, density = str(images.config.counted), knowledge.meta["questions_per_image"]
        other = "balanced" if counted == "all" else "all"
        trained = images.questions_per_image
        least = trained / 3 if trained else self._LEAST_DENSITY[counted]
        too_dense = counted == "balanced" and density >= max(80, 5 * (trained or 0))
        official = f"_{counted}_" in context.name and trained is None
        if f"_{other}_" in context.name or too_dense or (density < least and not official):
            raise RunError(
                f"this run counted _{counted} questions"
                + (f", {trained:.3g} for each image" if trained else "")
                + f", and {context} is not of that kind: it has {density:.3g} for each image; "
                f"give all of the images' _{counted} questions as --context"
            )


KNOWLEDGE: dict[str, KnowledgeSource] = {
    "detected": Detected(),
    "statistical": Statistical(),
    "ground-truth": GroundTruth(),
    "external": External(),
    "regions": RegionsOnly(),
    "none": Blind(),
}


def find_source(name: str) -> KnowledgeSource:
    if name not in KNOWLEDGE:
        raise RunError(f"there is no knowledge {name!r}; choose from {', '.join(KNOWLEDGE)}")
    return KNOWLEDGE[name]


def describe(config: InputConfig) -> str:
    files = ", ".join(Path(file).name for file in config.scene_graphs)
    note = find_source(config.knowledge).note.format(files=files, **asdict(config))
    text = f"knowledge {config.knowledge}{note and f' ({note})'}, regions {config.regions}"
    return f"{text}, features by {config.extractor}" if config.extractor else text


def require_inputs(config: InputConfig, data: DataFolder, splits: Sequence[str]) -> None:
    for split in splits:
        if missing := KNOWLEDGE[config.knowledge].missing(config, data, split):
            raise RunError(f"{data.root}: {config.knowledge} knowledge has no {missing}")


def graph_scene(images: Images, image_id: str, graph: SceneGraph) -> Scene:
    name = images.config.knowledge
    knowledge = graph_knowledge([(image_id, graph)], images.vocabulary, images.rows, source=name)
    return Scene(image_id, knowledge, graph=graph)


def _cached(images: Images, key: object, make: Callable[[], Knowledge]) -> Knowledge:
    settings = images.config.knowledge, images.rows, images.vocabulary.to_dict()
    inputs = key, settings, gqa_knowledge, gqa_vocab
    return Knowledge.load(
        images.cache.entry("knowledge.safetensors", inputs, lambda p: make().save(p))
    )


def _counted_splits(split: str, counted: Counted | None) -> list[str]:
    """The splits whose words are counted for the images of `split`.

    The submission has no balanced file, so its images take theirs from the splits it is made of.
    A val image then has the same knowledge by either way.
    """
    if split == SUBMISSION and counted == "balanced":
        return [f"{name}_balanced" for name in ("val", "testdev", "test", "challenge")]
    if split == split_tier(split) and counted == "balanced":
        return [split]
    return [f"{split_tier(split)}_{counted}"]


def _absent(what: str, image_id: str, splits: Sequence[str]) -> RunError:
    return RunError(
        f"there is no {what} image {image_id[:80]!r} in {', '.join(splits)}; "
        "check the id, or name its split with --split"
    )
