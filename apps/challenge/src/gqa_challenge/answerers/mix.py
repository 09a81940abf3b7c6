"""How a run mixes its answerers: a log-linear model over their candidate answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from gqa_data import open_artifact, save_artifact
from gqa_vocab import Ontology

from gqa_challenge.answerers.base import Prediction
from gqa_challenge.answerers.ensemble import EnsembleTrace, best_first

MIX = "mix.safetensors"
ANY_KIND = "any"

_KIND = "gqa-mix"
_VERSION = 1
_ontology = cache(Ontology.load)

Weights = dict[str, float]  # by the name of a member or of a feature


@dataclass(frozen=True)
class FittedWeights:
    """The weights for the questions that all of `members` answer.

    Attributes:
        by_kind: Those of `ANY_KIND` hold for every question, and a kind's own are added to them.
    """

    members: tuple[str, ...]
    by_kind: dict[str, Weights]

    def of_kind(self, kind: str | None) -> Weights:
        weights = dict(self.by_kind[ANY_KIND])
        for name, change in self.by_kind.get(kind or "", {}).items():
            weights[name] = weights.get(name, 0.0) + change
        return weights


class Candidates(NamedTuple):
    """One question's candidate answers, and what is known about each."""

    answers: list[str]
    features: dict[str, list[float]]  # a member's is its log-probability


@dataclass(frozen=True)
class LogLinearPooling:
    """A weighted sum of the members' log-probabilities and of their further features.

    A member's weight is multiplied by its confidence, and the others share what it gives up.

    Attributes:
        weights: Each member's weight where none is fitted.
        candidates: How many answers each member proposes; None is all.
        floor: Added to every probability, so that an answer which one member lacks can still win.
        fitted: A question takes the first of these whose members all answer it.
    """

    weights: Weights
    candidates: dict[str, int | None]
    floor: float = 1e-3
    fitted: list[FittedWeights] = field(default_factory=list)

    shares_candidates = True

    def top(self, member: str) -> int | None:
        return self.candidates[member]

    def pool(self, members: dict[str, Prediction]) -> Prediction:
        confidences = _confidences(members)
        answering = {name: members[name] for name in confidences}
        if not answering:
            return Prediction({}, trace=EnsembleTrace(members, dict.fromkeys(members, 0.0)))
        kind = next(filter(None, (each.kind for each in answering.values())), None)
        weights = dict.fromkeys(members, 0.0) | self._weights(confidences, kind)

        answers, features = self.candidate_features(answering)
        features |= form_features(answers)
        terms: dict[str, dict[str, float]] = {}
        scores = dict.fromkeys(answers, 0.0)
        for name, weight in weights.items():
            if name in features:
                terms[name] = {}
                for answer, value in zip(answers, features[name], strict=True):
                    terms[name][answer] = weight * value
                    scores[answer] += weight * value
        highest = max(scores.values())
        log_normalizer = highest + math.log(sum(math.exp(s - highest) for s in scores.values()))
        probabilities = {answer: math.exp(scores[answer] - log_normalizer) for answer in answers}

        # The last member knows most: a model that looks at the photo finds what a detector missed.
        declined = list(answering.values())[-1].declined
        used = {name: weights[name] for name in [*members, *terms]}
        trace = EnsembleTrace(members, used, terms, log_normalizer, kind)
        return Prediction(best_first(probabilities), declined=declined, trace=trace, kind=kind)

    def candidate_features(self, members: Mapping[str, Prediction]) -> Candidates:
        """Returns the answers that these members propose, with their features."""
        proposed: list[str] = []
        for name, prediction in members.items():
            proposed += islice(prediction.probabilities, self.top(name))
        answers = list(dict.fromkeys(proposed))
        features = {}
        for name, prediction in members.items():
            probabilities = (prediction.probabilities.get(answer, 0.0) for answer in answers)
            features[name] = [math.log(value + self.floor) for value in probabilities]
            if prediction.evidence:
                features |= prediction.evidence.features(answers)
        return Candidates(answers, features)

    def _weights(self, confidences: dict[str, float], kind: str | None) -> Weights:
        """Returns the weights for a question, given the confidence of each member that answers."""
        usable = [each for each in self.fitted if set(each.members) <= set(confidences)]
        base_weights = {name: self.weights[name] for name in confidences}
        if usable:
            base_weights |= usable[0].of_kind(kind)
        else:
            total = sum(base_weights.values())
            base_weights = {name: weight / total for name, weight in base_weights.items()}

        weights = dict(base_weights)
        for name, confidence in confidences.items():
            others = {other: value for other, value in confidences.items() if other != name}
            for other, value in others.items():
                given_up = base_weights[name] * (1 - confidence) * value / sum(others.values())
                weights[name] -= given_up
                weights[other] += given_up
        return weights


FORMAT_2_MIX = LogLinearPooling(
    weights={"neural": 0.1, "programs": 0.9}, candidates={"neural": 20, "programs": None}
)


def form_features(answers: Sequence[str]) -> dict[str, list[float]]:
    """Returns the features with which a mix corrects its members' bias toward forms of answer."""
    singular = _ontology().singular
    features = {
        "the answer is plural": [float(each not in ("yes", singular(each))) for each in answers],
        "the answer is yes": [float(each == "yes") for each in answers],
    }
    return {name: values for name, values in features.items() if any(values)}


def save_mix(path: Path, mix: LogLinearPooling) -> None:
    save_artifact(path, _KIND, _VERSION, {}, msgspec.to_builtins(mix))


def load_mix(path: Path) -> LogLinearPooling:
    return msgspec.convert(open_artifact(path, _KIND, _VERSION).meta, LogLinearPooling)


def _confidences(members: Mapping[str, Prediction]) -> dict[str, float]:
    """Returns the confidence of each member that answers. If none is sure, any guess counts."""
    guessing = {name: each.confidence for name, each in members.items() if each.probabilities}
    sure = {name: confidence for name, confidence in guessing.items() if confidence > 0}
    return sure or dict.fromkeys(guessing, 1.0)
