"""Training questions in freer words than GQA's, and questions that no program answers."""

import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from random import Random

import msgspec

from gqa_parser.parsing.phrasebook import Words

_ALTERNATIVES = re.compile(r"\[([^\[\]]*)\]")
_ARTICLES = ("the", "a", "an")
_NO_ARTICLES = 0.1
_FRAMED = 0.25
_NONSENSE = 0.3


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    """`rewording.toml` explains each part."""

    frames: list[str]
    unanswerable: list[str]
    rewrites: dict[str, str]


class Rewording:
    def __init__(self, rng: Random) -> None:
        text = (resources.files(__package__) / "rewording.toml").read_text(encoding="utf-8")
        self._table = msgspec.convert(tomllib.loads(text), _Table)
        self._rewrites = [(re.compile(old), new) for old, new in self._table.rewrites.items()]
        self._rng = rng

    def reworded(self, words: Words) -> Words:
        """The same question as a user might type it."""
        rng, text = self._rng, " ".join(words)
        if fitting := [(old, new) for old, new in self._rewrites if old.search(text)]:
            old, new = rng.choice(fitting)
            text = old.sub(self._chosen(new), text, count=1)
        if rng.random() < _FRAMED:
            text = self._chosen(rng.choice(self._table.frames)).replace("{question}", text)
        dropped = (*_ARTICLES, ",") if rng.random() < _NO_ARTICLES else ()
        return tuple(word for word in text.split() if word not in dropped) or words

    def unanswerable(self, names: Sequence[str], words: Sequence[str]) -> Words:
        """A question of a kind that GQA lacks, or some `words` at random."""
        rng = self._rng
        if rng.random() < _NONSENSE:
            return tuple(rng.choices(words, k=rng.randint(1, 8)))
        text = self._chosen(rng.choice(self._table.unanswerable))
        text = re.sub("{name}", lambda _: rng.choice(names), text)
        return tuple(re.sub("{word}", lambda _: rng.choice(words), text).split())

    def _chosen(self, text: str) -> str:
        while found := _ALTERNATIVES.search(text):
            option = self._rng.choice(found[1].split("|"))
            text = text[: found.start()] + option + text[found.end() :]
        return text
