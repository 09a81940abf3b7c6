"""Technique 3: adjectives and other attributes; and the hypernyms of colours and materials."""

from collections.abc import Collection
from functools import partial

from gqa_vocab.phrases import CONJUNCTIONS, spellings, split_head
from gqa_vocab.table import Table
from gqa_vocab.taxonomy import Taxonomy
from gqa_vocab.vocabulary import AttributeEntry, AttributeGroup
from gqa_vocab.wordnet import WordNet

_COLOUR = "color.n.01"
_FABRIC = "fabric.n.01"
# In "looking down" the last word is no head, though WordNet lists it as an adjective.
_PARTICLES = frozenset({"up", "down", "back", "out", "off", "on", "in", "over", "away"})


def describe_attributes(
    attributes: Collection[str], wordnet: WordNet, table: Table
) -> dict[str, AttributeEntry]:
    taxonomy = Taxonomy(wordnet, table.attributes, partial(_guess, wordnet))
    above = taxonomy.hypernyms(attributes)
    return {name: AttributeEntry(_group(name, wordnet, table), above[name]) for name in attributes}


def _group(attribute: str, wordnet: WordNet, table: Table) -> AttributeGroup:
    for group, members in table.attribute_groups.items():
        if attribute in members:
            return group
    forms = [attribute.replace(" ", "_")]
    words = split_head(attribute.replace("-", " "))[0]
    if len(words) > 1:
        # "having meeting" and "performing trick" are a verb and its object.
        acts = words[0].endswith("ing") and wordnet.inflects(words[0], "v")
        forms += ["-".join(words), words[0] if acts or words[-1] in _PARTICLES else words[-1]]
    return "adjective" if any(wordnet.inflects(form, "a") for form in forms) else "non-adjective"


def _under(wordnet: WordNet, sense: str, root: str) -> bool:
    return any(p == root or _under(wordnet, p, root) for p in wordnet.parents(sense))


def _sense(wordnet: WordNet, attribute: str) -> list[str]:
    """The colour that an attribute names, or else the material."""
    senses = [sense for spelling in spellings(attribute) for sense in wordnet.senses(spelling)]
    colours = [sense for sense in senses if _under(wordnet, sense, _COLOUR)]
    materials = [
        s for s in senses if wordnet.topic(s) == "substance" or _under(wordnet, s, _FABRIC)
    ]
    return (colours or materials)[:1]


def _guess(wordnet: WordNet, attribute: str) -> tuple[list[str], list[str]]:
    words = attribute.replace("-", " ").split()
    shade = len(words) > 1 and CONJUNCTIONS.isdisjoint(words) and _sense(wordnet, words[-1])
    return _sense(wordnet, attribute), [" ".join(words[1:])] if shade else []
