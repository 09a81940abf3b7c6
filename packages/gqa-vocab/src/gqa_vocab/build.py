"""Three label lists into a vocabulary."""

import os
from collections.abc import Iterable

from gqa_vocab.errors import VocabError
from gqa_vocab.labels import checked_label
from gqa_vocab.vocabulary import Vocabulary


def build_vocabulary(
    objects: Iterable[str] = (),
    attributes: Iterable[str] = (),
    predicates: Iterable[str] = (),
    *,
    senses: str | os.PathLike[str] | None = None,
) -> Vocabulary:
    """Look every label up in WordNet. `senses` is a TOML file that extends the sense table.

    The order of the labels, repeats, case, stray spaces and blank labels change nothing.
    """
    # These bring in NLTK, which a program that only loads a vocabulary should not wait for.
    from gqa_vocab.attributes import describe_attributes
    from gqa_vocab.objects import describe_objects
    from gqa_vocab.predicates import describe_predicates
    from gqa_vocab.streams import sort_words
    from gqa_vocab.table import load_table
    from gqa_vocab.wordnet import open_wordnet

    objects, attributes, predicates = map(_distinct, (objects, attributes, predicates))
    table, wordnet = load_table(senses), open_wordnet()
    things = describe_objects(objects, wordnet, table)
    qualities = describe_attributes(attributes, wordnet, table)
    relations = describe_predicates(predicates, wordnet, table)
    streams = sort_words(things, qualities, relations, wordnet.irregular_plurals())
    return Vocabulary(things, qualities, relations, streams)


def _distinct(labels: Iterable[str]) -> list[str]:
    if isinstance(labels, str):
        raise VocabError(f"expected a list of labels, not the one string {labels!r}")
    return sorted({checked_label(label) for label in labels} - {""})
