"""Predictions: the server's array, an id -> answer object, or JSON Lines as LLaVA writes them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from gqa_data.errors import DataError
from gqa_data.json_reading import iter_json_array, object_blocks, opening
from gqa_data.json_writing import write_json_array
from gqa_data.limits import MAX_RECORD_BYTES

_WHAT = (
    "predictions (an array of questionId and prediction, an object of id -> answer, "
    "or JSON Lines of question_id and text)"
)
_FIRST_LINE_BYTES = 2**20
_ID_KEY = re.compile(rb'"(question_id|questionId)"\s*:')


class _Entry(Struct, omit_defaults=True, gc=False):
    official_id: str | int | None = field(default=None, name="questionId")
    prediction: str | None = None
    question_id: str | int | None = None
    text: str | None = None


def prediction_form(path: str | Path) -> Literal["array", "object", "lines"]:
    """Which of the three forms a file has, by its content and not its name."""
    path = Path(path)
    if opening(path, _WHAT) == b"[":
        return "array"
    with path.open("rb") as file:
        line = file.read(_FIRST_LINE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip().split(b"\n")[0]
    return "lines" if _ID_KEY.search(line) else "object"


def read_predictions(path: str | Path) -> dict[str, str]:
    """Question id -> answer. An id may repeat only with the same answer."""
    predictions: dict[str, str] = {}
    answers: dict[str, str] = {}  # Millions of predictions share a few thousand strings.
    for question_id, answer in _pairs(Path(path)):
        earlier = predictions.setdefault(question_id, answers.setdefault(answer, answer))
        if earlier != answer:
            raise DataError(
                f"{path}: question {question_id!r} has two predictions, {earlier[:80]!r} and "
                f"{answer[:80]!r}; keep one"
            )
    return predictions


def write_predictions(path: str | Path, predictions: Iterable[tuple[str, str]]) -> None:
    """Write (question id, answer) pairs as the array that the evaluation server takes."""
    write_json_array(path, (_Entry(question_id, answer) for question_id, answer in predictions))


def _pairs(path: Path) -> Iterator[tuple[str, str]]:
    form = prediction_form(path)
    if form == "object":
        for ids, answers in object_blocks(path, str, _WHAT):
            yield from zip(ids, answers, strict=True)
        return
    unit = "record" if form == "array" else "line"
    entries = (
        enumerate(iter_json_array(path, _Entry, _WHAT), 1) if form == "array" else _lines(path)
    )
    for number, entry in entries:
        question_id = entry.question_id if entry.official_id is None else entry.official_id
        answer = entry.text if entry.prediction is None else entry.prediction
        if question_id is None or answer is None:
            lack = "question id" if question_id is None else "prediction"
            raise DataError(f"{path}: {unit} {number} has no {lack}; expected {_WHAT}")
        yield str(question_id), answer


def _lines(path: Path) -> Iterator[tuple[int, _Entry]]:
    decoder = msgspec.json.Decoder(_Entry)
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
                if line.strip():
                    yield number, decoder.decode(line)
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{path}: line {number}: {error}; expected {_WHAT}") from error
