"""Technique 4: spatial, interaction and other predicates.

Spatial predicates are listed by their opening words. Comparisons are other. Of the rest, those that
start with a verb are interaction.
"""

from collections.abc import Collection

from gqa_vocab.table import Table
from gqa_vocab.vocabulary import PredicateEntry, PredicateGroup
from gqa_vocab.wordnet import WordNet

# Words that other lists put before a predicate, or within it, without changing its kind.
_FILLERS = frozenset({"a", "an", "the", "is", "are", "was", "were", "be", "directly", "just"})


def describe_predicates(
    predicates: Collection[str], wordnet: WordNet, table: Table
) -> dict[str, PredicateEntry]:
    """Find each predicate's group."""
    groups = {_words(opening): group for opening, group in table.predicate_groups.items()}
    return {name: PredicateEntry(_group(_words(name), groups, wordnet)) for name in predicates}


def _words(predicate: str) -> tuple[str, ...]:
    return tuple(word for word in predicate.replace("_", " ").split() if word not in _FILLERS)


def _group(
    words: tuple[str, ...], groups: dict[tuple[str, ...], PredicateGroup], wordnet: WordNet
) -> PredicateGroup:
    if "than" in words and words not in groups:
        return "other"
    # The longest listed opening decides: "on" for "on the far side of", but "about to" is listed
    # so that "about to hit" is not taken for a place.
    for end in range(len(words), 0, -1):
        if words[:end] in groups:
            return groups[words[:end]]
    if words[1:2] == ("of",):  # "full" and "part" are verbs too, but not here
        return "other"
    # Only the first word can be the verb: the "left" of "to the left of" is not "leave".
    return "interaction" if words and wordnet.inflects(words[0], "v") else "other"
