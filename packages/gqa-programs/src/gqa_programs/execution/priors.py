"""What to expect before looking: from common sense, and from statistics where there are some."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gqa_programs.execution import constants as c
from gqa_programs.execution.geometry import Array
from gqa_programs.lexicon import ANYTHING, Lexicon
from gqa_programs.statistics import Statistics
from gqa_programs.steps import Role

_CACHED = 2**14
_GUESSES = 5
_IMPLIED = 200.0

Key = tuple[str, str]
Partners = dict[tuple[str, str, str], Counter[str]]


class Weights(dict[str, float]):
    """Name -> weight, computed when a name is first looked up."""

    def __init__(self, weigh: Callable[[str], float]) -> None:
        self._weigh = weigh

    def __missing__(self, name: str) -> float:
        self[name] = weight = self._weigh(name)
        return weight


class Priors:
    """Every result is cached, so one object should serve many graphs."""

    def __init__(self, lexicon: Lexicon, statistics: Statistics) -> None:
        self.lexicon = lexicon
        self._statistics = statistics
        self._attributes: dict[str, Counter[str]] = defaultdict(Counter)
        for name, counts in statistics.attributes.items():
            for kind in ("", *lexicon.name(name).kinds):
                self._attributes[kind].update(counts)
        self._partners = _count_partners(lexicon, statistics)
        self._totals = {key: counts.total() for key, counts in self._partners.items()}
        self._objects = sum(statistics.names.values())
        asked = sum(n for a, n in statistics.answers.items() if a in statistics.spellings)
        self._answers_per_object = asked / max(self._objects, 1)
        self.keys = lru_cache(_CACHED)(self._keys)
        self.matches = lru_cache(_CACHED)(self._matches)
        self.preference = lru_cache(_CACHED)(self._preference)
        self.guesses = lru_cache(_CACHED)(self._guesses)
        self.values = lru_cache(_CACHED)(self._values)
        self.distribution = lru_cache(_CACHED)(self._distribution)
        self.resemblance = lru_cache(_CACHED)(self._resemblance)
        self.attribute_lift = lru_cache(_CACHED)(self._attribute_lift)
        self.decoy_share = lru_cache(_CACHED)(self._decoy_share)
        self.askable = Weights(self._askable)

    def _keys(self, text: str) -> list[Key]:
        """Every way to look up a detected name."""
        name = self.lexicon.name(text)
        return [
            ("text", name.text),
            ("singular", name.singular),
            ("head", name.head),
            ("joined", _joined(name.singular)),
            *(("kind", kind) for kind in name.kinds),
            *(("loose", kind) for kind in name.loose_kinds),
        ]

    def _matches(self, label: str) -> list[tuple[Key, float]]:
        """The keys of the names that fit a program's label, and how well, the best last."""
        asked = self.lexicon.name(label)
        singular, ontology = asked.singular, self.lexicon.ontology
        matches = [
            *((("kind", parent), c.SIBLING) for parent in ontology.categories(singular)[:2]),
            *((("singular", kind), c.BROADER) for kind in asked.loose_kinds),
            (("loose", singular), c.BORDERLINE),
            (("head", singular), c.SAME_HEAD),
            (("singular", asked.head), c.SAME_HEAD),
            *((("kind", similar), c.SIMILAR) for similar in ontology.similar_names(singular)),
            (("joined", _joined(singular)), c.SAME_KIND),
            (("kind", singular), c.SAME_KIND),
            (("text", asked.text), 1.0),
        ]
        return sorted(matches, key=lambda match: match[1])

    def _askable(self, text: str) -> float:
        """How likely an object with this name is to be the answer to a question."""
        name = self.lexicon.name(text)
        weight = c.BODY_PART if "body part" in name.kinds else 1.0
        if name.text != name.singular:
            weight *= c.PLURAL
        if len(name.kinds) == 1:
            weight *= c.UNCATEGORIZED
        weight /= (
            1 + self._statistics.names.get(name.singular, 0) * 1000 / max(self._objects, 1)
        ) ** c.RARITY
        if self._statistics.answers:
            expected = self._statistics.spellings.get(name.text, 0) * self._answers_per_object
            seen = self._statistics.answers.get(name.text, 0)
            weight *= (
                (seen + c.ANSWER_SMOOTHING) / (expected + c.ANSWER_SMOOTHING)
            ) ** c.ANSWER_LIFT
        return float(weight)

    def _usual(self, predicate: str, role: Role) -> list[str]:
        sense = self.lexicon.common_sense
        table = sense.subjects if role == "s" else sense.objects
        layout = self.lexicon.predicate(predicate).layout
        verb = predicate.partition(" ")[0]
        if role == "o" and layout not in ("on", "in"):
            verb = predicate
        return table.get(verb) or table.get(layout, [])

    def _contexts(self, predicate: str, role: Role, anchor: str) -> list[tuple[str, str, str]]:
        """Keys of the partners' counts, from the most general to the most specific."""
        meant = self.lexicon.predicate(predicate)
        anchor = self.lexicon.name(anchor).singular
        keys = [(meant.layout, role, ""), (meant.meaning, role, "")]
        keys += [(meant.layout, role, anchor), (meant.meaning, role, anchor)]
        return [key for key in dict.fromkeys(keys) if key in self._partners]

    def _preference(self, predicate: str, role: Role) -> Weights:
        """How usual it is, by common sense, that a name has `role` in a relation."""
        usual = self._usual(predicate, role)
        seldom = self.lexicon.common_sense.seldom
        layout = self.lexicon.predicate(predicate).layout
        supports = (layout, role) in (("on", "o"), ("in", "o"), ("part", "o"), ("contains", "s"))

        def weigh(text: str) -> float:
            kinds = self.lexicon.name(text).kinds
            ranks = [usual.index(kind) for kind in kinds if kind in usual]
            weight = 1 / (1 + c.USUAL_DECAY * min(ranks)) if ranks else c.UNUSUAL if usual else 1.0
            is_attached = any(kind in seldom["attached"] for kind in kinds)
            if is_attached and not usual and layout not in ("worn", "part"):
                weight *= c.ATTACHED
            if not supports and any(kind in seldom["background"] for kind in kinds):
                weight *= c.BACKGROUND
            return weight

        return Weights(weigh)

    def lift(self, names: list[str], predicate: str, role: Role, anchor: str) -> Array | float:
        """How much more often than elsewhere the statistics have singular names in this role."""
        if not (contexts := self._contexts(predicate, role, anchor)):
            return 1.0
        counts = self._statistics.names
        share = base = np.array([counts.get(name, 0) + 1 for name in names]) / (self._objects + 1)
        for key in contexts:
            counts = self._partners[key]
            smoothing = c.LIFT_SMOOTHING * len(counts) ** 0.5
            seen = np.array([counts.get(name, 0) for name in names])
            share = (seen + smoothing * share) / (self._totals[key] + smoothing)
        return np.asarray((share / base) ** c.LIFT)

    def _guesses(self, label: str, predicate: str, role: Role, anchor: str) -> dict[str, float]:
        """The likely names of an object that the detector missed."""
        counts: dict[str, float] = defaultdict(float)
        for key in self._contexts(predicate, role, anchor) if predicate else ():
            for name, count in self._partners[key].most_common(4 * _GUESSES):
                counts[name] += count / self._totals[key]
        usual = self._usual(predicate, role) if predicate else []
        for names in (usual, self.lexicon.common_sense.commonest.get(label, ())):
            for rank, name in enumerate(names, 2):
                counts[name] += 1 / rank**2
        if not counts or label not in ANYTHING:
            for name in self.lexicon.ontology.members(label):
                counts[name] += (self._statistics.names.get(name, 0) + 1) / (self._objects + 1000)
        kind = self.lexicon.name(label).singular
        best = Counter(
            {
                name: count * self.askable[name]
                for name, count in counts.items()
                if name != anchor
                and (label in ANYTHING or kind in self.lexicon.name(name).kinds[1:])
            }
        ).most_common(_GUESSES)
        total = sum(count for _, count in best)
        return {name: count / total for name, count in best} or {
            "thing" if label in ANYTHING else label: 1.0
        }

    def type_for(self, attribute: str, written: str) -> str:
        """The type in whose distribution an attribute is looked up."""
        type_name = self.lexicon.type_of(attribute, written)
        return type_name if attribute in self.lexicon.typed.get(type_name, ()) else attribute

    def _values(self, type_name: str) -> tuple[str, ...]:
        """A type's attributes. An attribute without a type is its own type, with '' for none."""
        return self.lexicon.ontology.attribute_types.get(type_name) or (type_name, "")

    def _distribution(self, label: str, type_name: str) -> Array:
        """The probability of each of a type's values for a name, or for any name if it is ''."""
        sense, values = self.lexicon.common_sense, self.values(type_name)
        name = self.lexicon.name(label)
        if label:
            expected = self.distribution("", type_name).copy()
            for number, value in enumerate(values):
                if value in name.implied:
                    expected[number] *= _IMPLIED
                elif not set(name.kinds).isdisjoint(sense.typical.get(value, ())):
                    expected[number] *= c.TYPICAL
        else:
            rates = dict(sense.base_rates.get(type_name, ()))
            expected = np.array([rates.get(value, 1.0) for value in values])
        expected *= c.PRIOR_COUNT / expected.sum()
        if "" not in values and not set(name.implied).intersection(values):
            counts = self._attributes.get(name.singular, Counter())
            seen = np.array([counts.get(value, 0) for value in values]) ** c.COUNT_POWER
            expected += seen * (1 if len(values) > 4 else c.COUNT_FEW_VALUES)
        return np.asarray(expected / expected.sum())

    def _resemblance(self, attribute: str, type_name: str) -> Array:
        """How far each of a type's values counts as `attribute`."""
        similar = self.lexicon.ontology.similar_attributes(attribute)
        return np.array(
            [
                1.0
                if attribute in self.lexicon.attribute(value)
                else c.SIMILAR_ATTRIBUTE * (value in similar)
                for value in self.values(type_name)
            ]
        )

    def _decoy_share(self, label: str, attribute: str, type_name: str) -> float:
        """How often an attribute is the wrong one that a question offers."""
        decoys = self.distribution(label, type_name) ** c.DECOY_FLATTENING
        return min(float(decoys @ self.resemblance(attribute, type_name) / decoys.sum()), 1.0)

    def _attribute_lift(self, attribute: str, type_name: str, negated: bool) -> Weights:
        """How much more often than other objects a name has, or lacks, an attribute."""
        resemblance = self.resemblance(attribute, type_name)
        fit = 1.01 - resemblance if negated else resemblance + 0.01
        base = self.distribution("", type_name) @ fit
        return Weights(
            lambda name: float(self.distribution(name, type_name) @ fit / base) ** c.FILTER_LIFT
        )


def _joined(name: str) -> str:
    return name.replace(" ", "").replace("-", "")


def _count_partners(lexicon: Lexicon, statistics: Statistics) -> Partners:
    """(meaning or layout, role, the other object's kind or '') -> the names in that role."""
    partners: Partners = defaultdict(Counter)
    for label, by_subject in statistics.relations.items():
        predicate = lexicon.predicate(label)
        sides = [(key, "s", "o") for key in dict.fromkeys([predicate.meaning, predicate.layout])]
        if predicate.converse:
            sides.append((predicate.converse, "o", "s"))
        for subject, targets in by_subject.items():
            for target, count in targets.items():
                for key, subject_role, target_role in sides:
                    for kind in ("", *lexicon.name(target).kinds):
                        partners[key, subject_role, kind][subject] += count
                    for kind in ("", *lexicon.name(subject).kinds):
                        partners[key, target_role, kind][target] += count
    return dict(partners)
