"""Label lists as text files."""

import os
from pathlib import Path

from gqa_vocab.errors import VocabError
from gqa_vocab.tokens import clean_label


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The distinct cleaned labels of a UTF-8 file with one label a line, in the file's order."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise VocabError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from error
    labels = [clean_label(line) for line in lines]
    for number, label in enumerate(labels, 1):
        if "\0" in label:
            raise VocabError(f"{path}, line {number}: holds a NUL byte; save it as UTF-8 text")
        if label.startswith(("[", "{", '"')):
            raise VocabError(
                f"{path}, line {number}: looks like JSON or quoted CSV; write one bare label a line"
            )
    if not any(labels):
        raise VocabError(f"{path} holds no labels: write one label a line")
    return list(dict.fromkeys(filter(None, labels)))
