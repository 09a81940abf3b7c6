"""What a training reads, and the heads' loop. All folds train in one pass over the features."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from gqa_data import DataFolder, SceneGraph
from gqa_engine import Hardware, Precision, parameter_groups, progress, warmup_cosine
from gqa_vocab import Vocabulary

from gqa_detect.config import DetectorSettings
from gqa_detect.data.graphs import GraphEncoder, GraphTargets
from gqa_detect.data.labels import Labels, ListedLabels, annotated_graphs, collect_labels
from gqa_detect.engine.batches import FeatureFile, Sample, make_batch
from gqa_detect.engine.losses import batch_loss
from gqa_detect.errors import DetectError
from gqa_detect.modeling.frequency_prior import FrequencyPrior, count_attributes, count_predicates
from gqa_detect.modeling.heads import HeadInputs, Heads

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    """One training. A source reads annotations only through it, so no other image's can leak."""

    data: DataFolder
    vocabulary: Vocabulary
    settings: DetectorSettings
    splits: Sequence[str]
    chosen: Collection[str] | None
    seed: int
    device: str | torch.device
    precision: Precision
    distributed: bool = False  # whether all processes of a torchrun job take part
    cache: Path | None = None  # a folder for work that another training or detection can reuse
    listed: ListedLabels = ((), ())  # names and attributes to add to those of the graphs

    @cached_property
    def hardware(self) -> Hardware:
        return Hardware.choose(self.device, self.precision)

    def graphs(self) -> Iterator[tuple[str, SceneGraph]]:
        return annotated_graphs(self.data, self.splits, self.chosen)

    @cached_property
    def image_ids(self) -> list[str]:
        return [image_id for image_id, _ in self.graphs()]

    @cached_property
    def shuffled(self) -> list[str]:
        return list(map(str, np.random.default_rng(self.seed).permutation(sorted(self.image_ids))))

    @cached_property
    def labels(self) -> Labels:
        graphs = (graph for _, graph in self.graphs())
        return collect_labels(graphs, self.vocabulary, self.settings.merge_plurals, self.listed)

    @cached_property
    def targets(self) -> dict[str, GraphTargets]:
        encoder = GraphEncoder(self.labels, self.vocabulary, self.settings.merge_plurals)
        return {image_id: encoder.targets(graph) for image_id, graph in self.graphs()}


def train_heads(
    job: TrainingJob, folds: Sequence[Sequence[Sample]], file: FeatureFile, inputs: HeadInputs
) -> list[Heads]:
    """A set of heads for each fold, trained on the other folds. A lone fold trains on itself."""
    labels, settings, device = job.labels, job.settings, job.hardware.device
    indices = range(len(folds))
    # Heads k learn from fold j exactly when heads j learn from fold k.
    others = [[j for j in indices if j != k] or [k] for k in indices]
    targets = [[sample.target for sample in fold] for fold in folds]
    attributes = [count_attributes(fold, labels) for fold in targets]
    predicates = [count_predicates(fold, labels) for fold in targets]
    rng = np.random.default_rng(job.seed)
    plan = [step for _ in range(settings.epochs) for step in _epoch(folds, settings, rng)]
    steps = len(plan)
    logger.info("Training heads for %s steps", f"{steps:,}")

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(job.seed)
        heads = []
        for seen in others:
            attribute_prior = FrequencyPrior.join([attributes[j] for j in seen])
            priors = attribute_prior, FrequencyPrior.join([predicates[j] for j in seen])
            heads.append(Heads(inputs, labels, settings, priors).to(device))
        groups, decay = map(parameter_groups, heads), settings.weight_decay
        optimizers = [torch.optim.AdamW(each, weight_decay=decay, fused=True) for each in groups]

        for step, (fold, samples) in enumerate(progress(plan, "Training heads", steps, logger)):
            batch = make_batch(samples, file, labels, settings.sampled_pairs, rng, device)
            rate = settings.learning_rate * warmup_cosine((step + 0.5) / steps, 0.05, 0)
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
    return heads


def _epoch(
    folds: Sequence[Sequence[Sample]], settings: DetectorSettings, rng: np.random.Generator
) -> Iterator[tuple[int, list[Sample]]]:
    """Batches of one fold each. Folds take turns, so that all heads follow one schedule."""
    count = math.ceil(min(map(len, folds)) / settings.batch_images)
    parts = [np.array_split(rng.permutation(len(fold)), count) for fold in folds]
    for turn in zip(*parts, strict=True):
        for fold, part in enumerate(turn):
            yield fold, [folds[fold][index] for index in part]
