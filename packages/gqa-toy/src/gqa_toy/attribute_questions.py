"""Templates about colours, materials, sides of the photo and the weather."""

from itertools import combinations

from gqa_toy import catalog
from gqa_toy.asking import Asker, Inquiry, Mention, Step, join, then


def _pick(asker: Asker, aspect: str) -> tuple[Mention, str, str] | None:
    """A thing, its colour or material, and a value that it clearly does not have."""
    if aspect == "color":
        thing = asker.rng.choice(asker.things)
        decoy = asker.rng.choice(catalog.unlike_colors(thing.color))
        return asker.mention(thing, color=False), thing.color, decoy
    if not asker.artifacts:
        return None
    thing = asker.rng.choice(asker.artifacts)
    decoy = asker.rng.choice([m for m in catalog.MATERIALS if m != thing.material])
    return asker.mention(thing), str(thing.material), decoy


def _phrase(aspect: str, value: str) -> str:
    return f"made of {value}" if aspect == "material" else value


def _exact(value: str) -> bool:
    """Whether agreeing to this value leaves no doubt: a blue thing could still be navy."""
    return value not in catalog.COLOR_HYPERNYMS.values()


def query_attribute(asker: Asker, aspect: str) -> Inquiry | None:
    if not (picked := _pick(asker, aspect)):
        return None
    it, value, _ = picked
    last = f"What {it.be} the {it.text} made of?"
    return Inquiry(
        ("query", "attr", "directOf" if aspect == "color" else "material"),
        (
            f"What {aspect} {it.be} the {it.text}?",
            f"What is the {aspect} of the {it.text}?",
            last if aspect == "material" else f"Which color {it.be} the {it.text}?",
        ),
        value,
        f"The {it.text} {it.be} {_phrase(aspect, value)}.",
        then(it.program, "query", aspect),
        [it],
        about=f"{it.thing.name}_{aspect}",
        valid=catalog.COLORS if aspect == "color" else catalog.MATERIALS,
        group=aspect,
        topic=f"{aspect} {it.text}",
        settles=True,
    )


def verify_attribute(asker: Asker, aspect: str) -> Inquiry | None:
    if not (picked := _pick(asker, aspect)):
        return None
    it, value, decoy = picked
    holds = asker.flip()
    asked = value if holds else decoy
    if holds and asker.flip():
        asked = catalog.COLOR_HYPERNYMS.get(value, value)
    said = _phrase(aspect, asked)
    return Inquiry(
        ("verify", "attr", "verifyAttr" if aspect == "color" else "materialVerify"),
        (
            f"{it.be.title()} the {it.text} {said}?",
            f"Do you think the {it.text} {it.be} {said}?",
            f"{it.be.title()} the {it.text} in the photo {said}?",
        ),
        "yes" if holds else "no",
        f"{'Yes' if holds else 'No'}, the {it.text} {it.be} {_phrase(aspect, value)}.",
        then(it.program, f"verify {aspect}", asked),
        [it],
        about=f"{it.thing.name}_{asked}",
        topic=f"{aspect} {it.text}",
        settles=holds and _exact(asked),
    )


def choose_attribute(asker: Asker, aspect: str) -> Inquiry | None:
    if not (picked := _pick(asker, aspect)):
        return None
    it, value, decoy = picked
    a, b = asker.either_order(value, decoy)
    return Inquiry(
        ("choose", "attr", "chooseAttr" if aspect == "color" else "materialChoose"),
        (
            f"{it.be.title()} the {it.text} {_phrase(aspect, a)} or {b}?",
            f"What {aspect} {it.be} the {it.text}, {a} or {b}?",
        ),
        value,
        f"The {it.text} {it.be} {_phrase(aspect, value)}.",
        then(it.program, f"choose {aspect}", f"{a}|{b}"),
        [it],
        about=f"{it.thing.name}_{aspect}",
        valid=(a, b),
        group=aspect,
        topic=f"{aspect} {it.text}",
        settles=_exact(value),
    )


def verify_both(asker: Asker) -> Inquiry | None:
    if not asker.artifacts:
        return None
    thing = asker.rng.choice(asker.artifacts)
    it = asker.mention(thing, color=False)
    color, material = thing.color, str(thing.material)
    holds = asker.flip()
    if not holds and asker.flip():
        color = asker.rng.choice(catalog.unlike_colors(color))
    elif not holds:
        material = asker.rng.choice([m for m in catalog.MATERIALS if m != material])
    return Inquiry(
        ("logical", "attr", "verifyAttrs"),
        (
            f"{it.be.title()} the {it.text} {color} and made of {material}?",
            f"{it.be.title()} the {it.text} both made of {material} and {color}?",
        ),
        "yes" if holds else "no",
        f"{'Yes' if holds else 'No'}, the {it.text} {it.be} {thing.color} "
        f"and made of {thing.material}.",
        (
            *it.program,
            Step("verify color", color, (0,)),
            Step("verify material", material, (0,)),
            Step("and", "", (1, 2)),
        ),
        [it],
        about=f"{color}_{material}",
    )


def compare_colors(asker: Asker) -> Inquiry | None:
    same = asker.flip()
    first = asker.rng.choice(asker.things)
    fitting = [first.color] if same else catalog.unlike_colors(first.color)
    # Both answers need a partner, or "no" would be the better blind guess.
    if sum(thing.color == first.color for thing in asker.things) < 2:
        return None
    others = [thing for thing in asker.things if thing is not first and thing.color in fitting]
    if not others:
        return None
    a, b = asker.mention(first, color=False), asker.mention(asker.rng.choice(others), color=False)
    both = f"the {a.text} and the {b.text}"
    asks_same = asker.flip()
    claim = "the same color" if asks_same else "different colors"
    return Inquiry(
        ("compare", "attr", "twoSame" if asks_same else "twoDifferent"),
        (f"Do {both} have {claim}?", f"Are {both} of {claim}?"),
        "yes" if same == asks_same else "no",
        f"{'Yes' if same == asks_same else 'No'}, the {a.text} {a.be} {a.thing.color} "
        f"and the {b.text} {b.be} {b.thing.color}.",
        join(a.program, b.program, "same color" if asks_same else "different color"),
        [a, b],
        about=f"{a.thing.name}_{b.thing.name}",
        topic=f"alike {both}",
        settles=True,
    )


def common_attribute(asker: Asker) -> Inquiry | None:
    shared = [
        (a, b, "color" if a.color == b.color else "material")
        for a, b in combinations(asker.artifacts, 2)
        if (a.color == b.color and a.material != b.material)
        or (a.material == b.material and b.color in catalog.unlike_colors(a.color))
    ]
    if not shared:
        return None
    first, second, aspect = asker.rng.choice(shared)
    a, b = asker.mention(first, color=False), asker.mention(second, color=False)
    both = f"the {a.text} and the {b.text}"
    return Inquiry(
        ("compare", "attr", "twoCommon"),
        (f"What do {both} have in common?", f"What is common to {both}?"),
        aspect,
        f"Both {both} have the same {aspect}.",
        join(a.program, b.program, "common"),
        [a, b],
        about=f"{first.name}_{second.name}",
        valid=("color", "material"),
    )


def query_side(asker: Asker) -> Inquiry | None:
    thing = asker.rng.choice(asker.things)
    center = (thing.x + thing.w / 2) / asker.scene.width
    if 0.4 < center < 0.6:
        return None
    it, side = asker.mention(thing), "left" if center < 0.5 else "right"
    return Inquiry(
        ("query", "attr", "positionQuery"),
        (
            f"On which side of the photo {it.be} the {it.text}?",
            f"Which side {it.be} the {it.text} on?",
        ),
        side,
        f"The {it.text} {it.be} on the {side}.",
        then(it.program, "query", "hposition"),
        [it],
        about=f"{thing.name}_hposition",
        valid=("left", "right"),
    )


def query_weather(asker: Asker) -> Inquiry:
    return Inquiry(
        ("query", "global", "weather"),
        ("How is the weather?", "What is the weather like?"),
        asker.scene.weather,
        f"It is {asker.scene.weather}.",
        then((Step("select", "scene"),), "query", "weather"),
        [],
        about="weather",
        valid=catalog.WEATHERS,
        group="weather",
    )
