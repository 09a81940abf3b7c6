"""RelDN's three graphical contrastive losses.

P: pairs   G: groups of predicates   E: true edges

A pair's affinity is 1 - P(none). Each loss asks that an object's weakest true partner have a
higher affinity than its strongest false one, by a margin; they differ in who is compared.
"""

import torch
from torch import Tensor

MARGIN = 0.2
AGNOSTIC_WEIGHT, ENTITY_WEIGHT, PREDICATE_WEIGHT = 1.0, 0.5, 0.1


def contrastive_loss(
    affinity: Tensor, ends: Tensor, names: Tensor, edges: Tensor, guessed: Tensor, group_of: Tensor
) -> Tensor:
    """The weighted sum of the three losses, over subjects and over objects.

    affinity (P, G); ends (P, 2): which objects of the batch a pair joins; names (P, 2): theirs;
    edges (E, 2): pair and predicate; guessed (P, G): each group's likeliest predicate;
    group_of: each predicate's group.
    """
    true_pair, true_predicate = edges.unbind(1)
    true_group = group_of[true_predicate]
    unrelated = torch.ones_like(affinity, dtype=torch.bool)
    unrelated[true_pair, true_group] = False
    false_pair, false_group = unrelated.nonzero().unbind(1)

    pair, group = torch.cat([true_pair, false_pair]), torch.cat([true_group, false_group])
    predicate = torch.cat([true_predicate, guessed[false_pair, false_group]])
    groups = affinity.shape[1]
    values = affinity.flatten().index_select(0, pair * groups + group)
    loss = affinity.new_zeros(())
    for role in (0, 1):
        anchor, partner = ends[pair, role], names[pair, 1 - role]
        agnostic = anchor * groups + group
        for weight, sets in (
            (AGNOSTIC_WEIGHT, agnostic),
            (ENTITY_WEIGHT, agnostic * (names.max() + 1) + partner),
            (PREDICATE_WEIGHT, anchor * len(group_of) + predicate),
        ):
            loss = loss + weight * _margin_loss(values, sets, len(edges))
    return loss


def _margin_loss(values: Tensor, sets: Tensor, true: int) -> Tensor:
    """The mean hinge over sets with both kinds of member. The first `true` values are true."""
    distinct, index = torch.unique(sets, return_inverse=True)
    infinite = values.new_full((len(distinct),), torch.inf)
    weakest = infinite.scatter_reduce(0, index[:true], values[:true], "amin")
    strongest = (-infinite).scatter_reduce(0, index[true:], values[true:], "amax")
    gap = weakest - strongest
    # As in RelDN, the mean takes one extra term of zero, which also covers having no set.
    return (MARGIN - gap).relu().sum() / (gap.isfinite().sum() + 1)
