"""The parser: from the text of questions to their most probable programs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from gqa_data import open_artifact, save_artifact
from gqa_programs import Program
from msgspec import Struct

from gqa_parser.errors import ParserError
from gqa_parser.parsing.codec import Codec, Tables
from gqa_parser.parsing.network import Batch, Network
from gqa_parser.parsing.phrasebook import MAX_WORDS, words_of
from gqa_parser.parsing.search import beam_search
from gqa_parser.storage import Arrays, pack, reading, unpack_record, unpack_weights

_KIND = "gqa-parser"
_VERSION = 1
_BATCH_SIZE = 128
_MIN_PROBABILITY = 0.2  # of all of a question's programs together


class Parse(NamedTuple):
    program: Program
    probability: float


class _Stored(Struct):
    dim: int
    beam_size: int
    tables: Tables


class Parser:
    """`train_parser` makes one. It runs on the CPU."""

    def __init__(self, codec: Codec, dim: int, beam_size: int) -> None:
        self.codec = codec
        self.network = Network(codec, dim).eval()
        self._dim = dim
        self._beam_size = beam_size

    def parse(self, questions: Sequence[str]) -> list[list[Parse]]:
        """Each question's canonical programs, the best first, or none if it cannot be parsed.

        The probabilities sum to 1 or less. The rest is the chance that all are wrong.
        """
        if isinstance(questions, str):
            raise ParserError("expected a list of questions, not one string")
        texts = [words_of(question) for question in questions]
        distinct = sorted((w for w in dict.fromkeys(texts) if 0 < len(w) <= MAX_WORDS), key=len)
        parses = {}
        for start in range(0, len(distinct), _BATCH_SIZE):
            chunk = distinct[start : start + _BATCH_SIZE]
            mentions = [self.codec.phrasebook.mentions(words) for words in chunk]
            batch = Batch.of(list(map(self.codec.question, chunk, mentions)))
            beams = beam_search(self.network, batch, self.codec.arities, self._beam_size)
            for words, own, beam in zip(chunk, mentions, beams, strict=True):
                merged: dict[Program, float] = defaultdict(float)
                for actions, probability in beam:
                    if program := self.codec.program(actions, own):
                        merged[program] += probability
                if sum(merged.values()) >= _MIN_PROBABILITY:
                    parses[words] = sorted(map(Parse._make, merged.items()), key=lambda p: -p[1])
        return [list(parses.get(words, ())) for words in texts]

    def save(self, path: str | Path) -> None:
        save_artifact(path, _KIND, _VERSION, self.to_arrays(), {})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        arrays = open_artifact(path, _KIND, _VERSION).arrays
        with reading(path):
            return cls.from_arrays(arrays)

    def to_arrays(self) -> Arrays:
        return pack("parser", _Stored(self._dim, self._beam_size, self.codec.tables), self.network)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        stored = unpack_record(arrays, "parser", _Stored)
        with torch.random.fork_rng(devices=[]):
            parser = cls(Codec(stored.tables), stored.dim, stored.beam_size)
        unpack_weights(arrays, "parser", parser.network)
        return parser
