"""Counts the words of all the questions about each image."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, count, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from gqa_data import QuestionText, pack_strings, save_artifact, unpack_strings
from gqa_vocab import RULES_VERSION, is_word, tokenize
from numpy.typing import NDArray
from tqdm import tqdm

from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.files import FORMAT_VERSION, open_file
from gqa_knowledge.streams import offsets_of, sort_strings
from gqa_knowledge.tallies import SeenIds, Tally

_KIND = "gqa-word-counts"
_CHUNK = 32_768  # questions held as Python objects at a time
_WORD_BITS = 32  # a key is an image's number above a word's


@dataclass(frozen=True, eq=False)
class WordCounts:
    """How often each word occurs in the questions about each image.

    Attributes:
        questions: How many distinct question ids were counted.
        image_ids: Sorted.
        words: Sorted.
        offsets: (images + 1,). Image i owns entries `offsets[i]` up to `offsets[i + 1]`.
        word_ids: (entries,), indices into `words`; within an image by falling count, then by word.
        counts: (entries,).
    """

    questions: int
    image_ids: list[str] = field(repr=False)
    words: list[str] = field(repr=False)
    offsets: NDArray[np.int64] = field(repr=False)
    word_ids: NDArray[np.int32] = field(repr=False)
    counts: NDArray[np.int64] = field(repr=False)

    @property
    def questions_per_image(self) -> float:
        return self.questions / max(len(self.image_ids), 1)

    def of(self, image_id: str) -> dict[str, int]:
        """One image's words and their counts, the most frequent first."""
        if image_id not in self.image_ids:
            raise KnowledgeError(f"no question about image {image_id!r} was counted")
        image = self.image_ids.index(image_id)
        entries = slice(self.offsets[image], self.offsets[image + 1])
        words = [self.words[word] for word in self.word_ids[entries].tolist()]
        return dict(zip(words, self.counts[entries].tolist(), strict=True))

    def save(self, path: Path | str) -> None:
        """Write one safetensors file, atomically."""
        arrays: dict[str, NDArray[Any]] = {
            "image_ids": pack_strings(self.image_ids),
            "words": pack_strings(self.words),
            "offsets": self.offsets,
            "word_ids": self.word_ids,
            "counts": self.counts,
        }
        meta = {"questions": self.questions, "rules_version": RULES_VERSION}
        save_artifact(Path(path), _KIND, FORMAT_VERSION, arrays, meta)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open what `save` wrote. The arrays are read-only memory maps."""
        file = open_file(path, _KIND)
        if (rules := file.meta["rules_version"]) != RULES_VERSION:
            raise KnowledgeError(
                f"{path}: counted under version {rules} of the tokenizer's rules, "
                f"but this is version {RULES_VERSION}; count the questions again"
            )
        return cls(
            questions=file.meta["questions"],
            image_ids=unpack_strings(file.arrays["image_ids"]),
            words=unpack_strings(file.arrays["words"]),
            offsets=file.arrays["offsets"],
            word_ids=file.arrays["word_ids"],
            counts=file.arrays["counts"],
        )


def count_words(questions: Iterable[QuestionText], *, progress: bool = False) -> WordCounts:
    """Count every occurrence of every word, by image, in one pass. Punctuation is not a word.

    An image's questions may come in any order. Of records that share an id, the first counts.
    Only `id`, `image_id` and `question` are read.
    """
    images: defaultdict[str, int] = defaultdict(count().__next__)
    tokens: defaultdict[str, int] = defaultdict(count().__next__)
    seen, tally, total = SeenIds(), Tally(), 0
    stream = iter(questions)
    with tqdm(
        desc="Counting words", unit=" questions", unit_scale=True, disable=not progress
    ) as bar:
        while chunk := list(islice(stream, _CHUNK)):
            fresh = list(compress(chunk, seen.add([record.id for record in chunk]).tolist()))
            tally.add(_keys(fresh, images, tokens))
            total += len(fresh)
            bar.update(len(chunk))
    del seen

    image_ids, image_rank = sort_strings(list(images))
    all_tokens, token_rank = sort_strings(list(tokens))
    wanted = np.array([is_word(token) for token in all_tokens], bool)
    keys, counts = tally.totals()
    del tally
    image, token = image_rank[keys >> _WORD_BITS], token_rank[keys & (2**_WORD_BITS - 1)]
    del keys
    order = np.lexsort((token, -counts, image))
    order = order[wanted[token[order]]]
    return WordCounts(
        questions=total,
        image_ids=image_ids,
        words=list(compress(all_tokens, wanted.tolist())),
        offsets=offsets_of(np.bincount(image[order], minlength=len(image_ids))),
        word_ids=(np.cumsum(wanted) - 1).astype(np.int32)[token[order]],
        counts=counts[order],
    )


def _keys(
    questions: list[QuestionText], images: defaultdict[str, int], tokens: defaultdict[str, int]
) -> NDArray[np.int64]:
    """One key for each token of the questions. New images and tokens get the next number."""
    said: list[str] = []
    ends = [0]
    for record in questions:
        said += tokenize(record.question)
        ends.append(len(said))
    image = np.array([images[record.image_id] for record in questions], np.int64)
    token = np.fromiter(map(tokens.__getitem__, said), np.int64, len(said))
    return np.repeat(image << _WORD_BITS, np.diff(ends)) | token
