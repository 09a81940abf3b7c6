"""Yes/no steps under uncertainty.

GQA's questions are balanced. Each function therefore gives the probability of "yes" for a question
that had even odds before the graph was seen.
"""

from gqa_programs import steps as ops
from gqa_programs.execution import constants as c
from gqa_programs.execution.candidates import Candidates, chance, odds


def exists(found: Candidates) -> float:
    beliefs = found.beliefs
    named = beliefs.presence * (beliefs.name_probs @ beliefs.likeness(found.label))
    power, even, slope = 1.0, c.EXIST_EVEN, c.EXIST_SLOPE
    if found.predicate:
        power, even, slope = c.RELATED_POWER, c.RELATED_EVEN, c.RELATED_SLOPE
    pooled = float(((named * found.context**power) ** c.EXIST_POOL).sum()) ** (1 / c.EXIST_POOL)
    return chance(float((pooled / even + c.UNSEEN) ** slope))


def verify(found: Candidates, step: ops.Verify) -> float:
    holds = min(float(found.posterior @ found.holds(step.type, step.attribute)), 1.0)
    return 1 - holds if step.negated else holds


def combine(first: float, second: float, operator: str) -> float:
    """A false "and" usually has one true half, and a true "or" usually has one false half.

    So the odds are the harmonic mean of the halves' odds for "and", and their mean for "or".
    """
    one, other = odds(first), odds(second)
    if operator == "and":
        return chance(2 * one * other / (one + other))
    return chance((one + other) / 2)


def agreement(first: Candidates, second: Candidates, type_name: str) -> float:
    """The chance that two objects have the same value."""
    return min(float(first.distribution(type_name) @ second.distribution(type_name)), 1.0)


def same(first: Candidates, second: Candidates, type_name: str) -> float:
    if type_name in ("name", "type"):
        one, other = first.name_weights(), second.name_weights()
        return float(one @ other / (one.sum() * other.sum() + c.TINY))
    even = {"color": c.SAME_COLOR, "material": c.SAME_MATERIAL}.get(type_name, c.SAME_OTHER)
    return chance(odds(agreement(first, second, type_name)) / odds(even))


def all_same(found: Candidates, type_name: str) -> float:
    """All the objects agree if the second value is weak beside the best one."""
    beliefs = found.beliefs
    groups: dict[str, float] = {}
    for text, weight in zip(beliefs.names, found.name_weights().tolist(), strict=True):
        name = beliefs.index.lexicon.name(text)
        if type_name in ("name", "type"):
            values = [name.singular] if name.singular != found.label else []
        else:
            values = [a for a in name.implied if a in beliefs.priors.values(type_name)]
        for value in values if weight else ():
            groups[value] = groups.get(value, 0.0) + weight
    *others, best = sorted(groups.values() or found.distribution(type_name).tolist())
    return chance(c.RIVAL / (max(others, default=0.0) / best + c.RIVAL / 10))
