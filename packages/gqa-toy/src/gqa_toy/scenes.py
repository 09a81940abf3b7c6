"""Seeded scenes: which things a photo shows, where they stand and how they relate."""

from dataclasses import dataclass
from itertools import permutations
from random import Random
from typing import NamedTuple

from gqa_data import Relation, SceneGraph, SceneObject

from gqa_toy import catalog
from gqa_toy.shapes import sprite_size

MAX_THINGS = 8  # object ids spend one digit on a thing's number
_BANDS = 2
_PAIR_SHARE = 0.45
_PLURAL_SHARE = 0.2
_HYPERNYM_SHARE = 0.03
_TALLER_RATIO = 1.4


@dataclass(eq=False, slots=True)
class Thing:
    """One object. `name` is its label: the kind, the kind's plural, or its category."""

    kind: str
    name: str
    plural: bool
    color: str
    material: str | None
    mirrored: bool
    w: int
    h: int
    x: int = 0
    y: int = 0
    number: int = 0

    def object_id(self, serial: str) -> str:
        return f"{self.number}{serial}"


class Edge(NamedTuple):
    subject: Thing
    predicate: str
    object: Thing


@dataclass(frozen=True, slots=True)
class Scene:
    """Things are in painting order, back to front. No kind occurs twice."""

    width: int
    height: int
    weather: str
    things: list[Thing]
    edges: list[Edge]

    def graph(self, serial: str) -> SceneGraph:
        """The scene as GQA records it, with object ids that end in `serial`."""
        objects = {
            thing.object_id(serial): SceneObject(
                name=thing.name,
                x=thing.x,
                y=thing.y,
                w=thing.w,
                h=thing.h,
                attributes=[a for a in (thing.color, thing.material) if a],
                relations=[
                    Relation(name=edge.predicate, object=edge.object.object_id(serial))
                    for edge in self.edges
                    if edge.subject is thing
                ],
            )
            for thing in sorted(self.things, key=lambda thing: thing.number)
        }
        return SceneGraph(
            width=self.width, height=self.height, objects=objects, weather=self.weather
        )


def compose_scene(rng: Random) -> Scene:
    """Fill two horizontal bands, left to right, with single things and touching pairs."""
    width, height = rng.choice((224, 240, 256)), rng.choice((240, 256))
    band_height = height // _BANDS
    things: list[Thing] = []
    edges: list[Edge] = []
    for band in range(_BANDS):
        row, links = _row(rng, things, width - 4, band_height)
        dx = rng.randint(2, width - 2 - max(thing.x + thing.w for thing in row))
        slack = band_height + min(thing.y for thing in row)
        dy = (band + 1) * band_height - rng.randint(0, slack)
        for thing in row:
            thing.x += dx
            thing.y += dy
        things += row
        edges += links
    for thing, number in zip(things, rng.sample(range(1, 10), len(things)), strict=True):
        thing.number = number
    _blur_labels(rng, things)
    edges += _computed_edges(things, width)
    return Scene(width, height, rng.choice(catalog.WEATHERS), things, edges)


def _row(
    rng: Random, placed: list[Thing], width: int, height: int
) -> tuple[list[Thing], list[Edge]]:
    """Up to three groups side by side, standing on y = 0 from x = 0. Never empty."""
    row: list[Thing] = []
    edges: list[Edge] = []
    cursor = tries = 0
    while tries < 3 or not row:
        tries += 1
        group, links = _group(rng, {thing.kind for thing in placed + row})
        span = max(thing.x + thing.w for thing in group)
        headroom = height + min(thing.y for thing in group)
        if cursor + span > width or headroom < 0 or len(row + group) > MAX_THINGS // _BANDS:
            continue
        lift = rng.randint(0, min(8, headroom))
        for thing in group:
            thing.x += cursor
            thing.y -= lift
        row += group
        edges += links
        cursor += span + rng.randint(8, 30)
    return row, edges


def _thing(rng: Random, kind: str) -> Thing:
    """A thing whose bottom left corner is at the origin."""
    plural = kind in catalog.PLURALS and rng.random() < _PLURAL_SHARE
    small = kind in catalog.SMALL_KINDS and not plural
    longest = rng.randint(42, 52) if small else rng.randint(54, 66)
    units = sprite_size(kind, plural)
    w, h = (round(longest * side / max(units)) for side in units)
    return Thing(
        kind=kind,
        name=catalog.PLURALS[kind] if plural else kind,
        plural=plural,
        color=rng.choice(catalog.COLORS),
        material=rng.choice(catalog.MATERIALS) if kind in catalog.ARTIFACTS else None,
        mirrored=rng.random() < 0.5,
        w=w,
        h=h,
        y=-h,
    )


def _group(rng: Random, taken: set[str]) -> tuple[list[Thing], list[Edge]]:
    """One thing or a pair, of kinds not yet taken, standing on y = 0 from x = 0."""
    predicate = rng.choice((*catalog.PAIRINGS, "on"))
    pairing = catalog.PAIRINGS[predicate]
    subjects = [kind for kind in pairing.subjects if kind not in taken]
    objects = [kind for kind in pairing.objects if kind not in taken]
    if rng.random() > _PAIR_SHARE or not subjects or not objects:
        return [_thing(rng, rng.choice([k for k in catalog.KINDS if k not in taken]))], []

    subject, target = _thing(rng, rng.choice(subjects)), _thing(rng, rng.choice(objects))
    base, added = (target, subject) if pairing.pose == "subject above" else (subject, target)
    if pairing.pose in ("subject above", "object above"):
        added.x = (base.w - added.w) // 2
        added.y = base.y - added.h + pairing.overlap
    else:
        added.x = pairing.overlap - added.w if base.mirrored else base.w - pairing.overlap
        if pairing.pose == "at hand":
            added.y -= base.h // 4
    shift = -min(added.x, 0)
    base.x += shift
    added.x += shift
    links = [Edge(subject, predicate, target)]
    if pairing.converse:
        links.append(Edge(target, pairing.converse, subject))
    return [base, added], links


def _blur_labels(rng: Random, things: list[Thing]) -> None:
    """Now and then label a thing by its category, as GQA's annotators did."""
    categories = [catalog.CATEGORY_OF.get(thing.kind) for thing in things]
    for thing, category in zip(things, categories, strict=True):
        alone = categories.count(category) == 1
        if category and alone and not thing.plural and rng.random() < _HYPERNYM_SHARE:
            thing.name = category


def _computed_edges(things: list[Thing], width: int) -> list[Edge]:
    """Left and right by GQA's own rule; and, between such neighbours, who is much taller."""
    edges = []
    for a, b in permutations(things, 2):
        shared_height = min(a.y + a.h, b.y + b.h) - max(a.y, b.y)
        if (
            shared_height > 0.55 * min(a.h, b.h)
            and a.x + a.w < b.x + b.w / 2
            and b.x > a.x + a.w / 2
            and b.x - (a.x + a.w) < 0.25 * width
        ):
            edges += [Edge(a, catalog.LEFT, b), Edge(b, catalog.RIGHT, a)]
            tall, short = (a, b) if a.h > b.h else (b, a)
            if tall.h >= _TALLER_RATIO * short.h:
                edges.append(Edge(tall, catalog.TALLER, short))
    return edges
