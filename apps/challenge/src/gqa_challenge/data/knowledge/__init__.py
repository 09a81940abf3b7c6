"""Sources of knowledge. A new one is a subclass in a file of its own, and a line here."""

from dataclasses import asdict, replace
from pathlib import Path

from gqa_data import DataFolder

from gqa_challenge.config.recipe import Preset, Recipe
from gqa_challenge.data.inputs import InputConfig
from gqa_challenge.data.knowledge.base import GraphSource, KnowledgeSource, graph_scene
from gqa_challenge.data.knowledge.detected import Detected, Simulated
from gqa_challenge.data.knowledge.files import External, GroundTruth
from gqa_challenge.data.knowledge.statistical import Statistical
from gqa_challenge.data.scenes import Need
from gqa_challenge.errors import MissingInputError, RunError

__all__ = ["KNOWLEDGE", "GraphSource", "KnowledgeSource", "describe", "find_source", "graph_scene"]


class Blind(KnowledgeSource):
    def adjust(self, recipe: Recipe, preset: Preset) -> Recipe:
        """With no image to overfit it learns for longer, and a weak baseline flatters the rest."""
        if preset == "paper-cpu":  # no simple question can be answered without the image
            return replace(recipe, simple_questions=0.0, epochs=3, batch_size=128, weight_decay=0.1)
        if preset != "small":
            return recipe
        return replace(recipe, epochs=2 * recipe.epochs, weight_decay=0.1)


class RegionsOnly(KnowledgeSource):
    provides = frozenset[Need]({"photo", "regions"})

    def configure(self, config: InputConfig, data: DataFolder, splits: list[str]) -> InputConfig:
        if config.regions == "off":
            raise MissingInputError(
                "--knowledge regions needs region features: unpack objectFeatures.zip in the data "
                "folder, or use --regions detector"
            )
        return config


class PhotosOnly(KnowledgeSource):
    provides = frozenset[Need]({"photo"})


KNOWLEDGE: dict[str, KnowledgeSource] = {
    "detected": Detected(),
    "statistical": Statistical(),
    "ground-truth": GroundTruth(),
    "simulated": Simulated(),
    "external": External(),
    "regions": RegionsOnly(),
    "photos": PhotosOnly(),
    "none": Blind(),
}


def find_source(name: str) -> KnowledgeSource:
    if name not in KNOWLEDGE:
        raise RunError(f"there is no knowledge {name!r}; choose from {', '.join(KNOWLEDGE)}")
    return KNOWLEDGE[name]


def describe(config: InputConfig) -> str:
    """Says what a run sees, for people to read."""
    files = ", ".join(Path(file).name for file in config.scene_graphs)
    note = find_source(config.knowledge).note.format(files=files, **asdict(config))
    if config.simulated and config.knowledge != "simulated":
        note += ", trained on simulated graphs"
    text = f"knowledge {config.knowledge}"
    if note:
        text += f" ({note})"
    text += f", regions {config.regions}"
    if config.extractor:
        text += f", features by {config.extractor}"
    return text
