"""Questions that compare two objects, or all the members of a category."""

from gqa_programs import steps as ops
from gqa_programs.generation.phrases import Phrase, Steps, joined, plain
from gqa_programs.generation.sample import Sample
from gqa_programs.generation.view import Fact, View, require

_COMMON_TYPES = ("color", "material", "shape")
_COMPARATIVES = {"young": ("younger", "older"), "healthy": ("healthier", "less healthy")}
_CLEARLY_LARGER = 3.0  # times the area


def _pair(view: View, types: tuple[str, ...], equal: bool) -> tuple[Fact, Fact]:
    first = view.fact(types)
    others = [f for f in view.facts((first.type,)) if f.number != first.number]
    second = view.pick([f for f in others if (f.attribute == first.attribute) == equal])
    require(equal or view.lacks(second.number, first.attribute, first.type))
    return first, second


def _both(view: View, one: int, other: int) -> tuple[Phrase, Phrase, Steps, tuple[int, int]]:
    """GQA compares objects that it names without a description."""
    a, b = plain(view, one), plain(view, other)
    require(not view.rivals(one, a.label) and not view.rivals(other, b.label))
    return a, b, *joined(a.steps, b.steps)


def same(view: View, types: tuple[str, ...], negated: bool = False) -> Sample:
    equal = view.flip()
    first, second = _pair(view, types, equal)
    a, b, steps, inputs = _both(view, first.number, second.number)
    return Sample(
        (*steps, ops.Same(first.type, negated, inputs=inputs)),
        equal != negated,
        {"it": a, "other": b, "type": first.type},
        f"{a} {a.be} {first.attribute} and {b} {b.be} {second.attribute}",
        (*sorted((a.label, b.label)), f"{'different' if negated else 'same'} {first.type}"),
        a.mentions + b.mentions,
    )


def common(view: View) -> Sample:
    first, second = _pair(view, _COMMON_TYPES, equal=True)
    index = view.index
    shared = index.attributes[first.number] & index.attributes[second.number]
    require(shared <= set(view.lexicon.attribute(first.attribute)))
    a, b, steps, inputs = _both(view, first.number, second.number)
    return Sample(
        (*steps, ops.Common(inputs=inputs)),
        first.type,
        {"it": a, "other": b},
        f"the {first.type}, both {a} and {b} are {first.attribute}",
        (),
        a.mentions + b.mentions,
        "type",
    )


def comparative(view: View) -> Sample:
    """Age and health are compared by name, and size by the boxes."""
    category, quality = view.pick([("person", "young"), ("food", "healthy"), ("", "")])
    members = view.index.by_kind.get(category) or [number for number, _ in view.members[False]]
    require(not category or category in view.index.by_kind)
    more, less = view.pick(members), view.pick(members)
    names = view.names[more], view.names[less]
    if quality:
        ranks = [view.lexicon.rank(name.text, quality) or 0 for name in names]
        # Only children are surely younger, and only fruit and vegetables surely healthier.
        require(ranks[0] <= 2 < ranks[1] if quality == "young" else ranks[0] == 0 and ranks[1] > 2)
        require((not names[0].plural and not names[1].plural) or quality == "healthy")
        words = _COMPARATIVES[quality]
    else:
        require(view.index.area(more) > _CLEARLY_LARGER * view.index.area(less))
        require(set(view.categories[more]) & set(view.categories[less]))
        words = view.pick(["larger", "bigger"]), "smaller"
    (word, winner), _ = view.shuffled((words[0], more), (words[1], less))
    a, b, steps, inputs = _both(view, *view.shuffled(more, less))
    answer, loser = view.names[winner], view.names[more + less - winner]
    return Sample(
        (*steps, ops.Compare(word, inputs=inputs)),
        answer.text,
        {"it": a, "other": b, "comparative": word, "who" if category == "person" else "what": ""},
        f"the {answer.text} {'are' if answer.plural else 'is'} {word} than the {loser.text}",
        (word,),
        a.mentions + b.mentions,
        named=winner,
    )


def all_same(view: View, category: str, type_name: str, negated: bool = False) -> Sample:
    """ "Are the animals of the same type?" or "Are the people of the same gender?" """
    members = view.called(category)
    require(len(members) > 1 and members == view.index.by_kind.get(category))
    values = [view.index.values(number, type_name) for number in members]
    require(all(len(found) == 1 and found[0] != category for found in values))
    distinct = sorted({found[0] for found in values})
    related = view.lexicon.related
    require(not any(related(a, b) for a in distinct for b in distinct if a != b))
    ids = ",".join(view.index.ids[number] for number in members)
    said = [view.ontology.plural(value) if type_name == "type" else value for value in distinct]
    return Sample(
        (ops.Select(category, ids=ids), ops.Same(type_name, negated, inputs=(0,))),
        (len(distinct) == 1) != negated,
        {"two": ""} if len(members) == 2 else {},
        f"they are {' and '.join(said)}",
        ("two" if len(members) == 2 else "more",),
    )
