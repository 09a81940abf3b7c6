"""A vocabulary whose answers the tests can state by heart, and a view of every tensor."""

import pytest
from gqa_knowledge import STREAMS


class TinyVocabulary:
    """Answers the questions that this package asks of a `gqa_vocab.Vocabulary`."""

    def singular(self, name):
        return {"dogs": "dog", "pets": "pet", "reds": "red"}.get(name, name)

    def object_hypernyms(self, name):
        return {"dog": ("pet", "animal"), "cat": ("animal",), "cup": ("dish",)}.get(name, ())

    def attribute_hypernyms(self, attribute):
        return {"red": ("color",), "brown": ("color",)}.get(attribute, ())

    def stream_of(self, word):
        if word in ("dog", "dogs", "cat", "cup", "reds"):
            return "objects"
        return "attributes" if word in ("red", "brown") else "relations"


@pytest.fixture(scope="session")
def vocabulary():
    return TinyVocabulary()


@pytest.fixture(scope="session")
def contents():
    """Everything that a `Knowledge` holds, in a form that `==` compares."""

    def contents(knowledge):
        tensors = {
            (name, column): (array.dtype, array.shape, array.tobytes())
            for name in STREAMS
            for column, array in vars(knowledge.streams[name]).items()
            if array is not None
        }
        return knowledge.source, knowledge.image_ids, knowledge.labels, knowledge.meta, tensors

    return contents
