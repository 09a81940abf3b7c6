"""The sources of detections. A new one is a subclass of `Source`, and a line here."""

from gqa_detect.sources.base import Source
from gqa_detect.sources.boxes import BoxesSource
from gqa_detect.sources.detectron2 import Detectron2Source
from gqa_detect.sources.pretrained import PretrainedSource
from gqa_detect.sources.regions import RegionsSource

SOURCES: dict[str, type[Source]] = {
    "regions": RegionsSource,
    "pretrained": PretrainedSource,
    "detectron2": Detectron2Source,
    "boxes": BoxesSource,
}
