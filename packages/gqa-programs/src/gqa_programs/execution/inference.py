"""Probabilistic reasoning on a graph that may be wrong or incomplete.

A question presupposes the objects that it refers to, so a reference becomes a distribution over
the detected objects and one missed object. GQA's questions are balanced, so a yes/no step gives
the probability of "yes" for a question that had even odds before the graph was seen.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gqa_programs import steps as ops
from gqa_programs.execution.beliefs import Beliefs
from gqa_programs.execution.constants import K
from gqa_programs.execution.geometry import Array
from gqa_programs.lexicon import ANYTHING, POSITIONS, SCENE, short_answer
from gqa_programs.program import Program

Answers = dict[str, float]
_TINY = 1e-9


@dataclass
class Candidates:
    """The objects that may fit a description. Shapes are as in `beliefs.py`."""

    beliefs: Beliefs
    label: str
    context: Array  # (N,): how well each object fits, apart from its name
    names: Array  # (V,): how well each name fits
    relation: tuple[str, ops.Role, str] = ("", "_", "")  # predicate, role, the anchor's label
    threshold: float = 0.0  # the evidence at which it is as likely as not that one exists

    @cached_property
    def weights(self) -> Array:
        beliefs = self.beliefs
        weights = beliefs.presence * beliefs.salience * (beliefs.name_probs @ self.names)
        weights[-1] = K.missed
        return np.asarray(weights * self.context)

    @cached_property
    def posterior(self) -> Array:
        """(N,): which object is meant, given that one is."""
        weights = self.weights**K.sharp
        weights[-1] += _TINY**2
        return np.asarray(weights / weights.sum())

    def attributes(self, type_name: str) -> Array:
        """(N, values)"""
        return self.beliefs.attributes(type_name, "" if self.label in ANYTHING else self.label)

    def distribution(self, type_name: str) -> Array:
        """(values,)"""
        if self.label == SCENE:
            return self.beliefs.scene(type_name)
        if type_name in POSITIONS:
            return np.array([self.posterior @ self.beliefs.side(s) for s in POSITIONS[type_name]])
        return self.posterior @ self.attributes(type_name)


def infer(program: Program, beliefs: Beliefs) -> list[Candidates | Answers | float]:
    """Each step's candidates, probability of "yes", or weighted answers."""
    values: list[Any] = []
    for step in program.steps:
        first: Any = values[step.inputs[0]] if step.inputs else None
        last: Any = values[step.inputs[-1]] if step.inputs else None
        value: Candidates | Answers | float
        match step:
            case ops.Select():
                everywhere = np.ones_like(beliefs.presence)
                value = Candidates(
                    beliefs, step.name, everywhere, beliefs.likeness(step.name), threshold=K.exist_t
                )
            case ops.Filter():
                value = _filter(first, step)
            case ops.Relate():
                value = _relate(first, step.name, step.predicate, step.role)
            case ops.Query():
                value = _query(first, step.type)
            case ops.Exist():
                value = _exist(first)
            case ops.Logic():
                value = _combine(first, last, step.operator)
            case ops.Verify():
                value = _verify(first, step)
            case ops.VerifyRelation():
                value = _exist(_relate(first, step.name, step.predicate, step.role))
            case ops.Choose():
                value = {option: _option(first, step.type, option) for option in step.options}
            case ops.ChooseRelation():
                value = _choose_relation(first, step)
            case ops.Same():
                same = (
                    _uniform(first, step.type) if first is last else _same(first, last, step.type)
                )
                value = 1 - same if step.negated else same
            case ops.Common():
                rates = {"color": 1.0, "material": K.common_material, "shape": K.common_shape}
                value = {t: rate * _agreement(first, last, t) for t, rate in rates.items()}
            case ops.Compare():
                value = _compare(first, last, step.comparative)
        values.append(value)
    return values


def _odds(probability: Any) -> Any:
    return (probability + _TINY) / (1 - probability + _TINY)


def _type_for(found: Candidates, attribute: str, written: str) -> str:
    lexicon = found.beliefs.index.lexicon
    type_name = lexicon.type_of(attribute, written)
    known = lexicon.ontology.attribute_types.get(type_name, ())
    return type_name if attribute in known else attribute


def _holds(found: Candidates, written: str, attribute: str) -> Array:
    """(N,): whether each object has the attribute, if a true one and a decoy are equally likely."""
    beliefs, priors = found.beliefs, found.beliefs.priors
    if written in POSITIONS or written == "position":
        return beliefs.side(attribute)
    if written == "name":
        return np.minimum(beliefs.name_probs @ beliefs.likeness(attribute), 1)
    type_name = _type_for(found, attribute, written)
    resemblance = priors.resemblance(attribute, type_name)
    if found.label == SCENE:
        share = np.full_like(beliefs.presence, beliefs.scene(type_name) @ resemblance)
    else:
        share = found.attributes(type_name) @ resemblance
    decoys = priors.distribution(found.label, type_name) ** K.decoy_flat
    odds = (
        K.verify_bias
        * _odds(np.minimum(share, 1))
        / _odds(decoys @ resemblance / decoys.sum()) ** K.decoy
    )
    return np.asarray(odds / (1 + odds))


def _verify(found: Candidates, step: ops.Verify) -> float:
    holds = float(found.posterior @ _holds(found, step.type, step.attribute))
    return 1 - holds if step.negated else holds


def _filter(found: Candidates, step: ops.Filter) -> Candidates:
    beliefs = found.beliefs
    holds = _holds(found, step.type, step.attribute)
    fit = (1 - holds if step.negated else holds) + K.filter_floor
    names = found.names
    is_open = found.label in ANYTHING or beliefs.index.lexicon.ontology.members(found.label)
    if is_open and step.type not in POSITIONS:
        type_name = _type_for(found, step.attribute, step.type)
        names = beliefs.weighed(
            names, beliefs.priors.attribute_lift(step.attribute, type_name, step.negated)
        )
    return replace(
        found, context=found.context * fit, names=names, threshold=found.threshold * K.filter_t
    )


def _relate(
    anchors: Candidates, label: str, predicate: str, role: ops.Role, usual: bool = True
) -> Candidates:
    beliefs = anchors.beliefs
    names = beliefs.likeness(label)
    word, _, type_name = predicate.partition(" ")
    if word in ("same", "different") and role == "_":
        own = (
            beliefs.attributes(type_name, "") @ anchors.distribution(type_name)
            if type_name not in POSITIONS
            else 1
        )
        context = (own if word == "same" else 1 - own) * (
            beliefs.geometry.distinct @ anchors.posterior + _TINY
        )
    else:
        fit = beliefs.relation(predicate)
        fit = fit if role == "s" else fit.T if role == "o" else np.maximum(fit, fit.T)
        context = fit @ anchors.posterior
        if usual and (label in ANYTHING or beliefs.index.lexicon.ontology.members(label)):
            names = beliefs.weighed(names, beliefs.priors.preference(predicate, role))
            names *= beliefs.priors.lift(beliefs.singulars, predicate, role, anchors.label)
    return Candidates(beliefs, label, context, names, (predicate, role, anchors.label), K.rel_t)


def _exist(found: Candidates) -> float:
    beliefs = found.beliefs
    related = bool(found.relation[0])
    named = beliefs.presence * (beliefs.name_probs @ beliefs.likeness(found.label))
    evidence = float((named * found.context ** (K.rel_power if related else 1)).max())
    odds = (evidence / found.threshold + K.unseen) ** (K.rel_slope if related else K.exist_slope)
    return float(odds / (1 + odds))


def _combine(first: float, second: float, operator: str) -> float:
    """A false "and" usually has one true half, and a true "or" usually has one false half."""
    one, other = _odds(first), _odds(second)
    odds = (
        K.and_bias * 2 * one * other / (one + other)
        if operator == "and"
        else K.or_bias * (one + other) / 2
    )
    return float(odds / (1 + odds))


def _name_weights(found: Candidates) -> Array:
    """(V,)"""
    beliefs = found.beliefs
    weights = (
        beliefs.presence**K.answer_presence
        * beliefs.salience**K.answer_salience
        * found.context**K.answer_context
    )[:, None] * beliefs.name_probs
    return np.asarray((weights**K.pool).sum(0) ** (1 / K.pool) * found.names)


def _query_name(found: Candidates) -> Answers:
    beliefs, lexicon = found.beliefs, found.beliefs.index.lexicon
    weights = _name_weights(found) * beliefs.askable
    # A question does not contain its answer.
    weights[beliefs.columns.get(("text", lexicon.name(found.label).text), [])] *= K.own_label
    weights[beliefs.columns.get(("singular", lexicon.name(found.relation[2]).singular), [])] *= (
        K.mentioned
    )
    own, other = beliefs.number_pairs
    weights[own] += K.forms * weights[other]
    answers = {n: w for n, w in zip(beliefs.names, weights.tolist(), strict=True) if w > 0}
    missed = K.guess * K.missed * float(found.context[-1]) ** K.answer_context + _TINY
    for name, share in beliefs.priors.guesses(found.label, *found.relation).items():
        answers[name] = answers.get(name, 0.0) + missed * share
    return answers


def _query(found: Candidates, type_name: str) -> Answers:
    priors = found.beliefs.priors
    if type_name in ("name", "type"):
        if found.label != SCENE:
            return _query_name(found)
        type_name = "place"
    if type_name not in priors.lexicon.typed and type_name not in POSITIONS:
        return _unknown_type(found, type_name)
    distribution = found.distribution(type_name)
    if type_name in POSITIONS:
        return dict(zip(POSITIONS[type_name], distribution.tolist(), strict=True))
    # Balancing makes the commonest values rarer among answers than among objects.
    distribution = distribution / priors.distribution("", type_name) ** K.answer_flat
    return dict(zip(priors.values(type_name), distribution.tolist(), strict=True))


def _option(found: Candidates, written: str, option: str) -> float:
    beliefs = found.beliefs
    if written == "name":
        named = beliefs.presence * (beliefs.name_probs @ beliefs.likeness(option))
        return float((named * beliefs.salience * found.context).max()) + K.choose_floor
    return float(_odds(found.posterior @ _holds(found, written, option)))


def _choose_relation(anchors: Candidates, step: ops.ChooseRelation) -> Answers:
    answers = [short_answer(option) for option in step.options]
    if step.name == anchors.label and not anchors.relation[0] and set(answers) == {"left", "right"}:
        # Some of GQA's programs select the subject again in place of the other object.
        return _query(anchors, "hposition")
    found = (_relate(anchors, step.name, option, step.role, usual=False) for option in step.options)
    return {a: float(f.weights.sum()) + _TINY**2 for a, f in zip(answers, found, strict=True)}


def _unknown_type(found: Candidates, type_name: str) -> Answers:
    """The graph's own distribution of that type, or else attributes without a named type."""
    index = found.beliefs.index
    answers = {"unknown": _TINY}
    for number, weight in enumerate(found.posterior[:-1].tolist()):
        probs = (index.objects[number].attribute_probs or {}).get(type_name)
        for value, share in (probs or dict.fromkeys(index.values(number, type_name), 1.0)).items():
            answers[value] = answers.get(value, 0.0) + weight * share
    return answers


def _agreement(first: Candidates, second: Candidates, type_name: str) -> float:
    return float(first.distribution(type_name) @ second.distribution(type_name))


def _same(first: Candidates, second: Candidates, type_name: str) -> float:
    if type_name in ("name", "type"):
        one, other = _name_weights(first), _name_weights(second)
        return float(one @ other / (one.sum() * other.sum() + _TINY))
    even = {"color": K.same_color, "material": K.same_material}.get(type_name, K.same_other)
    odds = _odds(_agreement(first, second, type_name)) / _odds(even)
    return float(odds / (1 + odds))


def _uniform(found: Candidates, type_name: str) -> float:
    """Whether all the objects agree: the runner-up value must be weak beside the best."""
    beliefs = found.beliefs
    groups: dict[str, float] = {}
    for text, weight in zip(beliefs.names, _name_weights(found).tolist(), strict=True):
        name = beliefs.index.lexicon.name(text)
        if type_name in ("name", "type"):
            keys = [name.singular] if name.singular != found.label else []
        else:
            keys = [a for a in name.implied if a in beliefs.priors.values(type_name)]
        for key in keys:
            groups[key] = groups.get(key, 0.0) + weight
    weights = (
        sorted(groups.values())
        if any(groups.values())
        else sorted(found.distribution(type_name).tolist())
    )
    rival = weights[-2] / weights[-1] if len(weights) > 1 else 0.0
    return float(K.rival / (K.rival + rival + 0.02))


def _compare(first: Candidates, second: Candidates, comparative: str) -> Answers:
    lexicon = first.beliefs.index.lexicon
    quality, sign = lexicon.compared(comparative)
    one, other = (_amount(found, quality) for found in (first, second))
    share = (one + _TINY) / (one + other + 2 * _TINY)
    share = share if sign > 0 else 1 - share
    return {first.label: share, second.label: 1 - share}


def _amount(found: Candidates, quality: str) -> float:
    geometry = found.beliefs.geometry
    measures = {
        "large": geometry.area,
        "tall": geometry.size[1],
        "long": geometry.size.max(0),
        "wide": geometry.size[0],
        "high": 1.001 - geometry.center[1],
    }
    rank = found.beliefs.index.lexicon.rank(found.label, quality)
    amounts = _holds(found, "", quality) * measures.get(quality, 1.0)
    return float(found.posterior @ amounts) * 0.2 ** (2 if rank is None else rank)
