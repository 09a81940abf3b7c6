"""Questions about whether something is in the image."""

from typing import Any, Literal

from gqa_programs import steps as ops
from gqa_programs.generation.phrases import (
    Mentions,
    Phrase,
    Steps,
    indefinite,
    joined,
    predicative,
    spoken,
)
from gqa_programs.generation.sample import Sample
from gqa_programs.generation.view import View, require


def askable(view: View, label: str) -> str:
    """Graphs often leave out body parts and backgrounds, so their absence means little."""
    kinds, backgrounds = (
        view.lexicon.name(label).kinds,
        view.lexicon.common_sense.seldom["background"],
    )
    require(not any(kind == "body part" or kind in backgrounds for kind in kinds))
    return label


def some(view: View, label: str, adjective: str = "") -> dict[str, Any]:
    """Slots for an indefinite phrase. The flag `any` allows "any" before it."""
    phrase = indefinite(view, label, adjective, plural=view.flip())
    return (
        {"some": phrase} if phrase.text.startswith(("a ", "an ")) else {"some": phrase, "any": ""}
    )


def _search(view: View, label: str, number: int | None, test: ops.Filter | None = None) -> Steps:
    select = ops.Select(label, ids="-" if number is None else view.index.ids[number])
    return (select, test, ops.Exist(inputs=(1,))) if test else (select, ops.Exist(inputs=(0,)))


def _mention(phrase: Phrase, number: int | None) -> Mentions:
    return () if number is None else ((phrase.noun, number),)


def _present_and_absent(view: View) -> tuple[tuple[str, int | None], tuple[str, int | None]]:
    number = view.pick(view.numbers)
    name = view.names[number]
    decoy = view.absent(view.decoys.companion(name.singular))
    return (askable(view, name.text), number), (askable(view, decoy), None)


def _found(view: View, label: str, number: int | None) -> str:
    phrase = indefinite(view, label)
    return f"there {phrase.be} {f'no {phrase.noun}' if number is None else phrase}"


def exist(view: View) -> Sample:
    (label, number), _ = view.shuffled(*_present_and_absent(view))
    slots = some(view, label)
    return Sample(
        _search(view, label, number),
        number is not None,
        slots,
        _found(view, label, number),
        (label,),
        _mention(slots["some"], number),
    )


def _pair_slots(view: View, one: str, other: str, adjective: str = "") -> dict[str, Any]:
    slots = some(view, one, adjective)
    plural = slots["some"].be == "are"
    return slots | {"other": indefinite(view, other, plural=plural)}


def exist_two(view: View, operator: Literal["and", "or"]) -> Sample:
    """One half decides the answer. The other is present for "and", and absent for "or"."""
    deciding, _ = view.shuffled(*_present_and_absent(view))
    given = _present_and_absent(view)[operator == "or"]
    require(not view.lexicon.related(deciding[0], given[0]))
    one, other = view.shuffled(deciding, given)
    steps, inputs = joined(_search(view, *one), _search(view, *other))
    slots = _pair_slots(view, one[0], other[0])
    return Sample(
        (*steps, ops.Logic(operator, inputs=inputs)),
        deciding[1] is not None,
        slots,
        f"{_found(view, *one)} and {_found(view, *other)}",
        tuple(sorted((one[0], other[0]))),
        _mention(slots["some"], one[1]) + _mention(slots["other"], other[1]),
    )


def exist_with(
    view: View, types: tuple[str, ...] = (), negated: bool = False, alternative: bool = False
) -> Sample:
    """ "Is there a red cup?", "... a cup that is not red?" or "... a red cup or plate?" """
    fact = view.fact(types)
    name = view.names[fact.number]
    label, decoy = askable(view, name.text), view.decoy(fact)
    # Whichever attribute is asked, the other objects of that name must not leave it open.
    for other in view.rivals(fact.number, label):
        require(fact.attribute in view.index.stated[other] and view.lacks(other, decoy, fact.type))
    asked, _ = view.shuffled(fact.attribute, decoy)
    test = ops.Filter(view.written_type(fact.type), asked, negated, inputs=(0,))
    steps = _search(view, label, fact.number, test)
    labels = [label]
    if alternative:
        sibling = view.decoys.member(name.kinds[1]) if len(name.kinds) > 1 else None
        labels.append(askable(view, view.absent(sibling or view.decoys.companion(name.singular))))
        halves = [steps, _search(view, labels[1], None, test)]
        if view.flip():
            labels.reverse()
            halves.reverse()
        steps, inputs = joined(*halves)
        steps += (ops.Logic("or", inputs=inputs),)
    slots = _pair_slots(view, labels[0], labels[-1])
    bare = slots["some"]
    slots |= {
        "a": asked,
        "said": predicative(view, asked, fact.type),
        "described": indefinite(view, labels[0], spoken(view, asked), plural=bare.be == "are"),
        "not" if negated else "affirmed": "",
    }
    return Sample(
        steps,
        (asked == fact.attribute) != negated,
        slots,
        f"there {'are' if name.plural else 'is'} {indefinite(view, label, fact.attribute)}",
        (*sorted(labels), f"not {asked}" if negated else asked),
        _mention(bare if labels[0] == label else slots["other"], fact.number),
    )
