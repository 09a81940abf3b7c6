"""The val questions beside a run's answers, filtered and paged on the server."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from gqa_data import Question, Types
from msgspec import Struct

from gqa_challenge.errors import RunError

PAGE_SIZE = 25

Outcome = Literal["all", "wrong", "right"]


class Entry(Struct, gc=False):
    id: str
    image: str
    question: str
    answer: str | None
    prediction: str
    structural: str | None
    semantic: str | None


@dataclass(frozen=True)
class Filter:
    """An empty field lets every question through."""

    outcome: Outcome = "all"
    structural: str = ""
    semantic: str = ""
    search: str = ""  # part of a question's text, or a whole question id or image id
    page: int = 1


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    number: int
    pages: int
    total: int
    wrong: int  # of `total`


class Catalog:
    """Holds the balanced questions, which are those that accuracy counts."""

    def __init__(self, questions: Iterable[Question], predictions: Mapping[str, str]) -> None:
        self.entries = [_entry(q, predictions) for q in questions if q.is_balanced]
        self.images = {entry.image for entry in self.entries}

    def types(self) -> dict[str, dict[str, int]]:
        """How many questions each type has. Data without types has none."""
        return {
            kind: dict(
                Counter(filter(None, (getattr(e, kind) for e in self.entries))).most_common()
            )
            for kind in ("structural", "semantic")
        }

    def page(self, wanted: Filter) -> Page:
        """A page number past either end gives the page at that end."""
        found = self.entries
        if wanted.outcome != "all":
            right = wanted.outcome == "right"
            found = [entry for entry in found if (entry.prediction == entry.answer) == right]
        if wanted.structural:
            found = [entry for entry in found if entry.structural == wanted.structural]
        if wanted.semantic:
            found = [entry for entry in found if entry.semantic == wanted.semantic]
        if search := wanted.search.strip():
            text = search.casefold()
            found = [e for e in found if text in e.question.casefold() or search in (e.id, e.image)]
        pages = max(-(-len(found) // PAGE_SIZE), 1)
        number = min(max(wanted.page, 1), pages)
        wrong = sum(entry.prediction != entry.answer for entry in found)
        shown = found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        return Page(shown, number, pages, len(found), wrong)


def _entry(question: Question, predictions: Mapping[str, str]) -> Entry:
    if question.id not in predictions:
        raise RunError(
            f"the run did not answer val question {question.id!r}; "
            "give the data folder that it was trained from as --data"
        )
    types = question.types or Types()
    asked = question.id, question.image_id, question.question, question.answer
    return Entry(*asked, predictions[question.id], types.structural, types.semantic)
