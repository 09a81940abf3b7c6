"""Object, attribute and relationship detectors that write GQA scene graphs."""

from gqa_detect.detectors import Detection, Detectors
from gqa_detect.drawing import draw_graph
from gqa_detect.errors import DetectError
from gqa_detect.graphs import vocabulary_of
from gqa_detect.photos import PhotoSettings, require_detectron2
from gqa_detect.record import FORMAT_VERSION
from gqa_detect.scores import DetectionScores
from gqa_detect.scoring import score_detectors
from gqa_detect.settings import DetectorSettings, Source, detector_preset
from gqa_detect.training import train_detectors, training_inputs

__all__ = [
    "FORMAT_VERSION",
    "DetectError",
    "Detection",
    "DetectionScores",
    "DetectorSettings",
    "Detectors",
    "PhotoSettings",
    "Source",
    "detector_preset",
    "draw_graph",
    "require_detectron2",
    "score_detectors",
    "train_detectors",
    "training_inputs",
    "vocabulary_of",
]
