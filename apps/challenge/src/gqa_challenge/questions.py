"""A split's questions as arrays, so that batches need no Python per question."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import Self

import numpy as np
from gqa_data import (
    Example,
    open_artifact,
    pack_strings,
    read_examples,
    save_artifact,
    unpack_strings,
)
from gqa_vocab import tokenize
from numpy.typing import NDArray
from tqdm import tqdm

from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError

_KIND, _VERSION = "gqa-questions", 1
_LISTS = ("image_ids", "words", "answers")


@dataclass(frozen=True)
class QuestionTable:
    """It has its own word and answer lists, so one table serves runs with any vocabulary."""

    image_ids: list[str]
    words: list[str]
    answers: list[str]
    packed_ids: NDArray[np.uint8]
    image: NDArray[np.int32]  # (questions,) into image_ids
    answer: NDArray[np.int32]  # (questions,) into answers; -1 where there is none
    offsets: NDArray[np.int64]  # (questions + 1,) into tokens
    tokens: NDArray[np.int32]  # into words

    def __len__(self) -> int:
        return len(self.image)

    def ids(self) -> list[str]:
        return unpack_strings(self.packed_ids)

    @property
    def labelled(self) -> bool:
        return bool((self.answer >= 0).all())

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        images, words, answers = (defaultdict[str, int](count().__next__) for _ in _LISTS)
        ids: list[str] = []
        image, answer, tokens, offsets = array("i"), array("i"), array("i"), array("q", [0])
        for example in examples:
            ids.append(example.id)
            image.append(images[example.image_id])
            answer.append(-1 if example.answer is None else answers[example.answer])
            tokens.extend(map(words.__getitem__, tokenize(example.question)))
            offsets.append(len(tokens))
        columns = map(np.asarray, (image, answer, offsets, tokens))
        return cls(list(images), list(words), list(answers), pack_strings(ids), *columns)

    def save(self, path: Path) -> None:
        arrays = {k: pack_strings(v) if k in _LISTS else v for k, v in vars(self).items()}
        save_artifact(path, _KIND, _VERSION, arrays, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = dict(open_artifact(path, _KIND, _VERSION).arrays)
        image_ids, words, answers = (unpack_strings(arrays.pop(name)) for name in _LISTS)
        return cls(image_ids, words, answers, **arrays)


def question_table(files: Sequence[Path], cache: Cache, progress: bool) -> QuestionTable:
    def build(path: Path) -> None:
        examples = read_examples(files)
        bar = tqdm(examples, files[0].stem, unit=" questions", disable=not progress, delay=1)
        table = QuestionTable.of(bar)
        if not len(table):
            raise RunError(f"{files[0]} holds no questions; fetch it again or choose another split")
        if len(files) > 1:  # the reader finds an id that is repeated within one file
            ids = sorted(table.ids())
            if twice := next((one for one, other in pairwise(ids) if one == other), None):
                raise RunError(
                    f"question {twice!r} is in two of the files from {files[0]} to {files[-1]}; "
                    "give splits or shards that do not overlap"
                )
        table.save(path)

    return QuestionTable.load(cache.fill(cache.path("questions.safetensors", *files), build))
