"""Which runs a study is made of, and the flags of each."""

from dataclasses import dataclass, replace
from pathlib import Path

from gqa_data import DataFolder
from gqa_detect import Detectors

from gqa_challenge.recipe import ReasonerName
from gqa_challenge.settings import KnowledgeName, Submit
from gqa_challenge.study.flags import Study

TESTDEV = "testdev_balanced"
SOURCES: tuple[KnowledgeName, ...] = ("detected", "statistical", "ground-truth")
BASELINES: tuple[KnowledgeName, ...] = ("none", "regions")
NAMES = {
    "none": "Blind",
    "regions": "Regions only",
    "detected": "Detected",
    "statistical": "Statistical",
    "ground-truth": "Ground truth",
    "mac": "MAC",
    "msca": "MS-CA",
    "graph": "Graph",
}


@dataclass(frozen=True)
class Setting:
    """A row of the table. With a seed it is a cell, which is one run."""

    knowledge: KnowledgeName
    reasoner: ReasonerName
    threshold: float | None = None  # set in the sweep alone

    def folder(self, seed: int) -> str:
        swept = "" if self.threshold is None else f"-threshold{self.threshold}".removesuffix(".0")
        return f"{self.knowledge}-{self.reasoner}{swept}-seed{seed}"

    def __str__(self) -> str:
        swept = "" if self.threshold is None else f", threshold {self.threshold:g}"
        return f"{NAMES[self.knowledge]}, {NAMES[self.reasoner]}{swept}"


def settings(flags: Study) -> list[Setting]:
    table = [
        Setting(knowledge, reasoner)
        for knowledge in (*BASELINES, *SOURCES)
        for reasoner in flags.reasoners
        if reasoner != "graph" or knowledge in ("detected", "ground-truth")
    ]
    swept: ReasonerName = "mac" if "mac" in flags.reasoners else "msca"
    thresholds = sorted(set(flags.thresholds) - {flags.threshold})
    return table + [Setting("statistical", swept, threshold) for threshold in thresholds]


def lacking(setting: Setting, flags: Study, data: DataFolder) -> str | None:
    """Why the data cannot fill a row. What a flag asks for by name is left to be an error."""
    if setting.knowledge == "ground-truth":
        if bare := [s for s in (*flags.train, flags.val) if not data.scene_graphs_file(s)]:
            return f"the data has no scene graphs for {' or '.join(bare)}"
    elif setting.knowledge == "regions":
        if flags.regions == "off":
            return "--regions off leaves it nothing to see"
        if not (flags.regions or data.has_features):
            return "the data has no object features"
    elif setting.knowledge == "detected" and not (flags.detector or flags.detectors):
        if not (data.has_features or data.has_photos):
            return "the data has neither object features nor photos to detect in"
        if not any(map(data.scene_graphs_file, flags.train)):
            return "the data has no scene graphs to train detectors on"
    return None


def cell_flags(
    setting: Setting, seed: int, flags: Study, data: DataFolder, out: Path, testdev: bool
) -> Submit:
    knowledge = setting.knowledge
    if knowledge == "ground-truth":
        testdev = testdev and data.scene_graphs_file(TESTDEV) is not None
    cell = Submit(
        **flags.experiment(),
        out=out / setting.folder(seed),
        knowledge=knowledge,
        reasoner=setting.reasoner,
        test=TESTDEV if testdev else flags.val,
        seed=seed,
    )
    if knowledge != "statistical" or setting.threshold is not None:
        cell = replace(cell, threshold=setting.threshold)
    if knowledge == "none" or setting.reasoner == "graph":
        cell = replace(cell, regions=None)
    if knowledge != "detected" and cell.regions != "detector":
        return replace(cell, detector=None, detectors=None)
    if flags.detector is None and flags.regions == "detector":
        return replace(cell, detector="detectron2")  # the graph reasoner sees what MAC sees
    if flags.detector is None and flags.detectors:
        photos = Detectors.load(flags.detectors).source == "detectron2"
        return replace(cell, detector="detectron2" if photos else "regions")
    return cell
