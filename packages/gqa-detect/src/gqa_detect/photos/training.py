"""Training a photo detector, from annotated photos to its folder."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import torch
from gqa_data import fingerprint

from gqa_detect.errors import DetectError
from gqa_detect.photos.backbones import weights_file
from gqa_detect.photos.detector import PhotoDetector, require_detectron2
from gqa_detect.photos.examples import PhotoExample, TrainingSet, training_set
from gqa_detect.photos.loop import Job, train
from gqa_detect.photos.processes import run_everywhere
from gqa_detect.photos.settings import PhotoSettings


def train_photo_detector(
    examples: Iterable[PhotoExample],
    names: Sequence[str],
    out: Path,
    settings: PhotoSettings,
    *,
    device: str | torch.device = "cpu",
    seed: int = 0,
    progress: bool = False,
    checkpoints: Path | None = None,
) -> PhotoDetector:
    """Train a Faster R-CNN whose labels index `names`, and save it in the folder `out`.

    An interrupted training resumes when it is called again with the same inputs. Its checkpoint
    lies in `out` and is removed at the end. In a `checkpoints` folder of the caller's it stays,
    so that a failure in the caller's later work does not cost this training.
    """
    require_detectron2()
    if seed < 0:
        raise DetectError(f"the seed is {seed}; it must not be negative")
    given, out = list(examples), Path(out)
    data = training_set(given, len(names))
    weights = weights_file(settings)
    key = fingerprint(_digest(data, weights), list(names), settings.portable(), seed)
    checkpoint = Path(checkpoints or out) / f"checkpoint-{key}.safetensors"
    boxes = sum(len(example.labels) for example in data.examples)
    record = {
        "images": len(data.examples),
        "images_left_out": len(given) - len(data.examples),
        "boxes": boxes,
        "boxes_left_out": sum(len(example.labels) for example in given) - boxes,
        "steps": settings.steps(len(data.examples)),
    }
    # A folder that cannot be made should stop the run now, not after a day of training.
    out.mkdir(parents=True, exist_ok=True)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)

    job = Job(data, list(names), settings, weights, seed, key, record, checkpoint, out, progress)
    run_everywhere(partial(train, job), settings, torch.device(device))
    detector = PhotoDetector.load(out, device)
    if checkpoints is None:
        checkpoint.unlink(missing_ok=True)
    return detector


def _digest(data: TrainingSet, weights: Path | None) -> str:
    # No location or time goes in, so that machines agree. A photo counts by its size in bytes:
    # hashing all of GQA's would read 20 GB at every start.
    digest = hashlib.sha256(weights.read_bytes() if weights else b"")
    for example in data.examples:
        digest.update(f"{example.image_id} {example.path.stat().st_size} ".encode())
        digest.update(example.boxes.tobytes() + example.labels.tobytes())
    return digest.hexdigest()
