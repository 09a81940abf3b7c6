"""Object, attribute and relationship detectors that write GQA scene graphs.

The settings are imported at once, and the rest on first use, so that `--help` needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gqa_detect.config import DetectorSettings, PhotoSettings, PretrainedSettings, detector_preset
from gqa_detect.errors import DetectError

_LAZY = (
    "data.labels data.feature_statistics visualize evaluation.evaluator simulation.error_model "
    "photos pretrained.text detectors"
)

if TYPE_CHECKING:
    from gqa_detect.data.feature_statistics import FeatureStatistics
    from gqa_detect.data.labels import vocabulary_of
    from gqa_detect.detectors import (
        FORMAT_VERSION,
        Detectors,
        estimate_training,
        score_detectors,
        train_detectors,
        training_inputs,
    )
    from gqa_detect.engine.train import TrainingJob
    from gqa_detect.evaluation.evaluator import DetectionScores, score_scene_graphs
    from gqa_detect.photos import require_detectron2
    from gqa_detect.pretrained.text import text_checkpoint, text_vectors
    from gqa_detect.simulation.error_model import ErrorModel
    from gqa_detect.sources import SOURCES
    from gqa_detect.sources.base import Detection, Estimate, Source, Stored
    from gqa_detect.visualize import draw_graph
else:

    def __getattr__(name: str) -> object:
        for module in _LAZY.split() if name in __all__ else ():  # those without torch come first
            if name in (found := vars(import_module(f"{__name__}.{module}"))):
                return found[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "FORMAT_VERSION", "SOURCES", "DetectError", "Detection", "DetectionScores", "DetectorSettings",
    "Detectors", "ErrorModel", "Estimate", "FeatureStatistics", "PhotoSettings",
    "PretrainedSettings", "Source", "Stored", "TrainingJob", "detector_preset", "draw_graph",
    "estimate_training", "require_detectron2", "score_detectors", "score_scene_graphs",
    "text_checkpoint", "text_vectors", "train_detectors", "training_inputs", "vocabulary_of",
]  # fmt: skip
