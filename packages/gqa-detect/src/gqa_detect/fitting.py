"""The training loop of the heads. All folds train in one pass over the features."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from tqdm import tqdm

from gqa_detect.batches import make_batch
from gqa_detect.errors import DetectError
from gqa_detect.frequencies import Frequencies, count_attributes, count_predicates
from gqa_detect.heads import Heads
from gqa_detect.labels import Labels
from gqa_detect.losses import batch_loss
from gqa_detect.samples import FeatureFile, Sample
from gqa_detect.settings import DetectorSettings, Source


def fit_heads(
    folds: Sequence[Sequence[Sample]],
    file: FeatureFile,
    source: Source,
    labels: Labels,
    settings: DetectorSettings,
    device: torch.device,
    seed: int,
    progress: bool,
) -> list[Heads]:
    """A set of heads for each fold, trained on the other folds. A lone fold trains on itself."""
    indices = range(len(folds))
    # Heads k learn from fold j exactly when heads j learn from fold k.
    others = [[j for j in indices if j != k] or [k] for k in indices]
    truths = [[sample.truth for sample in fold] for fold in folds]
    attributes = [count_attributes(fold, labels) for fold in truths]
    predicates = [count_predicates(fold, labels) for fold in truths]
    rng = np.random.default_rng(seed)
    plan = [step for _ in range(settings.epochs) for step in _epoch(folds, settings, rng)]

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        heads = []
        for seen in others:
            attribute_prior = Frequencies.join([attributes[j] for j in seen])
            predicate_prior = Frequencies.join([predicates[j] for j in seen])
            fresh = Heads(source, file.dim, labels, settings, attribute_prior, predicate_prior)
            heads.append(fresh.to(device))
        optimizers = [_optimizer(fold_heads, settings) for fold_heads in heads]

        for step, (fold, samples) in enumerate(tqdm(plan, "Training heads", disable=not progress)):
            batch = make_batch(samples, file, labels, settings.sampled_pairs, rng, device)
            rate = settings.learning_rate * _schedule((step + 0.5) / len(plan))
            for k in others[fold]:
                loss = batch_loss(heads[k], batch, settings.contrastive)
                if loss is None:
                    continue
                for group in optimizers[k].param_groups:
                    group["lr"] = rate
                torch.autograd.backward(loss)
                optimizers[k].step()
                optimizers[k].zero_grad()

    if not all(weight.isfinite().all() for fold in heads for weight in fold.parameters()):
        raise DetectError(f"training diverged: lower learning_rate from {settings.learning_rate}")
    return [fold_heads.eval() for fold_heads in heads]


def _epoch(
    folds: Sequence[Sequence[Sample]], settings: DetectorSettings, rng: np.random.Generator
) -> Iterator[tuple[int, list[Sample]]]:
    """Batches of one fold each. Folds take turns, so that all heads follow one schedule."""
    count = math.ceil(min(map(len, folds)) / settings.batch_images)
    parts = [np.array_split(rng.permutation(len(fold)), count) for fold in folds]
    for turn in zip(*parts, strict=True):
        for fold, part in enumerate(turn):
            yield fold, [folds[fold][index] for index in part]


def _optimizer(heads: Heads, settings: DetectorSettings) -> torch.optim.Optimizer:
    matrices = [weight for weight in heads.parameters() if weight.ndim > 1]
    vectors = [weight for weight in heads.parameters() if weight.ndim == 1]
    optimizer = torch.optim.AdamW(matrices, weight_decay=settings.weight_decay, fused=True)
    optimizer.add_param_group({"params": vectors, "weight_decay": 0.0})
    return optimizer


def _schedule(done: float) -> float:
    """A short warm-up, then half a cosine."""
    return min(done / 0.05, (1 + math.cos(math.pi * done)) / 2)
