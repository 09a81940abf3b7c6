"""A sheet: every question about one scene, already encoded as JSON."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from gqa_data import Annotations, Choices, Groups, Types
from gqa_programs import Draft, Generator, Statistics, semantic_str, steps
from msgspec import Raw, Struct
from msgspec.json import encode

from gqa_toy import catalog
from gqa_toy.scenes import Scene, compose_scene
from gqa_toy.splits import Split

# Stands for the image's serial number in a sheet that is written several times under new ids.
SERIAL = "@"

_QUESTIONS = (167, 205)  # an image's `_all` questions, about 190 as in GQA
_COUNTED_SCENES = 100
_GRAMMAR = Path(__file__).with_name("grammar.toml")
_VALUES = {
    "color": catalog.COLORS,
    "material": catalog.MATERIALS,
    "weather": catalog.WEATHERS,
    "hposition": ("left", "right"),
}


class Sheet(NamedTuple):
    """Parallel lists of `"id":{...}` members. A list that no file of the split needs is empty."""

    labelled: list[bytes]
    unlabelled: list[bytes]
    choices: list[bytes]
    balanced: list[int]  # the indices of the balanced questions


class _Public(Struct, rename="camel", gc=False):
    image_id: str
    question: str
    is_balanced: bool


class _Record(_Public):
    answer: str
    full_answer: str
    groups: Groups
    equivalent: list[str]
    types: Types
    semantic: Raw
    semantic_str: str
    annotations: Annotations
    entailed: list[str]


def toy_generator(seed: int) -> Generator:
    """The generator of gqa-programs, with the toy world's grammar and statistics."""
    return Generator(_statistics(), seed, grammar=_GRAMMAR)


@cache
def _statistics() -> Statistics:
    rng = Random("statistics")
    return Statistics.count(("", compose_scene(rng).graph("")) for _ in range(_COUNTED_SCENES))


def write_sheet(
    scene: Scene,
    generator: Generator,
    rng: Random,
    split: Split,
    *,
    serial: str,
    balanced: int,
    choices: bool,
) -> Sheet:
    """Encode every wording, marking one wording of each of the first questions as balanced."""
    wanted = rng.randint(*_QUESTIONS)
    asked: list[tuple[Draft, list[str], list[str]]] = []  # with its wordings and their ids
    topics: defaultdict[Hashable, list[str]] = defaultdict(list)
    # The numbers are scattered, so that an id says nothing of its question.
    stride, number = rng.choice((371, 383, 617, 629)), rng.randrange(1000)
    for draft in generator.drafts(scene.graph(serial)):
        texts = draft.wordings()
        ids = [f"{(number := (number + stride) % 1000):03d}{serial}" for _ in texts]
        asked.append((draft, texts, ids))
        topics[_topic(draft)] += ids
        if (wanted := wanted - len(texts)) <= 0:
            break

    image_id = split.id_prefix + serial
    sheet = Sheet([], [], [], [])
    for index, (draft, texts, ids) in enumerate(asked):
        chosen = rng.randrange(len(ids)) if index < balanced else -1
        if index < balanced:
            sheet.balanced.append(
                len(sheet.labelled if split.labelled else sheet.unlabelled) + chosen
            )
        keys = [f'"{question_id}":'.encode() for question_id in ids]
        if split.labelled:
            settles = draft.types.structural in ("query", "choose")
            entailed = topics[_topic(draft)] if settles else ids
            record, first = _record(draft, image_id, ids), entailed.index(ids[0])
            for at, text in enumerate(texts):
                record.question, record.is_balanced = text, at == chosen
                record.annotations.question = draft.positions(text)
                record.entailed = entailed[: first + at] + entailed[first + at + 1 :]
                sheet.labelled.append(keys[at] + encode(record))
        if split.name != "train":
            public = [_Public(image_id, text, at == chosen) for at, text in enumerate(texts)]
            sheet.unlabelled.extend([key + encode(p) for key, p in zip(keys, public, strict=True)])
        if choices:
            lists = encode(_choices(draft))
            sheet.choices.extend([key + lists for key in keys])
    return sheet


def _record(draft: Draft, image_id: str, ids: list[str]) -> _Record:
    """The fields that all wordings share."""
    semantic = draft.program.semantic()
    return _Record(
        image_id,
        "",
        False,
        draft.answer,
        draft.full_answer,
        draft.groups,
        ids,
        draft.types,
        Raw(encode(semantic)),
        semantic_str(semantic),
        draft.annotations(""),
        [],
    )


def _topic(draft: Draft) -> Hashable:
    """The unknown that a question is about. A question that settles it entails the others."""
    program = draft.program.steps
    last = program[-1]
    if isinstance(last, steps.Query | steps.Verify | steps.Choose):
        return program[:-1], last.type
    return program


def _choices(draft: Draft) -> Choices:
    last = draft.program.steps[-1]
    valid: Sequence[str] = ("yes", "no")
    match last:
        case steps.Query(type="name"):
            kinds = catalog.CATEGORIES.get(draft.groups.global_ or "")
            narrow = kinds and draft.types.semantic == "cat"
            valid = catalog.names_of(kinds) if kinds and narrow else catalog.NAMES
            valid = valid if draft.answer in valid else (*valid, draft.answer)
        case steps.Query():
            valid = _VALUES[last.type]
        case steps.Choose():
            valid = last.options
        case steps.ChooseRelation():
            valid = _VALUES["hposition"]
        case steps.Common():
            valid = ("color", "material")
    return Choices(list(valid), list(valid))
