"""Questions that ask for the name of an object in a category."""

from typing import Any

from gqa_programs import steps as ops
from gqa_programs.generation.phrases import (
    Phrase,
    distinguishing,
    indefinite,
    plain,
    predicative,
    with_filter,
)
from gqa_programs.generation.sample import Sample
from gqa_programs.generation.view import View, require

_PROMINENT = 0.1  # the share of the image that "this" must cover
_NEGATED = 0.3


def member(view: View, number: int) -> Phrase:
    """An object other than a person, by one of its categories."""
    return plain(view, number, view.pick([c for n, c in view.members[False] if n == number]))


def _only_member(view: View) -> tuple[int, Phrase]:
    number, category = view.pick(view.only_members)
    return number, plain(view, number, category)


def category_slots(it: Phrase) -> dict[str, Any]:
    """`single` flags a noun that can follow "this"."""
    return {"it": it, "category": it.label, "single" if it.be == "is" else "several": ""}


def other_name(view: View, number: int, category: str) -> str:
    """The name of another member of the category, in the same grammatical number, and absent."""
    decoy = view.absent(view.decoys.member(category))
    require(view.lexicon.name(decoy).plural == view.names[number].plural)
    require(decoy not in view.grammar.categories)
    return decoy


def option_slots(view: View, a: str, b: str) -> dict[str, Any]:
    return {"a": indefinite(view, a), "b": indefinite(view, b), "a_name": a, "b_name": b}


def _named(view: View, number: int, it: Phrase, step: ops.ProgramStep, about: str = "") -> Sample:
    name = view.names[number].text
    return Sample(
        (*it.steps, step),
        name,
        category_slots(it),
        f"the {it.noun} {it.be} {indefinite(view, name)}",
        (it.label, about),
        it.mentions,
        it.label,
        number,
    )


def query(view: View) -> Sample:
    number, it = _only_member(view)
    return _named(view, number, it, ops.Query("name", inputs=it.last))


def choose(view: View) -> Sample:
    number, it = _only_member(view)
    a, b = view.shuffled(view.names[number].text, other_name(view, number, it.label))
    step = ops.Choose("name", (a, b), inputs=it.last)
    sample = _named(view, number, it, step, "|".join(sorted((a, b))))
    sample.slots |= option_slots(view, a, b)
    return sample


def choose_this(view: View) -> Sample:
    """ "Is this a bed or a couch?" is about the largest object that has a category."""
    members = [n for n, _ in view.members[False] if view.index.area(n) > _PROMINENT]
    require(members)
    number = max(members, key=view.index.area)
    name, category = view.names[number], member(view, number).label
    require(not name.plural)
    a, b = view.shuffled(name.text, other_name(view, number, category))
    return Sample(
        (ops.Select("this", ids=view.index.ids[number]), ops.Choose("name", (a, b), inputs=(0,))),
        name.text,
        option_slots(view, a, b),
        f"this is {indefinite(view, name.text)}",
        tuple(sorted((a, b))),
        group=category,
        named=number,
    )


def by_attribute(
    view: View, negations: bool = True, person: bool = False, options: bool = False
) -> Sample:
    """ "Which animal is white?", "Who is sitting?" or "Which animal is white, the cat or ...?" """
    number, category = view.pick([m for m in view.members[person] if view.facts_of[m[0]]])
    fact = view.pick([f for f in view.facts_of[number] if not person or f.type != "color"])
    require(fact.attribute not in view.names[number].text)
    rivals = view.rivals(number, category)
    negated = negations and view.random() < _NEGATED
    fact = distinguishing(view, fact, rivals, negated)
    it = plain(view, number, category)
    described = with_filter(view, it, fact, negated)
    said = ("not " if negated else "") + predicative(view, fact.attribute, fact.type)
    step: ops.ProgramStep = ops.Query("name", inputs=described.last)
    slots = {"said": said, "described": described}
    if options:
        rival = view.names[view.pick(rivals)].text
        require(not view.lexicon.related(rival, view.names[number].text))
        a, b = view.shuffled(view.names[number].text, rival)
        step = ops.Choose("name", (a, b), inputs=described.last)
        slots |= option_slots(view, a, b)
    sample = _named(view, number, described, step, ("not " if negated else "") + fact.attribute)
    sample.slots |= {"it": it} | slots
    return sample
