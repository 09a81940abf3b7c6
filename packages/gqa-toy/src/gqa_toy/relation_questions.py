"""Templates about how things relate, the two-hop ones among them."""

from typing import NamedTuple

from gqa_toy import catalog
from gqa_toy.asking import Asker, Inquiry, Mention, indefinite, pointer, then
from gqa_toy.scenes import Edge

_SIDES = {catalog.LEFT: "left", catalog.RIGHT: "right"}


class _Hop(NamedTuple):
    """A step along an edge, from a thing that is named to the only thing at the other end."""

    edge: Edge
    start: Mention
    end: Mention
    role: str  # the end's role, as GQA's programs write it: "s" or "o"


def _hop(asker: Asker) -> _Hop | None:
    if not asker.scene.edges:
        return None
    edge = asker.rng.choice(asker.scene.edges)
    # Only hats are worn, so asking what somebody wears would need no photo.
    role = "s" if edge.predicate in (*_SIDES, "wearing", "under") or asker.flip() else "o"
    alike = [other for other in asker.scene.edges if other.predicate == edge.predicate]
    if role == "s":
        start, end = edge.object, edge.subject
        ends = sum(other.object is start for other in alike)
    else:
        start, end = edge.subject, edge.object
        ends = sum(other.subject is start for other in alike)
    if ends > 1:
        return None
    it = asker.mention(start)
    program = then(it.program, "relate", pointer(f"_,{edge.predicate},{role}", end))
    return _Hop(edge, it, Mention("object", end, program, "is"), role)


def _sentence(edge: Edge) -> str:
    be = "are" if edge.subject.plural else "is"
    return f"the {edge.subject.name} {be} {edge.predicate} the {edge.object.name}."


def _clause(hop: _Hop) -> str:
    """The relative clause that picks out the hop's end."""
    if hop.role == "s":
        return f"that is {hop.edge.predicate} the {hop.start.text}"
    return f"that the {hop.start.text} {hop.start.be} {hop.edge.predicate}"


def query_related(asker: Asker) -> Inquiry | None:
    hop = _hop(asker)
    if not hop or hop.end.thing.vague:
        return None
    it, predicate = hop.start, hop.edge.predicate
    plausible = catalog.NAMES
    if pairing := catalog.PAIRINGS.get(predicate):
        plausible = catalog.names_of(pairing.subjects if hop.role == "s" else pairing.objects)
    rest = f"is {predicate} the {it.text}" if hop.role == "s" else ""
    rest = rest or f"{it.be} the {it.text} {predicate}"
    return Inquiry(
        ("query", "rel", "relS" if hop.role == "s" else "relO"),
        (f"What {rest}?", f"Which object {rest}?", f"What is the object {_clause(hop)}?"),
        hop.end.thing.name,
        _sentence(hop.edge).capitalize(),
        then(hop.end.program, "query", "name"),
        [it, hop.end],
        about=f"{it.thing.name}_{predicate},{hop.role}",
        valid=catalog.NAMES,
        plausible=plausible,
        group="object",
        named=hop.end.thing,
    )


def color_of_related(asker: Asker) -> Inquiry | None:
    """Two hops: an edge finds the thing, and an attribute gives the answer."""
    if not (hop := _hop(asker)):
        return None
    clause, thing = _clause(hop), hop.end.thing
    return Inquiry(
        ("query", "rel", "directOfRel"),
        (f"What color is the object {clause}?", f"What is the color of the object {clause}?"),
        thing.color,
        f"The object {clause} is {thing.color}.",
        then(hop.end.program, "query", "color"),
        [hop.start, hop.end],
        about=f"{hop.start.thing.name}_{hop.edge.predicate}_color",
        valid=catalog.COLORS,
        group="color",
    )


def _neighbours(asker: Asker) -> tuple[Edge, Mention, Mention] | None:
    edges = [edge for edge in asker.scene.edges if edge.predicate in _SIDES]
    if not edges:
        return None
    edge = asker.rng.choice(edges)
    return edge, asker.mention(edge.subject), asker.by_label(edge.object, edge.object.name)


def verify_side(asker: Asker) -> Inquiry | None:
    if not (picked := _neighbours(asker)):
        return None
    edge, a, b = picked
    asked = asker.rng.choice((catalog.LEFT, catalog.RIGHT))
    holds = asked == edge.predicate
    return Inquiry(
        ("verify", "rel", "relVerify"),
        (
            f"{a.be.title()} the {a.text} {asked} the {b.text}?",
            f"Do you see the {a.text} {asked} the {b.text}?",
        ),
        "yes" if holds else "no",
        f"{'Yes' if holds else 'No'}, {_sentence(edge)}",
        then(a.program, "verify rel", pointer(f"{b.text},{asked},o", b.thing)),
        [a, b],
        about=f"{a.thing.name}_{b.text}",
        topic=f"side {a.text} {b.text}",
        settles=holds,
    )


def choose_side(asker: Asker) -> Inquiry | None:
    if not (picked := _neighbours(asker)):
        return None
    edge, a, b = picked
    first, second = asker.either_order(catalog.LEFT, catalog.RIGHT)
    return Inquiry(
        ("choose", "rel", "relChooser"),
        (
            f"{a.be.title()} the {a.text} to the {_SIDES[first]} or {second} the {b.text}?",
            f"{a.be.title()} the {a.text} {_SIDES[first]} or {_SIDES[second]} of the {b.text}?",
        ),
        _SIDES[edge.predicate],
        _sentence(edge).capitalize(),
        then(a.program, "choose rel", pointer(f"{b.text},{first}|{second},o", b.thing)),
        [a, b],
        about=f"{a.thing.name}_{b.text}",
        valid=("left", "right"),
        topic=f"side {a.text} {b.text}",
        settles=True,
    )


def verify_pairing(asker: Asker) -> Inquiry | None:
    edges = [e for e in asker.scene.edges if e.predicate in catalog.PAIRINGS and not e.object.vague]
    if not edges:
        return None
    edge = asker.rng.choice(edges)
    decoys = [kind for kind in catalog.PAIRINGS[edge.predicate].objects if kind in asker.absent]
    if not decoys:
        return None
    it, holds = asker.mention(edge.subject), asker.flip()
    kind, target = (edge.object.kind, edge.object) if holds else (asker.rng.choice(decoys), None)
    claim = f"{edge.predicate} {indefinite(kind)}"
    return Inquiry(
        ("verify", "rel", "relVerifyCo"),
        (f"{it.be.title()} the {it.text} {claim}?", f"Do you see the {it.text} {claim}?"),
        "yes" if holds else "no",
        f"{'Yes' if holds else 'No'}, {_sentence(edge)}",
        then(it.program, "verify rel", pointer(f"{kind},{edge.predicate},o", target)),
        [it, asker.by_label(target, kind)] if target else [it],
        about=f"{it.thing.name}_{kind}",
    )
