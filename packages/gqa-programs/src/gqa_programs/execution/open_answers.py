"""Queries and choices under uncertainty. Each gives candidate answers with positive weights."""

from gqa_programs import steps as ops
from gqa_programs.execution import constants as c
from gqa_programs.execution.candidates import Candidates, odds, related
from gqa_programs.execution.yes_no import agreement
from gqa_programs.lexicon import POSITIONS, SCENE, short_answer

Answers = dict[str, float]

_RANK_STEP = 0.2  # how much less of an attribute each later group of `[ranks]` has
_MIDDLE_RANK = 2


def query(found: Candidates, type_name: str) -> Answers:
    priors = found.beliefs.priors
    if type_name in ("name", "type"):
        return query(found, "place") if found.label == SCENE else _name(found)
    if type_name in POSITIONS:
        return dict(zip(POSITIONS[type_name], found.distribution(type_name).tolist(), strict=True))
    if type_name not in priors.lexicon.typed:
        return _unknown_type(found, type_name)
    rates = priors.distribution("", type_name) ** c.ANSWER_FLATTENING
    weights = found.distribution(type_name) / rates
    return dict(zip(priors.values(type_name), weights.tolist(), strict=True))


def _name(found: Candidates) -> Answers:
    beliefs, name = found.beliefs, found.beliefs.index.lexicon.name
    weights = found.name_weights() * beliefs.askable
    # A question does not contain its answer.
    weights[beliefs.columns.get(("text", name(found.label).text), [])] *= c.OWN_LABEL
    mentioned = {
        w for anchor in map(name, found.anchors) for w in (anchor.singular, *anchor.similar)
    }
    weights[[i for word in mentioned for i in beliefs.columns.get(("singular", word), ())]] *= (
        c.MENTIONED
    )
    if found.label == "_":
        weights[beliefs.columns.get(("kind", "person"), [])] *= c.PERSON_AS_THING
    own, other = beliefs.number_pairs
    weights[own] += c.OTHER_NUMBER * weights[other]
    answers = {n: w for n, w in zip(beliefs.names, weights.tolist(), strict=True) if w > 0}

    missed = c.MISSED * float(found.context[-1]) + c.TINY
    guesses = beliefs.priors.guesses(found.label, found.predicate, found.role, found.anchors[0])
    for guess, share in guesses.items():
        answers[guess] = answers.get(guess, 0.0) + missed * share
    return answers


def _unknown_type(found: Candidates, type_name: str) -> Answers:
    """The graph's own distribution of that type, or else attributes without a named type."""
    index = found.beliefs.index
    answers = {"unknown": c.TINY}
    for number, weight in enumerate(found.posterior[:-1].tolist()):
        probs = (index.objects[number].attribute_probs or {}).get(type_name)
        for value, share in (probs or dict.fromkeys(index.values(number, type_name), 1.0)).items():
            answers[value] = answers.get(value, 0.0) + weight * share
    return answers


def choose(found: Candidates, step: ops.Choose) -> Answers:
    beliefs = found.beliefs
    if step.type != "name":
        holds = (min(float(found.posterior @ found.holds(step.type, o)), 1.0) for o in step.options)
        return dict(zip(step.options, map(odds, holds), strict=True))
    fit = beliefs.prominence * found.context
    return {
        option: float((beliefs.name_probs @ beliefs.likeness(option) * fit).max()) + c.OPTION_FLOOR
        for option in step.options
    }


def choose_relation(anchors: Candidates, step: ops.ChooseRelation) -> Answers:
    answers = [short_answer(option) for option in step.options]
    if step.name == anchors.label and not anchors.predicate and set(answers) == {"left", "right"}:
        # Some of GQA's programs select the subject again in place of the other object.
        return query(anchors, "hposition")
    found = (related(anchors, step.name, option, step.role) for option in step.options)
    return {a: float(f.weights.sum()) + c.TINY**2 for a, f in zip(answers, found, strict=True)}


def common(first: Candidates, second: Candidates) -> Answers:
    rates = {"color": 1.0, "material": c.COMMON_MATERIAL, "shape": c.COMMON_SHAPE}
    return {name: rate * agreement(first, second, name) for name, rate in rates.items()}


def compare(first: Candidates, second: Candidates, comparative: str) -> Answers:
    attribute, sign = first.beliefs.index.lexicon.compared(comparative)
    return {found.label: (_amount(found, attribute) + c.TINY) ** sign for found in (first, second)}


def _amount(found: Candidates, attribute: str) -> float:
    """How much an object has of an attribute: by its label, its box and its name's rank."""
    amounts = found.holds("", attribute) * found.beliefs.geometry.measure(attribute)
    rank = found.beliefs.index.lexicon.rank(found.label, attribute)
    return float(found.posterior @ amounts) * _RANK_STEP ** (_MIDDLE_RANK if rank is None else rank)
