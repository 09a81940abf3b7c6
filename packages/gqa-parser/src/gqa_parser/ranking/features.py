"""What the ranker knows about each candidate answer to a question."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from gqa_data import SceneGraph
from gqa_programs import Program, Statistics
from gqa_programs import steps as ops
from gqa_vocab import clean_label

from gqa_parser.execution import Outcome
from gqa_parser.parsing.phrasebook import Words, ontology, words_of
from gqa_parser.ranking.answer_counts import AnswerCounts, target_of

EXECUTOR = "executor"  # ends the name of the feature that is the executor's log-probability
_CANDIDATES = 24
_OTHER_NUMBERS = 4  # the best names also compete in their other grammatical number
_FLOOR = 1e-3


class Candidates(NamedTuple):
    answers: list[str]
    features: dict[str, list[float]]  # name -> its value for each answer


class Sightings:
    """The names that a graph may have."""

    def __init__(self, graph: SceneGraph) -> None:
        self._objects = graph.objects

    @cached_property
    def names(self) -> dict[str, dict[str, float]]:
        """Object id -> name -> probability."""
        return {
            object_id: {clean_label(n): p for n, p in (item.name_probs or {item.name: 1}).items()}
            for object_id, item in self._objects.items()
        }

    @cached_property
    def counts(self) -> dict[str, float]:
        """Singular name -> the expected number of its objects."""
        counts: dict[str, float] = defaultdict(float)
        for object_id, item in self._objects.items():
            for name, probability in self.names[object_id].items():
                counts[_singular(name)] += probability * (1 if item.score is None else item.score)
        return counts


def describe(
    question: str,
    outcome: Outcome,
    sightings: Sightings,
    statistics: Statistics,
    counts: AnswerCounts,
) -> Candidates:
    """Each family of questions has its own features, and so its own weights."""
    family = _family(outcome.program)
    answers = list(islice(outcome.probabilities, _CANDIDATES))
    features = {}
    if family == "name":
        forms = (f for a in answers[:_OTHER_NUMBERS] for f in (_singular(a), ontology().plural(a)))
        answers = list(dict.fromkeys([*answers, *filter(statistics.spellings.get, forms)]))
        features = _name_features(words_of(question), outcome, answers, sightings, statistics)
    features[EXECUTOR] = [_log(outcome.probabilities.get(answer, 0)) for answer in answers]
    features |= counts.lifts(outcome.program, answers)
    return Candidates(answers, {f"{family}: {name}": row for name, row in features.items()})


def _family(program: Program) -> str:
    last = program.steps[-1]
    if isinstance(last, ops.Query):
        return "name" if last.type == "name" else "attribute"
    return "yes or no" if last.gives == "truth" else "choice"


def _name_features(
    words: Words,
    outcome: Outcome,
    answers: Sequence[str],
    sightings: Sightings,
    statistics: Statistics,
) -> dict[str, list[float]]:
    pooled: dict[str, float] = defaultdict(float)
    for answer in answers:
        pooled[_singular(answer)] += outcome.probabilities.get(answer, 0)
    attended: dict[str, list[float]] = defaultdict(list)
    for object_id, weight in outcome.execution.steps[-1].objects.items():
        for name, probability in sightings.names[object_id].items():
            attended[_singular(name)].append(weight * probability)
    said = f" {' '.join(map(_singular, words))} "
    number = _number(words, target_of(outcome.program.steps)[1].name)

    features = defaultdict(list)
    for answer in answers:
        singular = _singular(answer)
        is_plural, weights = singular != answer, attended[singular]
        spelled = statistics.spellings.get(answer, 0) + 1
        squares = sum(weight**2 for weight in weights)
        values = {
            "either number": _log(pooled[singular]),
            "attended": _log(sum(weights)),
            "in the graph": _log(sightings.counts.get(singular, 0)),
            "in the question": f" {singular} " in said,
            "usual number": math.log(spelled / (statistics.names.get(singular, 0) + 2)),
            f"plural, asked as {number}": is_plural,
            # A reference that fits several objects equally well tends to mean their group.
            "plural, several fit": is_plural and squares and math.log(sum(weights) ** 2 / squares),
        }
        for name, value in values.items():
            features[name].append(float(value))
    return dict(features)


def _number(words: Words, label: str) -> str:
    """What the question says about the grammatical number of its answer."""
    if label == "_":
        return "anything"
    if "who" in words:
        return "who"
    if "kind" in words or "type" in words:
        return "kind"
    nouns = {label.rpartition(" ")[2], "item", "piece", "article"}
    plurals = {ontology().plural(noun) for noun in nouns if not ontology().is_uncountable(noun)}
    return "plural" if "are" in words and plurals.intersection(words) else "singular"


@lru_cache(2**14)
def _singular(name: str) -> str:
    return ontology().singular(name)


def _log(value: float) -> float:
    return math.log(max(value, 0) + _FLOOR)
