"""What counting and GQA's own box rule achieve without looking at the image."""

import numpy as np
import torch

from gqa_detect.boxes import Floats, Ints, all_pairs, left_of
from gqa_detect.frequencies import pair_context
from gqa_detect.inference import Inference, Objects, Triples, triples_of
from gqa_detect.labels import LEFT, RIGHT


def commonest_name(inference: Inference) -> int:
    """The name that these heads saw most."""
    names = torch.arange(len(inference.labels.names), device=inference.device)
    return int(inference.heads.attribute_prior.rows(names)[:, -1].argmax())


def prior_attributes(inference: Inference, names: Ints) -> Floats:
    """(objects, attributes): P(attribute | name)."""
    contexts = torch.from_numpy(names).to(inference.device)
    return inference.heads.attribute_prior.probabilities(contexts).cpu().numpy()


def prior_triples(inference: Inference, image: Objects, boosted: bool) -> Triples:
    """Left and right by the box rule, as certain; then each pair's commonest other predicate.

    `boosted` favours rare predicates as the heads do.
    """
    labels, pairs = inference.labels, all_pairs(len(image.names))
    predicates = np.zeros((len(pairs), 2), np.int64)
    chances = np.zeros((len(pairs), 2), np.float32)
    subjects, objects = image.boxes[pairs[:, 0]], image.boxes[pairs[:, 1]]
    for side, holds in ((LEFT, left_of(subjects, objects)), (RIGHT, left_of(objects, subjects))):
        if side in labels.predicates[: labels.left_right]:
            predicates[holds, 0], chances[holds, 0] = labels.predicates.index(side), 1
    if len(labels.predicates) > labels.left_right:
        names = torch.from_numpy(image.names[pairs]).to(inference.device)
        contexts = pair_context(names[:, 0], names[:, 1], len(labels.names))
        prior = inference.heads.predicate_prior.probabilities(contexts)
        if boosted:
            raised = prior * inference.boost.exp()
            prior = raised / (1 + (raised - prior).sum(1, keepdim=True))
        others = prior[:, labels.left_right :].cpu().numpy()
        predicates[:, 1], chances[:, 1] = others.argmax(1) + labels.left_right, others.max(1)
    return triples_of(image, pairs, predicates, chances)
