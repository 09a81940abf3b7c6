"""Objects from photos: a Detectron2 Faster R-CNN. Importing this needs no detectron2."""

from gqa_detect.config import PhotoSettings, photo_preset
from gqa_detect.photos.data import PhotoExample
from gqa_detect.photos.detector import PhotoDetector, View, require_detectron2
from gqa_detect.photos.train import train_photo_detector

__all__ = [
    "PhotoDetector", "PhotoExample", "PhotoSettings", "View", "photo_preset", "require_detectron2",
    "train_photo_detector",
]  # fmt: skip
