"""Training the Faster R-CNN, from annotated photos to its folder.

The batch norms of a pretrained backbone stay frozen. The learning rate warms up and follows a
cosine, and gradients are clipped at norm 10.

- A box that leaves its photo is clipped, and dropped if no area is left. A photo without a box is
  dropped, because in GQA such a photo is not annotated.
- A missing photo, a non-finite box or a label out of range is an error before training starts. A
  non-finite loss or gradient is an error too, and that step's weights are not saved.
- A checkpoint is used only with the same photos, annotations, starting weights, settings,
  precision, seed and code. Photos are known by their content, so each start reads them all. On a
  CPU, a resumed training ends with the weights of an unbroken one.
"""

import itertools
import logging
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import gqa_engine as engine
import torch
from gqa_data import fingerprint
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD, AdamW, Optimizer

from gqa_detect.config import PhotoSettings
from gqa_detect.errors import DetectError
from gqa_detect.faster_rcnn.data import (
    PhotoExample,
    PhotoSample,
    TrainingSet,
    load_sample,
    training_set,
)
from gqa_detect.faster_rcnn.detector import PhotoDetector

if TYPE_CHECKING:
    from gqa_detect.faster_rcnn.network import FasterRCNN

logger = logging.getLogger(__name__)

_CHECKPOINT_KIND = "photo-detector-checkpoint"
_MAX_GRADIENT_NORM = 10.0
_MAX_WARMUP_STEPS = 500


def train_photo_detector(
    examples: Iterable[PhotoExample],
    names: Sequence[str],
    out: Path,
    settings: PhotoSettings,
    *,
    device: str | torch.device = "cpu",
    precision: engine.Precision = "auto",
    seed: int = 0,
    checkpoints: Path | None = None,
    distributed: bool = False,
) -> PhotoDetector:
    """Trains a Faster R-CNN whose labels index `names`, and saves it in the folder `out`.

    An interrupted training resumes when it is called again with the same inputs. Its checkpoint
    lies in `out` and is removed at the end. In a `checkpoints` folder of the caller's it stays,
    so that a failure in the caller's later work does not cost this training.
    With `distributed`, every process of a torchrun job calls this, and they share each batch.
    """
    from gqa_detect.faster_rcnn.network import FasterRCNN, load_backbone, weights_file

    rank = engine.get_rank() if distributed else 0
    world = engine.get_world_size() if distributed else 1
    if seed < 0:
        raise DetectError(f"the seed is {seed}; it must not be negative")
    if settings.batch_size % world:
        raise DetectError(f"photos.batch_size must be a multiple of the {world} processes")
    given = list(examples)
    hardware = engine.Hardware.choose(device, precision)
    data = training_set(given, len(names))
    weights = weights_file(settings)
    annotations = [
        (example.path, example.boxes.tolist(), example.labels.tolist()) for example in data.examples
    ]
    code = sys.modules[__package__]
    recipe = recipe_of(settings)
    key = fingerprint(code, annotations, list(names), recipe, weights, precision, seed)
    checkpoint = Path(checkpoints or out) / f"checkpoint-{key}.safetensors"
    # A folder that cannot be made should stop the run now, not after a day of training.
    for folder in (Path(out), checkpoint.parent):
        folder.mkdir(parents=True, exist_ok=True)

    with torch.random.fork_rng([hardware.device] if hardware.is_cuda else []):
        torch.manual_seed(engine.step_seed(seed, 0, 0))
        network = FasterRCNN(settings, len(names), hardware)
        if weights:
            load_backbone(network.resnet, weights)
        _train(network, data, checkpoint, seed, rank, world)
    boxes = sum(len(example.labels) for example in data.examples)
    record = {
        "images": len(data.examples),
        "images_left_out": len(given) - len(data.examples),
        "boxes": boxes,
        "boxes_left_out": sum(len(example.labels) for example in given) - boxes,
        "steps": settings.steps(len(data.examples)),
    }
    detector = PhotoDetector(network, names, record)
    if rank == 0:
        detector.save(out)
        if checkpoints is None:
            checkpoint.unlink(missing_ok=True)
    return detector


def recipe_of(settings: PhotoSettings) -> PhotoSettings:
    """Returns the settings without what changes no weight. Files count by their content."""
    weights = settings.weights if settings.weights in ("imagenet", "random") else "file"
    return replace(settings, checkpoint_steps=1, weights=weights)


def _train(
    network: "FasterRCNN", data: TrainingSet, checkpoint: Path, seed: int, rank: int, world: int
) -> None:
    settings = network.settings
    modules = {"network": network}
    start = 0
    steps = settings.steps(len(data.examples))
    optimizer = _optimizer(network)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    warmup = min(_MAX_WARMUP_STEPS, math.ceil(steps / 10)) / steps
    if checkpoint.exists():
        start = engine.load_checkpoint(checkpoint, _CHECKPOINT_KIND, modules, optimizer)["step"]
    model: nn.Module = network
    if world > 1:
        engine.init_process_group(network.hardware.device)
        state = torch.tensor([int(fingerprint(checkpoint.name, start)[:12], 16)])
        if engine.all_reduce(state) != world * state:
            raise DetectError("the processes differ in inputs or checkpoints; use a shared disk")
        model = DistributedDataParallel(network, broadcast_buffers=False)

    logger.info("Training the Faster R-CNN: steps %s to %s", start, steps)
    batches = itertools.islice(data.batches(settings.batch_size, seed), start, steps)
    loaded = _prefetch((batch[rank::world] for batch in batches), settings)
    shown = engine.progress(loaded, "Training the Faster R-CNN", steps, logger, start)
    for step, samples in enumerate(shown, start + 1):
        # Seeding each step makes a resumed run sample the regions that an unbroken one does.
        torch.manual_seed(engine.step_seed(seed, step, rank))
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * engine.warmup_cosine((step - 0.5) / steps, warmup, 0)
        try:
            _step(model, optimizer, samples)
        except FloatingPointError as error:
            raise DetectError(
                f"the photo detector diverged at step {step} of {steps}: its loss is not "
                f"finite; lower learning_rate from {settings.learning_rate}"
            ) from error
        if rank == 0 and (step % settings.checkpoint_steps == 0 or step == steps):
            engine.save_checkpoint(checkpoint, _CHECKPOINT_KIND, modules, optimizer, {"step": step})


def _step(model: nn.Module, optimizer: Optimizer, samples: list[PhotoSample]) -> None:
    loss = model(samples)  # Detectron2 raises FloatingPointError itself on non-finite proposals
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
    if not torch.isfinite(loss + norm):
        raise FloatingPointError
    optimizer.step()
    optimizer.zero_grad()


def _optimizer(network: "FasterRCNN") -> Optimizer:
    settings = network.settings
    rate = settings.learning_rate
    decay = settings.weight_decay
    pretrained = set(network.resnet.parameters()) if settings.pretrained else set()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p not in pretrained], "lr": rate},
        {"params": [p for p in trained if p in pretrained], "lr": rate * settings.backbone_rate},
    ]
    if settings.optimizer == "sgd":
        return SGD(groups, momentum=0.9, weight_decay=decay)
    return AdamW(groups, weight_decay=decay, fused=True)


def _prefetch(
    batches: Iterable[list[PhotoExample]], settings: PhotoSettings
) -> Iterator[list[PhotoSample]]:
    """Decodes each batch while the batch before it trains."""
    with ThreadPoolExecutor(max_workers=2) as pool:
        waiting: list[Future[PhotoSample]] = []
        for batch in itertools.chain(batches, [[]]):
            ready = waiting
            waiting = [pool.submit(load_sample, example, settings) for example in batch]
            if ready:
                yield [future.result() for future in ready]
