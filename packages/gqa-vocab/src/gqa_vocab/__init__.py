"""Words for GQA: tokens, GloVe vectors and WordNet categories."""

from gqa_vocab.build import build_vocabulary
from gqa_vocab.errors import VocabError
from gqa_vocab.glove import load_glove
from gqa_vocab.labels import read_labels
from gqa_vocab.ontology import Ontology
from gqa_vocab.tokens import clean_label, is_word, tokenize
from gqa_vocab.vocabulary import (
    RULES_VERSION,
    AttributeEntry,
    AttributeGroup,
    ObjectEntry,
    PredicateEntry,
    PredicateGroup,
    StreamName,
    Vocabulary,
)

__all__ = [
    "RULES_VERSION",
    "AttributeEntry",
    "AttributeGroup",
    "ObjectEntry",
    "Ontology",
    "PredicateEntry",
    "PredicateGroup",
    "StreamName",
    "VocabError",
    "Vocabulary",
    "build_vocabulary",
    "clean_label",
    "is_word",
    "load_glove",
    "read_labels",
    "tokenize",
]
