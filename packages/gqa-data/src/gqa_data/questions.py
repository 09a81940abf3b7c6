"""Questions, from official JSON, LXMERT's JSON or lmms-lab's parquet; written as official JSON."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from gqa_data.errors import DataError
from gqa_data.json_reading import iter_json_array, object_blocks, opening, without_repeats
from gqa_data.json_writing import write_json_object
from gqa_data.limits import MAX_QUESTION_CHARS
from gqa_data.parquet import is_parquet, parquet_blocks
from gqa_data.records import Annotations, Example, Groups, Question, QuestionText, Step, Types
from gqa_data.shards import Source, source_files

# Files, or the content of one as `json.load` gives it.
QuestionSource = Source | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_WHAT = f"GQA questions (id -> imageId and a question of up to {MAX_QUESTION_CHARS} characters)"
_WHAT_LXMERT = "GQA questions, which in an array are LXMERT's (question_id, img_id, sent)"
_Sentence = Annotated[str, Meta(max_length=MAX_QUESTION_CHARS)]

# Each reader decodes only the fields that it returns; msgspec skips the rest at little cost.


class _Text(Struct, rename="camel", omit_defaults=True, gc=False):
    image_id: str | int
    question: _Sentence


class _Labelled(_Text):
    answer: str | None = None
    is_balanced: bool | None = None


class _Full(_Labelled):
    full_answer: str | None = None
    types: Types | None = None
    groups: Groups | None = None
    entailed: list[str] | None = None
    equivalent: list[str] | None = None
    annotations: Annotations | None = None
    semantic: list[Step] | None = None
    semantic_str: str | None = None


class _Lxmert(Struct, gc=False):
    question_id: str | int
    img_id: str | int
    sent: _Sentence
    label: dict[str, float] | None = None


Stored = TypeVar("Stored", bound=_Text)


def read_questions(source: QuestionSource) -> Iterator[Question]:
    """Stream questions with every field. `source` is a file, a folder of shards, or several."""
    for ids, records in _read(source, _Full):
        for key, r in zip(ids, records, strict=True):
            yield Question(
                key,
                str(r.image_id),
                r.question,
                r.answer and r.answer.strip(),
                r.full_answer,
                r.is_balanced is not False,
                r.types,
                r.groups,
                r.entailed,
                r.equivalent,
                r.annotations,
                r.semantic,
                r.semantic_str,
            )


def read_question_texts(source: QuestionSource) -> Iterator[QuestionText]:
    """Stream ids and words only: the fastest reader, and one that gives no answer away."""
    for ids, records in _read(source, _Text):
        for key, r in zip(ids, records, strict=True):
            yield QuestionText(key, str(r.image_id), r.question)


def read_examples(source: QuestionSource) -> Iterator[Example]:
    """Stream questions with their short answers, where the split has them."""
    for ids, records in _read(source, _Labelled):
        for key, r in zip(ids, records, strict=True):
            answer = r.answer and r.answer.strip()
            yield Example(key, str(r.image_id), r.question, answer, r.is_balanced is not False)


def write_questions(path: str | Path, questions: Iterable[Question]) -> None:
    """Write official JSON, leaving out the fields that are None."""
    fields = _Full.__struct_fields__
    write_json_object(
        path, ((q.id, _Full(*[getattr(q, name) for name in fields])) for q in questions)
    )


def _read(source: QuestionSource, stored: type[Stored]) -> Iterator[tuple[list[str], list[Stored]]]:
    if isinstance(source, Mapping):
        try:
            content = msgspec.convert(source, dict[str | int, stored], strict=False)  # type: ignore[valid-type]
        except msgspec.ValidationError as error:
            raise DataError(f"questions: {error}; expected {_WHAT}") from error
        yield list(map(str, content)), list(content.values())
        return
    for path in source_files(cast("Source", source)):
        yield from without_repeats(path, partial(_file_blocks, path, stored))


def _file_blocks(path: Path, stored: type[Stored]) -> Iterator[tuple[list[str], list[Stored]]]:
    if is_parquet(path):
        return parquet_blocks(path, stored)
    if opening(path, _WHAT) == b"[":
        return _lxmert_blocks(path, stored)
    return object_blocks(path, stored, _WHAT, nan_is_null=True)


def _lxmert_blocks(path: Path, stored: type[Stored]) -> Iterator[tuple[list[str], list[Stored]]]:
    items = iter_json_array(path, _Lxmert, _WHAT_LXMERT)
    while block := list(islice(items, 4096)):
        official = [
            {
                "imageId": item.img_id,
                "question": item.sent,
                "answer": max(item.label, key=item.label.__getitem__) if item.label else None,
            }
            for item in block
        ]
        yield (
            [str(item.question_id) for item in block],
            [msgspec.convert(record, stored) for record in official],
        )
