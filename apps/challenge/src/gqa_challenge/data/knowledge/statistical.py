"""Knowledge from all the questions about an image: the words that they use often."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import gqa_knowledge
import gqa_vocab
from gqa_data import DataFolder, QuestionText, SceneGraph, read_question_texts, split_tier
from gqa_knowledge import (
    PAPER_THRESHOLD,
    Knowledge,
    WordCounts,
    count_words,
    merge,
    scaled_threshold,
    statistical_knowledge,
)

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.describe_code import describe_code
from gqa_challenge.data.image_store import ImageStore
from gqa_challenge.data.inputs import Counted, InputConfig
from gqa_challenge.data.knowledge.base import GraphPairs, KnowledgeSource, cached_streams, split_of
from gqa_challenge.data.knowledge.detected import Detected
from gqa_challenge.data.questions import (
    SUBMISSION,
    TESTDEV,
    QuestionTable,
    context_texts,
    question_table,
)
from gqa_challenge.data.scenes import Need, Scene
from gqa_challenge.errors import RunError

logger = logging.getLogger(__name__)

_DETECTED = Detected()
# Real `_all` files have 190 to 450 questions an image, and balanced ones 13 to 32.
_LEAST_DENSITY = {"all": 80, "balanced": 3}
_PAPER_TEST_DENSITY = 400  # the questions an image in test_all, where the paper's threshold is 10
_SPARSE = 2 / 3  # of the test split's density; real questions below it are filled up


class Statistical(KnowledgeSource):
    """Its graphs are the detector's if the run has one, and otherwise empty."""

    provides = frozenset[Need]({"photo", "graph", "streams", "regions", "context"})
    settings = ("threshold",)
    row_settings = ("merge_plurals",)
    note = "reads the questions about an image in the _{counted} files"
    caveat = "used the other questions about each image, and does not compare with ordinary scores"

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        return replace(config, counted="all" if _has_all_files(data, splits) else "balanced")

    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """Leaves out simple questions, which would be counted and which no test split has."""
        return replace(recipe, simple_questions=0.0)

    def generated_questions(
        self, data: DataFolder, train: Sequence[str], test: str, usual: int
    ) -> int:
        """Returns as many as give the training images the test split's density of questions."""
        if train and _has_all_files(data, [*train, test]):
            return 0
        if not data.has_split(test) or not all(map(data.scene_graphs_file, train)):
            return usual
        wanted = _test_density(data, test)
        real = _density(data, train)
        return round(wanted - real) if real < _SPARSE * wanted else 0

    def with_threshold(self, config: InputConfig, data: DataFolder, test: str) -> InputConfig:
        """Scales the paper's threshold to the test split, and then every split has the same."""
        if config.threshold is not None or config.counted == "all":
            return config
        threshold = PAPER_THRESHOLD * _test_density(data, test) / _PAPER_TEST_DENSITY
        return replace(config, threshold=round(threshold, 2))

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        for name in _counted_splits(split, config.counted):
            if not data.has_split(name):
                return f"{name}_questions.json, whose words count for {split}"
        return _DETECTED.missing(config, data, split)

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        names = (name for split in splits for name in _counted_splits(split, config.counted))
        return {f"{name} questions": data.question_files(name) for name in names}

    def graphs(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> GraphPairs:
        if images.detectors:
            return _DETECTED.graphs(images, splits, ids)
        return ((image_id, SceneGraph(1, 1)) for image_id in ids)

    def context(self, images: ImageStore, splits: Sequence[str]) -> list[QuestionTable]:
        return [question_table(files, images.cache) for files in _files(images, splits).values()]

    def streams(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> Knowledge:
        files = _files(images, splits)
        parts = [
            self._count(images, name, [*shards, *images.asked]) for name, shards in files.items()
        ]
        knowledge = parts[0] if len(parts) == 1 else merge(parts)
        if images.context:
            _require_like_training(images, knowledge)
        # Balanced files may pass an image over, and it then has no rows.
        absent = [image for image in ids if image not in knowledge]
        if absent and (images.config.counted == "all" or images.context):
            raise RunError(
                f"{' and '.join(files)} has no question about {len(absent):,} of the images, such "
                f"as {absent[0]!r}; a shard may be missing, or the files are not of one split"
            )
        return knowledge

    def training_streams(
        self,
        images: ImageStore,
        splits: Sequence[str],
        questions: QuestionTable,
        seed: int,
        error_strength: float = 1.0,
    ) -> Knowledge:
        """Counts the epoch's own questions. Each is in its own knowledge, as it is in a test."""
        if images.config.counted == "all":
            return self.streams(images, splits, questions.image_ids)
        texts = (
            QuestionText(each.id, each.image_id, each.question) for each in questions.examples()
        )
        return _knowledge(images, count_words(texts))

    def scene(self, images: ImageStore, splits: Sequence[str], image_id: str) -> Scene:
        own = [split_of(images, splits, image_id)]
        [(_, graph)] = self.graphs(images, own, [image_id])
        knowledge = self.streams(images, own, [image_id])
        context = context_texts(self.context(images, own), image_id)

        def with_question(question: str) -> Knowledge:
            texts = _question_texts(image_id, [*context, question])
            return _knowledge(images, count_words(texts), knowledge.meta.get("threshold"))

        return Scene(image_id, knowledge, graph=graph, context=context, recount=with_question)

    def _count(self, images: ImageStore, name: str, files: Sequence[Path]) -> Knowledge:
        config = images.config

        def count(path: Path) -> None:
            logger.info("Counting the words of %s", name)
            count_words(read_question_texts(files)).save(path)

        def make() -> Knowledge:
            inputs = files, gqa_knowledge, gqa_vocab
            counts = WordCounts.load(images.cache.entry("counts.safetensors", inputs, count))
            return _knowledge(images, counts)

        knowledge = cached_streams(images, (files, config, describe_code(type(self))), make)
        logger.info(
            "Counted %s: threshold %.3g, %.1f words kept for each image",
            name,
            knowledge.meta["threshold"],
            knowledge.meta["mean_words"],
        )
        return knowledge


def _knowledge(images: ImageStore, counts: WordCounts, threshold: float | None = None) -> Knowledge:
    """Returns the streams of the words above the run's threshold, or above the given one."""
    config = images.config
    if threshold is None:
        threshold = config.threshold
    if threshold is None:  # with balanced files, only in a run of format 1 or 2
        threshold = PAPER_THRESHOLD if config.counted == "all" else scaled_threshold(counts)
    return statistical_knowledge(
        counts, images.vocabulary, threshold, merge_plurals=images.rows.merge_plurals
    )


def _question_texts(image_id: str, texts: Iterable[str]) -> list[QuestionText]:
    return [QuestionText(str(number), image_id, text) for number, text in enumerate(texts)]


def _has_all_files(data: DataFolder, splits: Iterable[str]) -> bool:
    return all(data.has_split(_counted_splits(split, "all")[0]) for split in splits)


def _test_density(data: DataFolder, test: str) -> float:
    """Returns the balanced questions an image of a test split. Testdev stands for a submission."""
    [name] = _counted_splits(TESTDEV if test == SUBMISSION else test, "balanced")
    return _density(data, [name] if data.has_split(name) else [])


def _density(data: DataFolder, splits: Iterable[str]) -> float:
    """Returns the mean number of questions an image, or 0 without any."""
    files = [file for split in splits for file in data.question_files(split)]
    images = [question.image_id for question in read_question_texts(files)] if files else []
    return len(images) / max(len(set(images)), 1)


def _files(images: ImageStore, splits: Sequence[str]) -> dict[str, Sequence[Path]]:
    """Returns the files of the questions that describe these splits' images, by name."""
    if images.context:
        return {str(images.context[0]): images.context}
    names = (name for split in splits for name in _counted_splits(split, images.config.counted))
    return {name: images.data.question_files(name) for name in names}


def _counted_splits(split: str, counted: Counted | None) -> list[str]:
    """Returns the splits whose words are counted for the images of `split`.

    The submission has no balanced file, so its images take theirs from the splits it is made of.
    A val image then has the same knowledge by either way.
    """
    if split == SUBMISSION and counted == "balanced":
        return [f"{name}_balanced" for name in ("val", "testdev", "test", "challenge")]
    if split == split_tier(split) and counted == "balanced":
        return [split]
    return [f"{split_tier(split)}_{counted}"]


def _require_like_training(images: ImageStore, knowledge: Knowledge) -> None:
    """Refuses given questions that are much denser or sparser than those of training."""
    counted = str(images.config.counted)
    other = "balanced" if counted == "all" else "all"
    file = images.context[0]
    density = knowledge.meta["questions_per_image"]
    trained = images.questions_per_image  # runs of format 1 recorded none
    if trained:
        too_sparse = density < trained / 3
    else:
        too_sparse = density < _LEAST_DENSITY[counted] and f"_{counted}_" not in file.name
    too_dense = counted == "balanced" and density >= max(_LEAST_DENSITY["all"], 5 * (trained or 0))
    if too_sparse or too_dense or f"_{other}_" in file.name:
        how_many = f", {trained:.3g} for each image" if trained else ""
        raise RunError(
            f"this run counted _{counted} questions{how_many}, and {file} is not of that kind: it "
            f"has {density:.3g} for each image; give all of the images' _{counted} questions as "
            "--context"
        )
