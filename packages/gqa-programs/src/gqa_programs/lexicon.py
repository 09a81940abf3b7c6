"""What the words of a program mean in a graph: the ontology, and a table of common sense."""

import tomllib
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple

import msgspec
from gqa_vocab import Ontology, clean_label

ANYTHING = frozenset({"_", "this", "that", "it", "they", "these", "object", "thing"})
"""Labels that fit every object."""
SCENE = "scene"
POSITIONS = {"hposition": ("left", "right"), "vposition": ("top", "bottom")}
_CACHED_WORDS = 2**16

_Lists = dict[str, list[str]]


class CommonSense(msgspec.Struct, forbid_unknown_fields=True):
    """`commonsense.toml` explains each part."""

    relations: _Lists
    converses: dict[str, str]
    layouts: _Lists
    subjects: _Lists
    objects: _Lists
    seldom: _Lists
    implied: _Lists
    typical: _Lists
    commonest: _Lists
    cues: _Lists
    comparatives: dict[str, tuple[str, int]]
    ranks: dict[str, list[list[str]]]
    base_rates: dict[str, list[tuple[str, float]]]


class Name(NamedTuple):
    text: str
    singular: str
    kinds: tuple[str, ...]  # the singular, then every label that surely fits it, nearest first
    loose_kinds: frozenset[str]  # also the borderline categories
    implied: tuple[str, ...]  # attributes that the name implies
    plural: bool
    uncountable: bool
    head: str  # the singular's last word
    similar: frozenset[str]

    def may_mean(self, other: "Name") -> bool:
        """Whether someone might use this name for an object that is labelled `other`."""
        return (
            self.singular in other.loose_kinds
            or other.singular in self.loose_kinds
            or self.singular == other.head
            or other.singular == self.head
            or not self.similar.isdisjoint(other.kinds)
        )


class Predicate(NamedTuple):
    text: str
    meaning: str  # equal for synonyms
    implies: tuple[str, ...]  # its own meaning, and "on" for "sitting on"
    converse: str | None  # the meaning that holds in the other direction
    layout: str


class Lexicon:
    """Looks up labels. Every lookup is cached, so one lexicon should serve many graphs."""

    def __init__(self, ontology: Ontology | None = None) -> None:
        self.ontology = ontology or _built_in_ontology()
        self.common_sense = sense = _common_sense()
        self.typed = {
            name: frozenset(found) for name, found in self.ontology.attribute_types.items()
        }
        self._relations = {word: key for key, words in sense.relations.items() for word in words}
        self._layouts = self._relations | {
            word: key for key, words in sense.layouts.items() for word in words
        }
        self._converses = sense.converses | {b: a for a, b in sense.converses.items()}
        self.name = lru_cache(_CACHED_WORDS)(self._name)
        self.attribute = lru_cache(_CACHED_WORDS)(self._attribute)
        self.alike = lru_cache(_CACHED_WORDS)(self._alike)
        self.predicate = lru_cache(_CACHED_WORDS)(self._predicate)

    def _name(self, label: str) -> Name:
        text = clean_label(label)
        singular = self.ontology.singular(text)
        kinds = [singular, *self.ontology.categories(text)]
        implied = [a for a, names in self.common_sense.implied.items() if _share(kinds, names)]
        if singular in self.typed["place"]:
            kinds.append("place")
        if "person" in kinds:
            kinds += [] if "female" in implied else ["he"]
            kinds += [] if "male" in implied else ["she"]
        loose = frozenset([*kinds, *self.ontology.categories(text, borderline=True)])
        plural, uncountable = self.ontology.is_plural(text), self.ontology.is_uncountable(text)
        head, similar = singular.rpartition(" ")[2], frozenset(self.ontology.similar_names(text))
        return Name(
            text, singular, tuple(kinds), loose, tuple(implied), plural, uncountable, head, similar
        )

    def related(self, label: str, other: str) -> bool:
        return self.name(label).may_mean(self.name(other))

    def _attribute(self, label: str) -> tuple[str, ...]:
        """The cleaned attribute, then those that it implies."""
        text = clean_label(label)
        return text, *self.ontology.implied_attributes(text)

    def _alike(self, attribute: str) -> frozenset[str]:
        """The attribute, and those that someone might use in its place."""
        return frozenset([*self.attribute(attribute), *self.ontology.similar_attributes(attribute)])

    def _predicate(self, label: str) -> Predicate:
        text = clean_label(label)
        words = text.split()
        layout = next((self._layouts[e] for e in _endings(words) if e in self._layouts), "near")
        ending = next((e for e in _endings(words) if e in self._relations), None)
        # The "by" of a passive, such as "covered by", does not mean "near".
        if ending is None or (ending == "by" and words[0].endswith("ed") and words[0] != "parked"):
            return Predicate(text, text, (text,), None, layout)
        relation = self._relations[ending]
        meaning = text.removesuffix(ending) + relation
        implies = tuple(dict.fromkeys([meaning, relation]))
        return Predicate(text, meaning, implies, self._converses.get(relation), layout)

    def type_of(self, attribute: str, written: str = "") -> str:
        """The type that a step names, else the attribute's main type, else ''."""
        if written in POSITIONS or attribute in self.ontology.attribute_types.get(written, ()):
            return written
        return self.ontology.attribute_type(attribute) or written

    def is_named(self, attribute: str) -> bool:
        """Whether programs name the attribute's type."""
        return self.ontology.attribute_type(attribute) in self.ontology.named_types

    def compared(self, comparative: str) -> tuple[str, int]:
        """The attribute that a comparative is about, and whether more (1) or less (-1) wins."""
        word, _, rest = comparative.partition(" ")
        stems = [
            word[:-2],
            word[:-1],
            word[:-3],
            f"{word[:-3]}y",
        ]  # darker, wider, thinner, heavier
        known = self.common_sense.comparatives
        attribute = rest or next(
            (s for s in stems if s in known or self.ontology.types_of(s)), stems[0]
        )
        reading = known.get(attribute, (attribute, 1))
        return reading[0], -reading[1] if word == "less" else reading[1]

    def rank(self, name: str, attribute: str) -> int | None:
        """A name's group in `[ranks]`, from its nearest category. Group 0 has the most."""
        groups = self.common_sense.ranks.get(attribute, ())
        ranks = (i for kind in self.name(name).kinds for i, g in enumerate(groups) if kind in g)
        return next(ranks, None)


def short_answer(predicate: str) -> str:
    """A predicate as GQA gives it for an answer: `left` for "to the left of"."""
    words = predicate.split()
    return words[-2] if len(words) > 2 and words[-1] == "of" else predicate


@cache
def _built_in_ontology() -> Ontology:
    return Ontology.load()


@cache
def _common_sense() -> CommonSense:
    text = (resources.files("gqa_programs") / "commonsense.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), CommonSense)


def _endings(words: list[str]) -> Iterator[str]:
    return (" ".join(words[start:]) for start in range(len(words)))


def _share(some: Iterable[str], others: Iterable[str]) -> bool:
    return not set(some).isdisjoint(others)
