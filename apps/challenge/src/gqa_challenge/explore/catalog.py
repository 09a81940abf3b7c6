"""A split's questions beside a run's answers, filtered and paged on the server."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from gqa_data import Question, Types
from gqa_programs import semantic_str
from msgspec import Struct

from gqa_challenge.errors import RunError

PAGE_SIZE = 25
_TYPE_KINDS = "structural", "semantic", "detailed"


class Entry(Struct, gc=False):
    id: str
    image: str
    question: str
    answer: str
    structural: str | None
    semantic: str | None
    detailed: str | None
    program: str | None  # in the form of GQA's `semanticStr`
    prediction: str = ""

    @classmethod
    def of(cls, question: Question, answer: str) -> Self:
        types = question.types or Types()
        program = question.semantic_str or semantic_str(question.semantic or ()) or None
        asked = question.id, question.image_id, question.question, answer
        return cls(*asked, types.structural, types.semantic, types.detailed, program)


@dataclass(frozen=True)
class Filter:
    """An empty field lets every question through."""

    outcome: Literal["", "wrong", "right"] = ""
    structural: str = ""
    semantic: str = ""
    detailed: str = ""
    program: bool = False  # only the questions that have one
    search: str = ""  # part of a question's text, or a whole question id or image id


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    number: int
    pages: int
    total: int
    wrong: int  # of `total`
    before: str | None  # the ids of the questions on either side of the page
    after: str | None
    chosen: Entry | None  # the question asked for, even if the filter leaves it out


@dataclass(frozen=True)
class Facets:
    """What a split can be filtered by. Many files have types or programs for some questions."""

    questions: int
    programs: int
    types: dict[str, dict[str, int]]  # kind of type -> type -> questions


class Catalog:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.images = {entry.image for entry in entries}
        self._by_id = {entry.id: entry for entry in entries}

    def entry(self, question_id: str) -> Entry:
        if question_id not in self._by_id:
            raise RunError(f"this split has no question {question_id[:80]!r}")
        return self._by_id[question_id]

    @cached_property
    def facets(self) -> Facets:
        types = {
            kind: Counter(filter(None, (getattr(entry, kind) for entry in self.entries)))
            for kind in _TYPE_KINDS
        }
        programs = sum(entry.program is not None for entry in self.entries)
        by_name = {kind: dict(sorted(counts.items())) for kind, counts in types.items()}
        return Facets(len(self.entries), programs, by_name)

    def page(self, wanted: Filter, number: int = 1, question_id: str = "") -> Page:
        """The page that holds the given question, or else page `number`, or the nearest to it."""
        found, chosen = self._matching(wanted), self._by_id.get(question_id)
        number = next((i // PAGE_SIZE + 1 for i, e in enumerate(found) if e is chosen), number)
        pages = max(-(-len(found) // PAGE_SIZE), 1)
        number = min(max(number, 1), pages)
        start, end = (number - 1) * PAGE_SIZE, number * PAGE_SIZE
        return Page(
            found[start:end],
            number,
            pages,
            total=len(found),
            wrong=sum(entry.prediction != entry.answer for entry in found),
            before=found[start - 1].id if start else None,
            after=found[end].id if end < len(found) else None,
            chosen=chosen,
        )

    def _matching(self, wanted: Filter) -> list[Entry]:
        found = self.entries
        if wanted.outcome:
            right = wanted.outcome == "right"
            found = [entry for entry in found if (entry.prediction == entry.answer) == right]
        for kind in _TYPE_KINDS:
            if name := getattr(wanted, kind):
                found = [entry for entry in found if getattr(entry, kind) == name]
        if wanted.program:
            found = [entry for entry in found if entry.program]
        if search := wanted.search.strip():
            text = search.casefold()
            found = [e for e in found if text in e.question.casefold() or search in (e.id, e.image)]
        return found
