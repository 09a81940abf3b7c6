"""The spans of a question that may be a program's labels, and the label that each one means."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from gqa_vocab import Ontology, is_word, tokenize

Words = tuple[str, ...]
KINDS = ("name", "attribute", "predicate", "type")
MAX_WORDS = 60
_MAX_SPAN = 5
_CACHED_SPANS = 2**17
_MIN_ALIAS_COUNT = 3
_MIN_ALIAS_PRECISION = 0.4
# A label that is not in the phrasebook contains none of these.
_FUNCTION_WORDS = frozenset(
    {"a", "an", "the", "any", "both", "either", "and", "or", "not", "is", "are", "do", "does"}
    | {"that", "which", "what", "who", "how", "where", "there", "you", "it", "s", ",", "'"}
)


class Form(IntEnum):
    """How a label comes from the words of its span."""

    WRITTEN = 0
    SINGULAR = 1
    PARTICIPLE = 2
    ALIAS = 3
    TYPE = 4  # `width` for "how wide"


class Mention(NamedTuple):
    start: int
    end: int  # exclusive
    label: str
    form: Form
    kinds: int  # bit i is set if the label is known to be a KINDS[i]


class Phrasebook:
    """`kinds` has the known labels, with bits as in `Mention`. `aliases` has other words."""

    def __init__(self, kinds: dict[str, int], aliases: dict[str, str]) -> None:
        self.kinds = kinds
        self.aliases = aliases
        self._verbs = {
            form: participle
            for participle in sorted({label.partition(" ")[0] for label in kinds})
            if participle.endswith("ing")
            for form in _finite_forms(participle)
        }
        self._readings = lru_cache(_CACHED_SPANS)(self._read)

    def mentions(self, words: Words) -> list[Mention]:
        return [
            Mention(start, end, *reading)
            for start, end in _spans(len(words))
            for reading in self._readings(words[start:end])
        ]

    def _read(self, span: Words) -> list[tuple[str, Form, int]]:
        text = " ".join(span)
        if not self._kinds_of(text) and not _FUNCTION_WORDS.isdisjoint(span):
            forms = {}
        else:
            forms = {text: Form.WRITTEN}
            forms.setdefault(ontology().singular(text), Form.SINGULAR)
        if span[0] in self._verbs:
            label = " ".join([self._verbs[span[0]], *span[1:]])
            if len(span) == 1 or self._kinds_of(label) or _FUNCTION_WORDS.isdisjoint(span):
                forms.setdefault(label, Form.PARTICIPLE)
        if text in self.aliases:
            forms[self.aliases[text]] = Form.ALIAS
        elif forms and self._kinds_of(joined := "".join(span)):
            forms.setdefault(joined, Form.ALIAS)
        if span[0] == "how":
            forms |= dict.fromkeys(ontology().types_of(" ".join(span[1:])), Form.TYPE)
        return [(label, form, self._kinds_of(label)) for label, form in forms.items()]

    def _kinds_of(self, label: str) -> int:
        is_name = self.kinds.get(ontology().singular(label), 0) & 1 or ontology().categories(label)
        is_attribute, is_type = ontology().types_of(label), label in ontology().attribute_types
        return self.kinds.get(label, 0) | bool(is_name) | 2 * bool(is_attribute) | 8 * is_type


def words_of(question: str) -> Words:
    """Lower-case words. Of the punctuation, commas and apostrophes stay."""
    return tuple(token for token in tokenize(question) if is_word(token) or token in ",'")


def learn_phrasebook(examples: Sequence[tuple[Words, list[tuple[str, str]]]]) -> Phrasebook:
    """Each example is a question's words, with the kind and text of its program's labels."""
    kinds: dict[str, int] = defaultdict(int)
    for _, labels in examples:
        for kind, label in labels:
            kinds[label] |= 1 << KINDS.index(kind)
    plain = Phrasebook(dict(kinds), {})
    return Phrasebook(plain.kinds, _learn_aliases(plain, examples))


def _learn_aliases(
    phrasebook: Phrasebook, examples: Sequence[tuple[Words, list[tuple[str, str]]]]
) -> dict[str, str]:
    """Phrases that mostly occur where a program has a label that its question does not spell."""
    occurrences: Counter[Words] = Counter()
    unexplained: list[tuple[str, list[Words]]] = []
    for words, labels in examples:
        missing = dict.fromkeys(
            label for kind, label in labels if kind != "type" and label not in ("_", "scene")
        )
        found = [mention for mention in phrasebook.mentions(words) if mention.label in missing]
        used = {index for mention in found for index in range(mention.start, mention.end)}
        phrases = dict.fromkeys(
            words[start:end]
            for start, end in _spans(len(words))
            if _FUNCTION_WORDS.isdisjoint((words[start], words[end - 1]))
            and used.isdisjoint(range(start, end))
        )
        occurrences.update(phrases.keys())
        spelled = {mention.label for mention in found}
        unexplained += [(label, list(phrases)) for label in missing if label not in spelled]

    together = Counter((phrase, label) for label, phrases in unexplained for phrase in phrases)
    votes: Counter[tuple[str, str]] = Counter()
    for label, candidates in unexplained:
        ranked = [(together[p, label] / (occurrences[p] + 3), len(p), p) for p in candidates]
        precision, _, phrase = max(ranked, default=(0.0, 0, ()))
        if precision >= _MIN_ALIAS_PRECISION:
            votes[" ".join(phrase), label] += 1
    return {text: label for (text, label), n in votes.most_common()[::-1] if n >= _MIN_ALIAS_COUNT}


@cache
def ontology() -> Ontology:
    return Ontology.load()


def _spans(length: int) -> Iterator[tuple[int, int]]:
    for start in range(length):
        for end in range(start + 1, min(start + _MAX_SPAN, length) + 1):
            yield start, end


def _finite_forms(participle: str) -> list[str]:
    """`sit` and `sits` for `sitting`. Forms that are no English do no harm."""
    stem = participle.removesuffix("ing")
    if len(stem) < 2:
        return []
    stems = [stem, f"{stem}e"]
    if stem[-1] == stem[-2]:
        stems.append(stem[:-1])
    if stem.endswith("y"):
        stems.append(f"{stem[:-1]}ie")
    return [form for stem in stems for form in (stem, f"{stem}s") if form not in _FUNCTION_WORDS]
