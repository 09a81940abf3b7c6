"""The training loss of one fold's heads on one batch. `Batch` has the legend of shapes."""

import torch
from torch import Tensor
from torch.nn import functional

from gqa_detect.batches import Batch
from gqa_detect.contrastive import contrastive_loss
from gqa_detect.frequencies import Frequencies
from gqa_detect.heads import Heads
from gqa_detect.reldn import Pairs, RelDN


def batch_loss(heads: Heads, batch: Batch, contrastive: bool) -> Tensor | None:
    """The heads' losses summed, or None if the batch has nothing for them to learn from.

    The heads share no weights, so the losses need no balancing.
    """
    losses = []
    if heads.names is not None and len(batch.names):
        logits = heads.names(batch.features, batch.placement)
        losses.append(functional.cross_entropy(logits, batch.names))
    features, names = batch.features[batch.matched], batch.names[batch.matched]
    if heads.attributes is not None and len(names):
        evidence = heads.attribute_prior.evidence(names, batch.own_attributes)
        logits = heads.attributes(features, batch.placement[batch.matched], evidence)
        total = functional.binary_cross_entropy_with_logits(
            logits, batch.attributes, reduction="sum"
        )
        losses.append(total / len(names))
    if heads.relations is not None and len(batch.pairs):
        prior = heads.predicate_prior
        losses.append(_relation_loss(heads.relations, prior, batch, features, names, contrastive))
    return torch.stack(losses).sum() if losses else None


def _relation_loss(
    reldn: RelDN,
    prior: Frequencies,
    batch: Batch,
    features: Tensor,
    names: Tensor,
    contrastive: bool,
) -> Tensor:
    evidence = prior.evidence(batch.contexts, batch.own_predicates)
    pairs = Pairs(names[batch.pairs], evidence, batch.geometry, batch.pairs, batch.unions)
    logits = reldn(pairs, reldn.visual.embed(features) if reldn.visual else None)
    normalisers = reldn.normalisers(logits)

    # Cross-entropy is the normaliser less the true logit, and the logit of "none" is zero.
    # Several true predicates of one group share their pair's weight.
    pair, predicate = batch.edges.unbind(1)
    softmax = pair * len(reldn.groups) + reldn.group_of[predicate]
    shares = batch.weights[pair] / torch.bincount(softmax)[softmax]
    true_logits = logits.flatten().index_select(0, pair * logits.shape[1] + predicate)
    loss: Tensor = (batch.weights @ normalisers.sum(1) - shares @ true_logits) / batch.weights.sum()
    if contrastive:
        affinity = -torch.expm1(-normalisers)
        guessed, _ = reldn.best(logits.detach())
        loss = loss + contrastive_loss(
            affinity, batch.pairs, pairs.names, batch.edges, guessed, reldn.group_of
        )
    return loss
