"""What question templates are made of: ways to refer to things, programs, and their result."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from gqa_toy import catalog
from gqa_toy.scenes import Scene, Thing

# Stands for an image's serial number in every id, until the question is written to a file.
SERIAL = "@"
YES_NO = ("yes", "no")


class Step(NamedTuple):
    operation: str
    argument: str
    dependencies: tuple[int, ...] = ()


Program = tuple[Step, ...]


def then(program: Program, operation: str, argument: str) -> Program:
    """The program with one more step, which reads the last."""
    return (*program, Step(operation, argument, (len(program) - 1,)))


def join(first: Program, second: Program, operation: str) -> Program:
    """Two programs, and a step that reads the result of each."""
    shift = len(first)
    moved = [Step(op, arg, tuple(d + shift for d in needs)) for op, arg, needs in second]
    return (*first, *moved, Step(operation, "", (shift - 1, shift + len(second) - 1)))


def pointer(label: str, thing: Thing | None) -> str:
    """A step's argument with the id of the object that it means, or GQA's mark for none."""
    return f"{label} ({thing.object_id(SERIAL)})" if thing else f"{label} (-) "


def indefinite(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


class Mention(NamedTuple):
    """A noun phrase without its article, which fits exactly one thing of the scene."""

    text: str
    thing: Thing
    program: Program
    be: str  # "is" or "are"


@dataclass(slots=True)
class Inquiry:
    """One thing to ask, in several equivalent wordings."""

    types: tuple[str, str, str]  # structural, semantic, detailed
    wordings: tuple[str, ...]
    answer: str
    full_answer: str
    program: Program
    mentions: Sequence[Mention]
    about: str  # the labels that, with the detailed type, make its local group
    valid: Sequence[str] = YES_NO
    plausible: Sequence[str] | None = None  # None: every valid answer
    group: str | None = None
    named: Thing | None = None  # the object that the answer names
    # Inquiries of one topic ask about one unknown. One that settles it entails the others.
    topic: str | None = None
    settles: bool = False


class Asker:
    """A scene as the templates see it."""

    def __init__(self, scene: Scene, rng: Random) -> None:
        self.scene = scene
        self.rng = rng
        self.things = scene.things
        self.artifacts = [thing for thing in scene.things if thing.material]
        # The graph does not tell a vague thing's kind, so no question may turn on it.
        self.nameable = [thing for thing in scene.things if not thing.vague]
        unknown = {k for t in scene.things if t.vague for k in catalog.CATEGORIES[t.name]}
        present = {thing.kind for thing in scene.things}
        self.absent = [kind for kind in catalog.KINDS if kind not in present | unknown]
        categories = [catalog.CATEGORY_OF.get(thing.kind) for thing in scene.things]
        self.sole_category = {
            thing: category
            for thing, category in zip(scene.things, categories, strict=True)
            if category and categories.count(category) == 1
        }

    def flip(self) -> bool:
        return self.rng.random() < 0.5

    def either_order(self, first: str, second: str) -> tuple[str, str]:
        return (first, second) if self.flip() else (second, first)

    def by_label(self, thing: Thing, label: str) -> Mention:
        be = "are" if thing.plural and label == thing.name else "is"
        return Mention(label, thing, (Step("select", pointer(label, thing)),), be)

    def mention(self, thing: Thing, *, color: bool = True) -> Mention:
        """By name, sometimes by category, and sometimes with its colour unless that is asked."""
        category = self.sole_category.get(thing)
        general = category and category != "furniture" and not thing.plural
        label = category if category and general and self.rng.random() < 0.12 else thing.name
        plain = self.by_label(thing, label)
        if not color or self.rng.random() > 0.4:
            return plain
        program = then(plain.program, "filter color", thing.color)
        return Mention(f"{thing.color} {label}", thing, program, plain.be)
