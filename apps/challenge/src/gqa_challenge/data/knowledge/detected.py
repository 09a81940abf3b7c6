"""Knowledge from a detector, or from true graphs to which its errors are added."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import tee

import gqa_detect
from gqa_data import DataFolder, iter_scene_graphs
from gqa_detect import ErrorModel
from gqa_knowledge import Knowledge

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.image_store import ImageStore
from gqa_challenge.data.inputs import InputConfig
from gqa_challenge.data.knowledge.base import GraphPairs, GraphSource, graph_scene, graph_streams
from gqa_challenge.data.knowledge.files import GroundTruth
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.data.scenes import Scene

_TRUE = GroundTruth()


class Detected(GraphSource):
    """The detector's graphs. The splits of `InputConfig.simulated` get simulated ones instead."""

    uses_detector = True
    note = "{detector} detector"

    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """Keeps the detector's probabilities and its second guesses, if the network reads them."""
        if not recipe.confidences:
            return recipe
        rows = replace(
            recipe.rows, probabilities=True, min_probability=0.1, detections=24, by_score=True
        )
        return replace(recipe, rows=rows, error_curriculum=True)

    def missing(self, config: InputConfig, data: DataFolder, split: str) -> str | None:
        return _TRUE.missing(config, data, split) if is_simulated(config, [split]) else None

    def inputs(self, config: InputConfig, data: DataFolder, splits: list[str]) -> dict[str, object]:
        files = [data.scene_graphs_file(split) for split in config.simulated]
        return {"simulated scene graphs": files} if files else {}

    def cache_key(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> object:
        if not is_simulated(images.config, splits):
            return images.detections(ids) / "graphs.json"
        assert images.detectors is not None
        return _TRUE.cache_key(images, splits, ids), images.detectors.fingerprint, gqa_detect

    def graphs(self, images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> GraphPairs:
        if not is_simulated(images.config, splits):
            yield from iter_scene_graphs(images.detections(ids) / "graphs.json")
            return
        errors = _error_model(images)
        for image, graph in _true_graphs(images, splits, ids):
            # An image's errors depend on its id alone, so it always has the same graph.
            [simulated] = errors.simulate([graph], seed=zlib.crc32(image.encode()))
            yield image, simulated

    def training_streams(
        self,
        images: ImageStore,
        splits: Sequence[str],
        questions: QuestionTable,
        seed: int,
        error_strength: float = 1.0,
    ) -> Knowledge | None:
        """Simulated graphs get new errors in each epoch."""
        ids = questions.image_ids
        if not is_simulated(images.config, splits):
            return self.streams(images, splits, ids)
        for_ids, for_graphs = tee(_true_graphs(images, splits, ids))
        true = (graph for _, graph in for_graphs)
        simulated = _error_model(images).simulate(true, seed=seed, strength=error_strength)
        pairs = zip((image for image, _ in for_ids), simulated, strict=True)
        return graph_streams(images, pairs, ids)

    def scene(self, images: ImageStore, splits: Sequence[str], image_id: str) -> Scene:
        simulated = [split for split in splits if split in images.config.simulated]
        if simulated and (len(simulated) == len(splits) or not images.data.has_photo(image_id)):
            return replace(super().scene(images, simulated, image_id), simulated=True)
        [found] = images.detect([image_id])
        return replace(graph_scene(images, image_id, found.graph), regions=found.regions)


class Simulated(Detected):
    """Every split is simulated."""

    note = "true graphs with the simulated errors of the {detector} detector"

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        return replace(config, simulated=tuple(dict.fromkeys(splits)))


def is_simulated(config: InputConfig, splits: Sequence[str]) -> bool:
    """Returns whether the graphs of these splits are simulated."""
    if config.knowledge == "simulated":
        return True
    return bool(splits) and set(splits) <= set(config.simulated)


def _true_graphs(images: ImageStore, splits: Sequence[str], ids: Sequence[str]) -> GraphPairs:
    wanted = set(ids)
    return (pair for pair in _TRUE.graphs(images, splits, ids) if pair[0] in wanted)


def _error_model(images: ImageStore) -> ErrorModel:
    assert images.detectors is not None
    return ErrorModel.load(images.detectors.model.stored.folder)
