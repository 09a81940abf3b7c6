"""Streams sheets into GQA's question files, a block of images at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gqa_toy.sheets import SERIAL, Sheet
from gqa_toy.splits import Split

_TRAIN_SHARDS = 10
_BLOCK = 32  # images whose questions are shuffled together; this bounds memory
_MARK = SERIAL.encode()


class ObjectWriter:
    """Appends members that are already JSON to one JSON object."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b""

    def extend(self, members: list[bytes]) -> None:
        if members:
            self._file.write(self._separator)
            self._file.write(b",".join(members))
            self._separator = b","


@contextmanager
def json_object(path: Path) -> Iterator[ObjectWriter]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"{")
        yield ObjectWriter(file)
        file.write(b"}")


def write_split(
    root: Path,
    split: Split,
    sheets: Iterable[Sheet],
    *,
    submission: ObjectWriter,
    choices: bool,
    seed: int,
) -> None:
    """Write a split's `_all` and `_balanced` files, and add its part to the submission file.

    As in GQA, an image's questions are not neighbours; train's are spread over all ten shards.
    """
    folder = root / "questions"
    stem = f"{split.name}_all_questions"
    paths = [folder / f"{stem}.json"]
    if split.name == "train":
        paths = [folder / stem / f"{stem}_{shard}.json" for shard in range(_TRAIN_SHARDS)]
    rng = np.random.default_rng([seed, split.digit])

    def stamped(parts: Iterable[tuple[bytes, list[bytes]]]) -> list[bytes]:
        members: list[bytes] = []
        for serial, part in parts:
            marked = part and _MARK in part[0]
            members += [member.replace(_MARK, serial) for member in part] if marked else part
        return [members[index] for index in rng.permutation(len(members)).tolist()]

    with ExitStack() as stack:
        shards = [stack.enter_context(json_object(path)) for path in paths]
        balanced = stack.enter_context(
            json_object(folder / f"{split.name}_balanced_questions.json")
        )
        choices_path = root / "eval" / f"{split.name}_choices.json"
        lists = stack.enter_context(json_object(choices_path)) if choices else None
        numbered = ((split.serial(index).encode(), sheet) for index, sheet in enumerate(sheets))
        while block := list(islice(numbered, _BLOCK)):
            own = [(n, s.labelled if split.labelled else s.unlabelled) for n, s in block]
            members = stamped(own)
            for index, shard in enumerate(shards):
                shard.extend(members[index :: len(shards)])
            picks = zip(own, (sheet.balanced for _, sheet in block), strict=True)
            balanced.extend(stamped((n, [m[i] for i in chosen]) for (n, m), chosen in picks))
            if split.name != "train":
                submission.extend(stamped((n, sheet.unlabelled) for n, sheet in block))
            if lists:
                lists.extend(stamped((n, sheet.choices) for n, sheet in block))
