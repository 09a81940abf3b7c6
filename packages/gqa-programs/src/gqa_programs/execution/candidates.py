"""References under uncertainty: select, filter and relate.

A question presupposes the objects that it refers to, so a reference is a distribution over the
detected objects and one missed object. Shapes are as in `beliefs.py`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from gqa_programs import steps as ops
from gqa_programs.execution import constants as c
from gqa_programs.execution.beliefs import Beliefs
from gqa_programs.execution.geometry import Array
from gqa_programs.lexicon import ANYTHING, POSITIONS, SCENE

Number = TypeVar("Number", float, Array)


def odds(probability: Number) -> Number:
    return (probability + c.TINY) / (1 - probability + c.TINY)


def chance(odds: Number) -> Number:
    return odds / (1 + odds)


@dataclass
class Candidates:
    """The objects that may fit a description."""

    beliefs: Beliefs
    label: str
    context: Array  # (N,): how well each object fits, apart from its name
    names: Array  # (V,): how well each name fits
    predicate: str = ""  # if a relation led here: its predicate, and the role of these objects
    role: ops.Role = "_"
    anchors: tuple[str, ...] = ("",)  # the labels of the earlier objects, the latest first

    @cached_property
    def weights(self) -> Array:
        """(N,)"""
        weights = self.beliefs.prominence * (self.beliefs.name_probs @ self.names)
        weights[-1] = c.MISSED
        return np.asarray(weights * self.context)

    @cached_property
    def posterior(self) -> Array:
        """(N,): which object is meant, given that one is."""
        weights = self.weights**c.SHARPNESS
        weights[-1] += c.TINY**2
        return np.asarray(weights / weights.sum())

    def name_weights(self) -> Array:
        """(V,): the evidence that the object has each name."""
        beliefs = self.beliefs
        weights = beliefs.prominence * self.context
        return np.asarray((weights**c.POOL @ beliefs.pooled_names) ** (1 / c.POOL) * self.names)

    def values(self, type_name: str) -> Array:
        """(N, values): each object's distribution over a type of attribute or position."""
        beliefs = self.beliefs
        if type_name in POSITIONS:
            return np.column_stack([beliefs.side(side) for side in POSITIONS[type_name]])
        if self.label == SCENE:
            return np.tile(beliefs.scene(type_name), (len(self.context), 1))
        return beliefs.attributes(type_name, "" if self.label in ANYTHING else self.label)

    def distribution(self, type_name: str) -> Array:
        """(values,): the distribution of the object that is meant."""
        return self.posterior @ self.values(type_name)

    def holds(self, written_type: str, attribute: str) -> Array:
        """(N,): whether each object has an attribute that is as often a decoy as it is true."""
        beliefs, priors = self.beliefs, self.beliefs.priors
        if written_type in POSITIONS or written_type == "position":
            return beliefs.side(attribute)
        if written_type == "name":
            return np.minimum(beliefs.name_probs @ beliefs.likeness(attribute), 1)
        type_name = priors.type_for(attribute, written_type)
        share = np.minimum(self.values(type_name) @ priors.resemblance(attribute, type_name), 1)
        as_decoy = odds(priors.decoy_share(self.label, attribute, type_name))
        return chance(odds(share) * (c.VERIFY_ODDS / as_decoy))


def select(beliefs: Beliefs, label: str) -> Candidates:
    return Candidates(beliefs, label, np.ones(len(beliefs.presence)), beliefs.likeness(label))


def filtered(found: Candidates, step: ops.Filter) -> Candidates:
    beliefs, names = found.beliefs, found.names
    holds = found.holds(step.type, step.attribute)
    fit = (1 - holds if step.negated else holds) + c.FILTER_FLOOR
    if _is_general(beliefs, found.label) and step.type not in POSITIONS:
        type_name = beliefs.priors.type_for(step.attribute, step.type)
        lift = beliefs.priors.attribute_lift(step.attribute, type_name, step.negated)
        names = beliefs.weighed(names, lift)
    return replace(found, context=found.context * fit, names=names)


def related(anchors: Candidates, label: str, predicate: str, role: ops.Role) -> Candidates:
    """The objects that fit by their boxes, edges or attributes, whether or not that is usual."""
    beliefs = anchors.beliefs
    word, _, type_name = predicate.partition(" ")
    if word in ("same", "different") and role == "_":
        same = select(beliefs, label).values(type_name) @ anchors.distribution(type_name)
        is_other = beliefs.geometry.distinct @ anchors.posterior + c.TINY
        context = (same if word == "same" else 1 - same) * is_other
    else:
        fit = beliefs.relation(predicate)
        fit = fit if role == "s" else fit.T if role == "o" else np.maximum(fit, fit.T)
        context = fit @ anchors.posterior
    names = beliefs.likeness(label)
    return Candidates(
        beliefs, label, context, names, predicate, role, (anchors.label, *anchors.anchors)
    )


def with_usual_names(found: Candidates) -> Candidates:
    """Prefers the names that are usual in the relation: what one wears is mostly clothing."""
    beliefs, priors = found.beliefs, found.beliefs.priors
    if found.role == "_" or not _is_general(beliefs, found.label):
        return found
    names = beliefs.weighed(found.names, priors.preference(found.predicate, found.role))
    names *= priors.lift(beliefs.singulars, found.predicate, found.role, found.anchors[0])
    return replace(found, names=names)


def _is_general(beliefs: Beliefs, label: str) -> bool:
    return label in ANYTHING or bool(beliefs.index.lexicon.ontology.members(label))
