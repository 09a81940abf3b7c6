"""Technique 3: adjectives and other attributes; and the hypernyms of colours and materials.

A label is an adjective if it, or its head, has adjective synsets. WordNet gives adjectives no
hypernyms, so colours and materials are looked up as nouns.
"""

from collections.abc import Collection

from gqa_vocab.phrases import CONJUNCTIONS, spaced, spellings, split_head
from gqa_vocab.table import Definition, Table
from gqa_vocab.taxonomy import Taxonomy
from gqa_vocab.vocabulary import AttributeEntry, AttributeGroup
from gqa_vocab.wordnet import WordNet

_COLOUR = ("color.n.01",)
_FABRIC = ("fabric.n.01",)
# In "looking down" the last word is no head, though WordNet lists it as an adjective.
_PARTICLES = frozenset({"up", "down", "back", "out", "off", "on", "in", "over", "away"})
# "Fake leather" is not leather.
_DENIALS = frozenset({"artificial", "fake", "faux", "imitation", "no", "non", "not"})


def describe_attributes(
    attributes: Collection[str], wordnet: WordNet, table: Table
) -> dict[str, AttributeEntry]:
    """Find each attribute's group and hypernyms."""
    hypernyms = _AttributeTaxonomy(wordnet, table.attributes).hypernyms(attributes)
    entries = {}
    for name in attributes:
        group = table.attribute_groups.get(name) or _group(name, wordnet)
        entries[name] = AttributeEntry(group, hypernyms[name])
    return entries


def _group(attribute: str, wordnet: WordNet) -> AttributeGroup:
    forms = [attribute.replace(" ", "_")]
    words = split_head(spaced(attribute))[0]
    if len(words) > 1:
        head = words[0] if words[-1] in _PARTICLES else words[-1]
        forms += ["-".join(words), head]
    return "adjective" if any(wordnet.inflects(form, "a") for form in forms) else "non-adjective"


class _AttributeTaxonomy(Taxonomy):
    """WordNet gives adjectives no hypernyms, so colours and materials are looked up as nouns."""

    def guess(self, label: str) -> Definition:
        words = spaced(label).split()
        if not (CONJUNCTIONS | _DENIALS).isdisjoint(words) or "," in label:
            return Definition()
        # "Light blue" is blue and "dark wood" is wood, but "half full" is not full.
        follows_head = len(words) > 1 and self._sense(words[-1])
        shorter = [" ".join(words[1:])] if follows_head else []
        return Definition(means=self._sense(label), is_a=shorter)

    def _sense(self, attribute: str) -> list[str]:
        """Return the attribute's sense as a colour or a material, in a list of one or none."""
        wordnet = self.wordnet
        senses = [sense for form in spellings(attribute) for sense in wordnet.senses(form)]
        colours = [sense for sense in senses if wordnet.under(sense, _COLOUR)]
        materials = [
            sense
            for sense in senses
            if sense not in colours
            and (wordnet.topic(sense) == "substance" or wordnet.under(sense, _FABRIC))
        ]
        if not colours:
            return materials[:1]
        if senses[0] in colours:
            return colours[:1]
        # Gold may be the metal, and coffee may say what a table is for; orange is the colour.
        edible = any(wordnet.topic(sense) == "food" for sense in senses)
        if materials or (edible and not wordnet.has(attribute, "a")):
            return []
        return colours[:1]
