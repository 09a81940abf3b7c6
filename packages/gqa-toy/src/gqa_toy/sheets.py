"""A sheet: every question about one scene, as JSON that only lacks the image's serial number."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from random import Random
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import encode

from gqa_toy import attribute_questions as attributes
from gqa_toy import object_questions as objects
from gqa_toy import relation_questions as relations
from gqa_toy.asking import SERIAL, Asker, Inquiry, Program
from gqa_toy.scenes import Scene, Thing

# How often each template is tried. Open questions weigh most, since a blind guess gets few of
# them right; templates that often do not fit a scene are tried more than their share.
_TEMPLATES: list[tuple[float, Callable[[Asker], Inquiry | None]]] = [
    (19, partial(attributes.query_attribute, aspect="color")),
    (7, partial(attributes.query_attribute, aspect="material")),
    (4, partial(attributes.verify_attribute, aspect="color")),
    (2, partial(attributes.verify_attribute, aspect="material")),
    (3, partial(attributes.choose_attribute, aspect="color")),
    (1, partial(attributes.choose_attribute, aspect="material")),
    (2, attributes.verify_both),
    (4, attributes.compare_colors),
    (2, attributes.common_attribute),
    (1.5, attributes.query_side),
    (1, attributes.query_weather),
    (10, objects.query_category),
    (2, objects.choose_category),
    (18, objects.name_by_color),
    (3, partial(objects.exist, colored=False)),
    (2, partial(objects.exist, colored=True)),
    (3, objects.exist_two),
    (22, relations.query_related),
    (6, relations.color_of_related),
    (2, relations.verify_side),
    (2, relations.choose_side),
    (2, relations.verify_pairing),
]
_CUMULATIVE = list(accumulate(weight for weight, _ in _TEMPLATES))
_QUESTIONS = (170, 208)  # an image's `_all` questions, about 190 as in GQA
_TRIES = 600


class Sheet(NamedTuple):
    """Parallel lists of `"id":{...}` members; the first `balanced` are the balanced questions."""

    labelled: list[bytes]
    unlabelled: list[bytes]
    choices: list[bytes]
    balanced: int


def inquire(scene: Scene, rng: Random) -> list[Inquiry]:
    """Distinct inquiries, in the order drawn, with about 190 wordings between them.

    The first few follow the templates' weights. Later the open questions run out, so the whole
    leans to yes and no, as GQA's unbalanced questions do.
    """
    asker, wanted = Asker(scene, rng), rng.randint(*_QUESTIONS)
    found: dict[str, Inquiry] = {}
    for _ in range(_TRIES):
        [(_, template)] = rng.choices(_TEMPLATES, cum_weights=_CUMULATIVE)
        inquiry = template(asker)
        if inquiry and found.setdefault(inquiry.wordings[0], inquiry) is inquiry:
            wanted -= len(inquiry.wordings)
            if wanted <= 0:
                break
    return list(found.values())


def write_sheet(
    inquiries: list[Inquiry], rng: Random, *, id_prefix: str, balanced: int, choices: bool
) -> Sheet:
    """Encode every wording, marking one wording of each of the first inquiries as balanced."""
    numbers = list(range(sum(len(inquiry.wordings) for inquiry in inquiries)))
    rng.shuffle(numbers)  # so that an id says nothing of its question
    ids = [[f"{numbers.pop():03d}{SERIAL}" for _ in inquiry.wordings] for inquiry in inquiries]
    topics: defaultdict[str | None, list[str]] = defaultdict(list)
    for inquiry, own in zip(inquiries, ids, strict=True):
        topics[inquiry.topic] += own

    image_id = id_prefix + SERIAL
    rows: dict[bool, list[tuple[bytes, bytes, bytes]]] = {True: [], False: []}
    for index, (inquiry, own) in enumerate(zip(inquiries, ids, strict=True)):
        chosen = rng.choice(own) if index < balanced else None
        follow = topics[inquiry.topic] if inquiry.settles else own
        spoken = [(mention.text, mention.thing) for mention in inquiry.mentions]
        named = [(inquiry.answer, inquiry.named)] if inquiry.named else []
        labels = [(thing.name, thing) for _, thing in spoken]
        annotations = {
            "answer": _positions(inquiry.answer, named),
            "question": {},
            "fullAnswer": _positions(inquiry.full_answer, spoken + named + labels),
        }
        record = _shared_fields(inquiry, image_id, own) | {"annotations": annotations}
        lists = b""
        if choices:
            plausible = inquiry.plausible or inquiry.valid
            lists = encode({"valid": inquiry.valid, "plausible": plausible})
        for question_id, text in zip(own, inquiry.wordings, strict=True):
            is_balanced = question_id == chosen
            public = {"imageId": image_id, "question": text, "isBalanced": is_balanced}
            annotations["question"] = _positions(text, spoken)
            record.update(public, entailed=[other for other in follow if other != question_id])
            key = b'"%b":' % question_id.encode()
            rows[is_balanced].append((key + encode(record), key + encode(public), key + lists))
    labelled, unlabelled, listed = map(list, zip(*rows[True], *rows[False], strict=True))
    return Sheet(labelled, unlabelled, listed if choices else [], len(rows[True]))


def _shared_fields(inquiry: Inquiry, image_id: str, own: list[str]) -> dict[str, object]:
    structural, semantic, detailed = inquiry.types
    steps = [
        {"operation": operation, "dependencies": dependencies, "argument": argument}
        for operation, argument, dependencies in inquiry.program
    ]
    return {
        "imageId": image_id,
        "answer": inquiry.answer,
        "fullAnswer": inquiry.full_answer,
        "groups": {"global": inquiry.group, "local": f"{detailed}-{inquiry.about}"},
        "equivalent": own,
        "types": {"structural": structural, "semantic": semantic, "detailed": detailed},
        "semantic": Raw(encode(steps)),
        "semanticStr": _program_text(inquiry.program),
    }


def _program_text(program: Program) -> str:
    return "->".join(
        [f"{op}: {arg} {list(needs)}" if needs else f"{op}: {arg}" for op, arg, needs in program]
    )


def _positions(sentence: str, phrases: Iterable[tuple[str, Thing]]) -> dict[str, str]:
    """GQA's annotations: a word's position, or a half-open range of them, to an object's id."""
    spaced = f" {sentence}"
    found: dict[str, str] = {}
    for phrase, thing in phrases:
        at, object_id = spaced.find(f" {phrase}"), thing.object_id(SERIAL)
        if at >= 0 and object_id not in found.values():
            start, extra = spaced.count(" ", 0, at), phrase.count(" ")
            found[f"{start}:{start + extra + 1}" if extra else str(start)] = object_id
    return found
