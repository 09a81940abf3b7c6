"""The training loop, as one process runs it."""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD, AdamW, Optimizer
from tqdm import tqdm

from gqa_detect.errors import DetectError
from gqa_detect.photos.backbones import load_backbone
from gqa_detect.photos.checkpoints import restore_checkpoint, save_checkpoint
from gqa_detect.photos.detector import PhotoDetector
from gqa_detect.photos.examples import Sample, TrainingSet, load_sample
from gqa_detect.photos.settings import PhotoSettings

if TYPE_CHECKING:
    from gqa_detect.photos.rcnn import Network

MAX_GRADIENT_NORM = 10.0
MAX_WARMUP_STEPS = 500


@dataclass(frozen=True)
class Job:
    """All that a training process needs. `key` is the fingerprint of what decides the result."""

    data: TrainingSet
    names: list[str]
    settings: PhotoSettings
    weights: Path | None
    seed: int
    key: str
    record: dict[str, int]
    checkpoint: Path
    out: Path
    progress: bool


def train(job: Job, device: torch.device, rank: int) -> None:
    """Train, from the checkpoint if there is one. Each machine's first process saves."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        _train(job, device, rank)


def _train(job: Job, device: torch.device, rank: int) -> None:
    from gqa_detect.photos.rcnn import Network

    settings = job.settings
    saves = rank % settings.processes == 0
    steps = settings.steps(len(job.data.examples))
    _seed(device, job.seed)
    network = Network(settings, len(job.names))
    if job.weights:
        load_backbone(network.resnet, job.weights)
    network.to(device)
    optimizer = _optimizer(network, settings)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    start = restore_checkpoint(job.checkpoint, network, optimizer)

    model: nn.Module = network
    if settings.world_size > 1:
        _check_agreement(job, start, device)
        model = DistributedDataParallel(network, broadcast_buffers=False)

    batches = _samples(job, rank, start, steps)
    shown = job.progress and saves
    with tqdm(desc="objects", initial=start, total=steps, unit="step", disable=not shown) as bar:
        for step, samples in enumerate(batches, start):
            # Seeding each step makes a resumed run sample the regions that an unbroken one does.
            _seed(device, job.seed, step + 1, rank)
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * rate_factor(step, steps)
            try:
                loss = _step(model, optimizer, samples)
            except FloatingPointError as error:
                raise DetectError(
                    f"the photo detector diverged at step {step + 1} of {steps}: its loss is not "
                    f"finite; lower learning_rate from {settings.learning_rate}"
                ) from error
            if saves and ((step + 1) % settings.checkpoint_steps == 0 or step + 1 == steps):
                save_checkpoint(job.checkpoint, network, optimizer, step + 1)
            bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            bar.update()
    if saves:
        PhotoDetector(network, job.names, job.record).save(job.out)


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up, over a tenth of a short training, under a cosine decay."""
    warmup = min(MAX_WARMUP_STEPS, math.ceil(steps / 10))
    return min(1, (step + 1) / warmup) * (1 + math.cos(math.pi * step / steps)) / 2


def _step(model: nn.Module, optimizer: Optimizer, samples: list[Sample]) -> float:
    loss = model(samples)  # Detectron2 raises FloatingPointError itself on non-finite proposals
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
    if not torch.isfinite(loss + norm):
        raise FloatingPointError
    optimizer.step()
    optimizer.zero_grad()
    return float(loss.detach())


def _optimizer(network: "Network", settings: PhotoSettings) -> Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    pretrained = set(network.resnet.parameters()) if settings.pretrained else set()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p not in pretrained], "lr": rate},
        {"params": [p for p in trained if p in pretrained], "lr": rate * settings.backbone_rate},
    ]
    if settings.optimizer == "sgd":
        return SGD(groups, momentum=0.9, weight_decay=decay)
    return AdamW(groups, weight_decay=decay, fused=True)


def _samples(job: Job, rank: int, start: int, steps: int) -> Iterator[list[Sample]]:
    """This process's share of each batch, decoded while the batch before it trains."""
    settings = job.settings
    batches = itertools.islice(job.data.batches(settings.batch_size, job.seed), start, steps)
    with ThreadPoolExecutor(max_workers=2) as pool:
        loading = (
            [pool.submit(load_sample, example, settings) for example in share]
            for share in (batch[rank :: settings.world_size] for batch in batches)
        )
        for current, _ in itertools.pairwise(itertools.chain(loading, [[]])):
            yield [future.result() for future in current]


def _seed(device: torch.device, *parts: int) -> None:
    seed = int(np.random.SeedSequence(parts).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def _check_agreement(job: Job, start: int, device: torch.device) -> None:
    mine = torch.tensor([int(job.key[:15], 16), start], device=device)
    everyone = [torch.empty_like(mine) for _ in range(job.settings.world_size)]
    dist.all_gather(everyone, mine)
    same_job, same_step = (torch.stack(everyone) == mine).all(dim=0).tolist()
    if not same_job:
        raise DetectError("the machines were given different photos, settings or seeds")
    if not same_step:
        raise DetectError(
            f"the machines' checkpoints differ; copy the newest {job.checkpoint.name} to them all"
        )
