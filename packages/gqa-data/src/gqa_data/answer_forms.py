"""The forms in which tools save a model's answers. A new tool is one more row of the table."""

from dataclasses import dataclass
from typing import Literal

from gqa_data.tables import KEY, VALUE, Record, field_value


@dataclass(frozen=True)
class AnswerForm:
    """Which fields of a record hold what. A record has the form if it has all of these fields."""

    tool: str | None
    id_field: str
    answer_field: str
    truth_field: str | None = None
    other_fields: tuple[str, ...] = ()
    rule: str = "exact"
    """The name of gqa-eval's rule that matches answers as the tool does."""
    ids: Literal["question", "row", "image"] = "question"
    """An id is the question's own, its row from 0, or IMAGEID_N for an image's Nth from 1."""

    def fits(self, record: Record) -> bool:
        fields = self.id_field, self.answer_field, self.truth_field, *self.other_fields
        return all(has_field(record, field) for field in fields if field is not None)


def has_field(record: Record, field: str) -> bool:
    return field in record or field_value(record, field) is not None


QUESTION_ID_FIELDS = ("questionId", "question_id", KEY)

# The first form that fits a record is taken.
ANSWER_FORMS = (
    AnswerForm(None, "questionId", "prediction"),
    AnswerForm(None, "question_id", "prediction"),
    AnswerForm(None, KEY, VALUE),
    AnswerForm(None, KEY, "prediction"),
    AnswerForm("LLaVA", "question_id", "text", rule="llava"),
    AnswerForm("LLaVA", "questionId", "text", rule="llava"),
)


def question_field(record: Record) -> str | None:
    """The field with the question, if this is a record of a questions file and not of answers."""
    if "prediction" in record or "prompt" in record:
        return None
    marks = (("text", "image"), ("question", "image"), ("question", "imageId"), ("sent", "img_id"))
    return next((field for field, image in marks if field in record and image in record), None)
