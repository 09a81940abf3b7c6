"""Templates about what is in the photo."""

from typing import NamedTuple

from gqa_toy import catalog
from gqa_toy.asking import Asker, Inquiry, Mention, Program, Step, indefinite, join, pointer, then


def query_category(asker: Asker) -> Inquiry | None:
    things = [thing for thing in asker.sole_category if not thing.vague]
    if not things:
        return None
    thing = asker.rng.choice(things)
    category = asker.sole_category[thing]
    it = asker.by_label(thing, category)
    return Inquiry(
        ("query", "cat", "categoryThis"),
        (
            f"What kind of {category} is in the photo?",
            f"What is the {category} called?",
            f"Which type of {category} is shown?",
        ),
        thing.name,
        f"The {category} is {thing.name if thing.plural else indefinite(thing.name)}.",
        then(it.program, "query", "name"),
        [it],
        about=category,
        valid=catalog.names_of(catalog.CATEGORIES[category]),
        group=category,
        named=thing,
        topic=f"kind {category}",
        settles=True,
    )


def choose_category(asker: Asker) -> Inquiry | None:
    things = [thing for thing in asker.sole_category if thing.name == thing.kind]
    if not things:
        return None
    thing = asker.rng.choice(things)
    category = asker.sole_category[thing]
    it = asker.by_label(thing, category)
    decoy = asker.rng.choice([k for k in catalog.CATEGORIES[category] if k != thing.kind])
    a, b = asker.either_order(thing.kind, decoy)
    options = f"{indefinite(a)} or {indefinite(b)}"
    return Inquiry(
        ("choose", "cat", "categoryThisChoose"),
        (f"Is the {category} {options}?", f"What kind of {category} is it, {options}?"),
        thing.name,
        f"The {category} is {indefinite(thing.name)}.",
        then(it.program, "choose name", f"{a}|{b}"),
        [it],
        about=category,
        valid=(a, b),
        group=category,
        named=thing,
        topic=f"kind {category}",
        settles=True,
    )


def name_by_color(asker: Asker) -> Inquiry | None:
    thing = asker.rng.choice(asker.nameable)
    if sum(catalog.has_color(other.color, thing.color) for other in asker.things) > 1:
        return None
    color = thing.color
    program = then((Step("select", pointer("object", thing)),), "filter color", color)
    return Inquiry(
        ("query", "cat", "categoryAttr"),
        (f"What is the {color} object?", f"Which object is {color}?", f"What is {color}?"),
        thing.name,
        f"The {thing.name} {'are' if thing.plural else 'is'} {color}.",
        then(program, "query", "name"),
        [Mention("object", thing, program, "is")],
        about=f"object_{color}",
        valid=catalog.NAMES,
        group="object",
        named=thing,
    )


class _Search(NamedTuple):
    """A noun phrase to look for, which may fit nothing."""

    text: str
    program: Program
    mentions: list[Mention]


def _search(asker: Asker, found: bool, *, colored: bool = False) -> _Search:
    thing = asker.rng.choice(asker.nameable)
    if not found and not colored:
        kind = asker.rng.choice(asker.absent)
        return _Search(kind, then((Step("select", pointer(kind, None)),), "exist", "?"), [])
    text = thing.kind
    if not colored and thing in asker.sole_category and asker.rng.random() < 0.1:
        text = asker.sole_category[thing]
    program: Program = (Step("select", pointer(text, thing if found else None)),)
    if colored:
        color = thing.color if found else asker.rng.choice(catalog.unlike_colors(thing.color))
        text, program = f"{color} {text}", then(program, "filter color", color)
    mentions = [Mention(text, thing, program, "is")] if found else []
    return _Search(text, then(program, "exist", "?"), mentions)


def _some(noun: str) -> str:
    return "any furniture" if noun == "furniture" else indefinite(noun)


def exist(asker: Asker, colored: bool) -> Inquiry:
    found = asker.flip()
    text, program, mentions = _search(asker, found, colored=colored)
    return Inquiry(
        ("verify", "obj", "existAttr" if colored else "exist"),
        (
            f"Is there {_some(text)}?",
            f"Do you see {_some(text)}?",
            f"Is there {_some(text)} in the photo?",
        ),
        "yes" if found else "no",
        f"Yes, the photo shows the {text}." if found else f"No, there is no {text}.",
        program,
        mentions,
        about=text.replace(" ", "_"),
    )


def exist_two(asker: Asker) -> Inquiry | None:
    word, holds = asker.rng.choice(("and", "or")), asker.flip()
    # A true "and" and a false "or" need both halves to agree; the others get one of each.
    first_found = holds if holds == (word == "and") else asker.flip()
    second_found = holds if holds == (word == "and") else not first_found
    a, b = _search(asker, first_found), _search(asker, second_found)
    if a.text == b.text:
        return None
    both = f"{_some(a.text)} {word} {_some(b.text)}"
    facts = (f"{'the' if search.mentions else 'no'} {search.text}" for search in (a, b))
    return Inquiry(
        ("logical", "obj", f"exist{word.title()}"),
        (f"Is there {both} in the photo?", f"Do you see {both}?"),
        "yes" if holds else "no",
        f"{'Yes' if holds else 'No'}, the photo shows {' and '.join(facts)}.",
        join(a.program, b.program, word),
        a.mentions + b.mentions,
        about=f"{a.text}_{b.text}",
    )
