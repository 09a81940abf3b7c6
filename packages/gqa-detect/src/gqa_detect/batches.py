"""A few training images as tensors, which every fold's heads then share.

R: regions   M: regions that show a true object   P: pairs   E: true edges among them
D: feature width   A: attributes   C: predicates
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gqa_detect.boxes import Ints
from gqa_detect.frequencies import count_attributes, count_predicates, pair_context
from gqa_detect.geometry import box_features, pair_features
from gqa_detect.heads import normalise
from gqa_detect.labels import Labels
from gqa_detect.samples import FeatureFile, Sample, draw_pairs


class Batch(NamedTuple):
    features: Tensor  # (R, D), normalised
    placement: Tensor  # (R, BOX_FEATURES)
    names: Tensor  # (R,); the background is the class after the last name
    matched: Tensor  # (M,): rows of the above
    attributes: Tensor  # (M, A): 1 where the object has the attribute
    own_attributes: Tensor  # (M, A + 1): what these images add to the prior's rows
    pairs: Tensor  # (P, 2): indices into `matched`
    weights: Tensor  # (P,)
    geometry: Tensor  # (P, PAIR_FEATURES)
    unions: Tensor | None  # (P, D), normalised
    contexts: Tensor  # (P,)
    own_predicates: Tensor  # (P, C + 1)
    edges: Tensor  # (E, 2): pair, predicate


def make_batch(
    samples: Sequence[Sample],
    file: FeatureFile,
    labels: Labels,
    sampled_pairs: int,
    rng: np.random.Generator,
    device: torch.device,
) -> Batch:
    """Reads the samples' features, draws their pairs, and joins them into one batch."""
    features, unions, names, attributes, pairs, weights, edges = [], [], [], [], [], [], []
    regions_before = pairs_before = 0
    for sample in samples:
        truth, match = sample.truth, sample.match
        drawn = sample.pairs or draw_pairs(truth, match, labels.left_right, sampled_pairs, rng)
        features.append(file.read(sample.start, len(match)))
        if sample.pairs is not None:
            unions.append(file.read(sample.start + len(match), len(drawn.regions)))
        names.append(np.where(match >= 0, truth.names[match], len(labels.names)))
        held = np.zeros((len(truth.names), len(labels.attributes)), np.float32)
        held[truth.attributes[:, 0], truth.attributes[:, 1]] = 1
        attributes.append(held[match[match >= 0]])
        pairs.append(drawn.regions + regions_before)
        weights.append(drawn.weights)
        edges.append(_edges_among(sample, drawn.regions) + np.array([pairs_before, 0]))
        regions_before += len(match)
        pairs_before += len(drawn.regions)

    def send(array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(device)

    truths = [sample.truth for sample in samples]
    boxes = np.concatenate([sample.boxes for sample in samples])
    name, pair = np.concatenate(names), np.concatenate(pairs)
    matched = np.flatnonzero(name < len(labels.names))
    contexts = send(pair_context(name[pair[:, 0]], name[pair[:, 1]], len(labels.names)))
    return Batch(
        features=normalise(send(np.concatenate(features))),
        placement=send(box_features(boxes)),
        names=send(name),
        matched=send(matched),
        attributes=send(np.concatenate(attributes)),
        own_attributes=count_attributes(truths, labels).to(device).rows(send(name[matched])),
        pairs=send(np.searchsorted(matched, pair)),
        weights=send(np.concatenate(weights)),
        geometry=send(pair_features(boxes[pair[:, 0]], boxes[pair[:, 1]])),
        unions=normalise(send(np.concatenate(unions))) if unions else None,
        contexts=contexts,
        own_predicates=count_predicates(truths, labels).to(device).rows(contexts),
        edges=send(np.concatenate(edges)),
    )


def _edges_among(sample: Sample, pairs: Ints) -> Ints:
    """(edges, 2): the pair and predicate of each true edge that joins one of these pairs."""
    pair_of = np.full((len(sample.truth.names),) * 2, -1)
    pair_of[sample.match[pairs[:, 0]], sample.match[pairs[:, 1]]] = np.arange(len(pairs))
    subjects, objects, predicates = sample.truth.edges.T
    pair = pair_of[subjects, objects]
    return np.column_stack([pair[pair >= 0], predicates[pair >= 0]])
