"""The sense that an object name has in a photo."""

from collections.abc import Collection
from functools import partial

from gqa_vocab.phrases import spellings, split_head
from gqa_vocab.plurals import Plurals
from gqa_vocab.table import Table
from gqa_vocab.taxonomy import Taxonomy
from gqa_vocab.vocabulary import ObjectEntry
from gqa_vocab.wordnet import WordNet

# WordNet's topics whose members a box can be drawn around.
_VISIBLE = {"animal", "artifact", "body", "food", "object", "person", "plant", "substance", "Tops"}


def describe_objects(
    names: Collection[str], wordnet: WordNet, table: Table
) -> dict[str, ObjectEntry]:
    plurals = Plurals(wordnet, table, names)
    singular = {name: plurals.singular(name) for name in names}
    # A hypernym is written as the list writes it: in the singular, unless it has only the plural.
    written = {one: one if one in singular else name for name, one in singular.items()}
    taxonomy = Taxonomy(wordnet, table.objects, partial(_guess, wordnet, table))
    above = taxonomy.hypernyms(written)
    return {
        name: ObjectEntry(one, tuple(written[hypernym] for hypernym in above[one]))
        for name, one in singular.items()
    }


def _guess(wordnet: WordNet, table: Table, name: str) -> tuple[list[str], list[str]]:
    words, rest = split_head(name)
    if any(word in table.imitations for word in words[:-1]):
        return [], ["toy"] if "toy" in words else []
    for spelling in spellings(name):
        if senses := wordnet.senses(spelling):
            return _pictured(wordnet, senses), []
    shorter = words if rest else words[1:]
    return [], [" ".join(shorter)] if shorter else []


def _pictured(wordnet: WordNet, senses: list[str]) -> list[str]:
    visible = [sense for sense in senses if wordnet.topic(sense) in _VISIBLE]
    if visible and wordnet.topic(visible[0]) == "plant":
        return [sense for sense in visible if wordnet.topic(sense) == "food"][:1] or visible[:1]
    return visible[:1]
