"""How often training questions about the same things had each answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

from gqa_programs import Program
from gqa_programs import steps as ops
from msgspec import Struct

from gqa_parser.parsing.phrasebook import ontology

_TOTAL = ""
_UNSEEN = 1e-3
# A context -> the wider one that smooths it, and the weight of that one in questions.
_WIDER = {
    "type": ("", 20),
    "label": ("type", 20),
    "relation": ("label", 8),
    "relation and category": ("relation", 8),
    "relation and anchor": ("relation and category", 8),
    "anchor": ("label", 8),
    "filter": ("label", 8),
}


class AnswerCounts(Struct, frozen=True):
    counts: dict[str, dict[str, int]] = {}

    @classmethod
    def count(cls, examples: Iterable[tuple[Program, str, int]]) -> Self:
        """Each example is a program, its answer, and how many times it counts."""
        counts: dict[str, dict[str, int]] = defaultdict(Counter)
        for program, answer, weight in examples:
            for key in _contexts(program).values():
                counts[key][answer] += weight
                counts[key][_TOTAL] += weight
        return cls({key: dict(answers) for key, answers in counts.items()})

    def lifts(self, program: Program, answers: Sequence[str]) -> dict[str, list[float]]:
        """Context -> the log of how much more usual each answer is there than in the wider one."""
        shares = {"": [_UNSEEN] * len(answers)}
        lifts = {}
        for context, key in _contexts(program).items():
            wider, smoothing = _WIDER[context]
            counts = self.counts.get(key, {})
            total = counts.get(_TOTAL, 0) + smoothing
            shares[context] = [
                (counts.get(answer, 0) + smoothing * share) / total
                for answer, share in zip(answers, shares[wider], strict=True)
            ]
            pairs = zip(shares[context], shares[wider], strict=True)
            lifts[context] = [math.log(share / expected) for share, expected in pairs]
        return lifts


def target_of(steps: Sequence[ops.ProgramStep]) -> tuple[int, ops.Select | ops.Relate]:
    """The last step that names objects, with its index."""
    return [(i, s) for i, s in enumerate(steps) if isinstance(s, ops.Select | ops.Relate)][-1]


def _contexts(program: Program) -> dict[str, str]:
    """Context -> its key in the counts, wider contexts first. Only open questions have any."""
    last = program.steps[-1]
    if not isinstance(last, ops.Query):
        return {}
    index, target = target_of(program.steps)
    label = f"{last.type}|{ontology().singular(target.name)}"
    keys = {"type": last.type, "label": label}
    if isinstance(target, ops.Relate) and last.type == "name":
        anchor = ontology().singular(target_of(program.steps[:index])[1].name)
        category = (anchor, *ontology().categories(anchor))[-1]
        keys["relation"] = relation = f"{label}|{target.predicate},{target.role}"
        keys["relation and category"] = f"{relation}|any {category}"
        keys["relation and anchor"] = f"{relation}|the {anchor}"
        keys["anchor"] = f"{label}|the {anchor}"
    if isinstance(before := program.steps[-2], ops.Filter):
        keys["filter"] = f"{label}|is {before.written()[1]}"
    return keys
