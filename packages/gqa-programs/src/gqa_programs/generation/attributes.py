"""Questions about an object's attributes and position."""

from typing import Any

from gqa_programs import steps as ops
from gqa_programs.generation.phrases import (
    Phrase,
    indefinite,
    joined,
    plain,
    predicative,
    refer,
    spoken,
)
from gqa_programs.generation.sample import Sample
from gqa_programs.generation.view import Fact, UnfitError, View, require
from gqa_programs.lexicon import POSITIONS

Types = tuple[str, ...]

_WATERS = ("water", "ocean", "sea", "lake", "river")  # GQA asks for the state of these only
_NOUNS = ("color", "shape", "size", "pattern", "material", "height", "length", "width")


def _subject(view: View, fact: Fact) -> Phrase:
    return refer(view, fact.number, hide=view.ontology.types_of(fact.attribute), pronoun=True)


def _slots(view: View, it: Phrase, type_name: str) -> dict[str, Any]:
    slots: dict[str, Any] = {"it": it, type_name: ""}
    if type_name in _NOUNS:
        slots["type"] = type_name
    if how := view.grammar.how.get(type_name):
        slots["how"] = view.pick(how)
    return slots


def _stated(it: Phrase, *attributes: str) -> str:
    subject = it.noun if it.noun in ("he", "she") else f"the {it.noun}"
    return f"{subject} {it.be} {' and '.join(attributes)}"


def query(view: View, types: Types) -> Sample:
    fact = view.fact(types)
    it = _subject(view, fact)
    require(fact.attribute not in it.text and (fact.type != "state" or it.label in _WATERS))
    return Sample(
        (*it.steps, ops.Query(fact.type, inputs=it.last)),
        fact.attribute,
        _slots(view, it, fact.type),
        _stated(it, fact.attribute),
        (it.label, fact.type),
        it.mentions,
        fact.type,
    )


def _varied_fact(view: View, types: Types) -> Fact:
    """Most attributes in the graphs are colors, so half of the draws look for another type."""
    fact = view.fact(types)
    return view.fact(types) if fact.type == "color" and view.flip() else fact


def verify(view: View, types: Types = ()) -> Sample:
    fact = _varied_fact(view, types)
    asked, _ = view.shuffled(fact.attribute, view.decoy(fact))
    it = _subject(view, fact)
    return Sample(
        (*it.steps, ops.Verify(view.written_type(fact.type), asked, inputs=it.last)),
        asked == fact.attribute,
        _slots(view, it, fact.type) | {"a": asked, "said": predicative(view, asked, fact.type)},
        _stated(it, fact.attribute),
        (it.label, asked),
        it.mentions,
    )


def verify_this(view: View, types: Types = ()) -> Sample:
    """ "Is this a white table?" """
    fact = view.fact(types)
    asked, _ = view.shuffled(fact.attribute, view.decoy(fact))
    it = plain(view, fact.number)
    require(it.be == "is" and not view.rivals(fact.number, it.label))
    return Sample(
        (*it.steps, ops.Verify(view.written_type(fact.type), asked, inputs=it.last)),
        asked == fact.attribute,
        {"some": indefinite(view, it.label, asked)},
        _stated(it, fact.attribute),
        (it.label, asked),
        it.mentions,
    )


def choose(view: View, types: Types = ()) -> Sample:
    fact = _varied_fact(view, types)
    a, b = view.shuffled(fact.attribute, view.decoy(fact))
    it = _subject(view, fact)
    return Sample(
        (*it.steps, ops.Choose(view.written_type(fact.type), (a, b), inputs=it.last)),
        fact.attribute,
        _slots(view, it, fact.type)
        | {"a": a, "b": b, "a_said": spoken(view, a), "b_said": spoken(view, b)},
        _stated(it, fact.attribute),
        (it.label, *sorted((a, b))),
        it.mentions,
        fact.type,
    )


def _claims(view: View, first: Fact, second: Fact) -> tuple[str, str]:
    """Both true attributes half of the time, and else a decoy in place of the first."""
    decoy = view.decoy(first)
    return first.attribute if view.flip() else decoy, second.attribute


def verify_two_attributes(view: View) -> Sample:
    first = view.fact()
    second = view.pick([f for f in view.facts_of[first.number] if f.type != first.type])
    claims = _claims(view, first, second)
    hide = view.ontology.types_of(first.attribute) + view.ontology.types_of(second.attribute)
    it = refer(view, first.number, hide=(*hide, second.attribute), pronoun=True)
    (a, a_type), (b, b_type) = view.shuffled((claims[0], first.type), (claims[1], second.type))
    count = len(it.steps)
    steps = (
        ops.Verify(view.written_type(a_type), a, inputs=it.last),
        ops.Verify(view.written_type(b_type), b, inputs=it.last),
        ops.Logic("and", inputs=(count, count + 1)),
    )
    return Sample(
        it.steps + steps,
        claims[0] == first.attribute,
        {"it": it, "a": predicative(view, a, a_type), "b": predicative(view, b, b_type)},
        _stated(it, first.attribute, second.attribute),
        (it.label, a, b),
        it.mentions,
    )


def verify_two_objects(view: View, types: Types = ()) -> Sample:
    """ "Are both the cup and the plate white?" """
    first = view.fact(types)
    others = [f for f in view.facts((first.type,)) if f.number != first.number]
    holds = view.flip()
    second = view.pick([f for f in others if (f.attribute == first.attribute) == holds])
    require(holds or view.lacks(second.number, first.attribute, first.type))
    hide = view.ontology.types_of(first.attribute)
    one = refer(view, first.number, hide=hide, avoid=(second.number,))
    other = refer(view, second.number, hide=hide, avoid=(first.number,))
    fact = f"{_stated(one, first.attribute)} and {_stated(other, second.attribute)}"
    one, other = view.shuffled(one, other)
    written = view.written_type(first.type)
    steps, inputs = joined(
        (*one.steps, ops.Verify(written, first.attribute, inputs=one.last)),
        (*other.steps, ops.Verify(written, first.attribute, inputs=other.last)),
    )
    return Sample(
        (*steps, ops.Logic("and", inputs=inputs)),
        holds,
        _slots(view, one, first.type) | {"other": other, "a": first.attribute},
        fact,
        (first.attribute, *sorted((one.label, other.label))),
        one.mentions + other.mentions,
    )


def position(view: View, structural: str) -> Sample:
    type_name = "hposition" if structural == "query" or view.random() < 0.6 else "vposition"
    number = view.pick(view.numbers)
    if (side := view.side(number, type_name)) is None:
        raise UnfitError
    it = refer(view, number, hide=(*POSITIONS, "to the left of", "to the right of"), pronoun=True)
    a, b = view.shuffled(*POSITIONS[type_name])
    step: ops.ProgramStep = ops.Query(type_name, inputs=it.last)
    if structural == "verify":
        step = ops.Verify(type_name, a, inputs=it.last)
    elif structural == "choose":
        step = ops.Choose(type_name, (a, b), inputs=it.last)
    return Sample(
        (*it.steps, step),
        a == side if structural == "verify" else side,
        {"it": it, "a": a, "b": b, type_name: ""},
        _stated(it, f"{'on' if type_name == 'hposition' else 'in'} the {side} of the image"),
        (it.label, a if structural == "verify" else type_name),
        it.mentions,
        None if structural == "verify" else type_name,
    )
