"""The weights of a mix: those that a new run gets, and how they are fitted."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from gqa_engine import Choice, fit_log_linear
from gqa_vlm import VlmConfig

from gqa_challenge.answerers import ANSWERERS
from gqa_challenge.answerers.facts import FACTS, can_read_facts
from gqa_challenge.answerers.mix import ANY_KIND, Candidates, FittedWeights, LogLinearPooling
from gqa_challenge.plan import Plan

DEFAULTS_FILE = Path(__file__).with_name("mix_weights.toml")  # from benchmarks/mix.py

_FACTS_CANDIDATES = 16
_PENALTY = 1.0  # on the squared weights that all kinds share
_KIND_PENALTY = 10.0  # on the squared changes of each kind
_ITERATIONS = 200


class DefaultWeights(msgspec.Struct):
    """The weights for each set of members. They were fitted on the even half of testdev."""

    photo: FittedWeights  # programs and BLIP
    photo_and_facts: FittedWeights
    detections_and_facts: FittedWeights  # without BLIP
    facts: FittedWeights  # without an image


def default_mix(plan: Plan) -> LogLinearPooling:
    """Returns the mix that a run stores. It has the fitted weights that suit the run's parts."""
    weights = {name: ANSWERERS[name].weight for name in plan.answerers}
    candidates = {name: ANSWERERS[name].max_candidates for name in plan.answerers}
    if not can_read_facts(plan):
        return LogLinearPooling(weights, candidates)
    weights[FACTS] = weights["programs"]
    candidates[FACTS] = _FACTS_CANDIDATES

    defaults = msgspec.toml.decode(DEFAULTS_FILE.read_bytes(), type=DefaultWeights)
    fitted = [defaults.detections_and_facts if plan.input.detector else defaults.facts]
    has_blip = plan.vlm is not None and plan.vlm.model == VlmConfig().model
    if has_blip and plan.input.detector == "pretrained":
        fitted = [defaults.photo_and_facts, defaults.photo, *fitted]
    return LogLinearPooling(weights, candidates, fitted=fitted)


class MixExample(NamedTuple):
    candidates: Candidates
    kind: str
    answer: str
    weight: float = 1.0


def fit_weights(members: Sequence[str], examples: Sequence[MixExample]) -> FittedWeights:
    """Returns the weights for these members, from the examples whose answer is a candidate."""
    choices = [
        Choice(features, len(answers), answers.index(answer), weight, kind)
        for (answers, features), kind, answer, weight in examples
        if answer in answers
    ]
    shared, changes = fit_log_linear(
        choices,
        lambda name: (name in members) / len(members),
        penalty=_PENALTY,
        group_penalty=_KIND_PENALTY,
        iterations=_ITERATIONS,
    )
    return FittedWeights(tuple(members), {ANY_KIND: shared, **changes})
