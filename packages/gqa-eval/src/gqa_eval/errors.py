"""The package's error, and the wording that its messages share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from gqa_data import DataError, GqaError

_SHOWN = 3


class EvalError(GqaError):
    """Input that cannot be scored. One line: the cause, and what to do."""


@contextmanager
def reading() -> Iterator[None]:
    """Report the readers' errors as ours, so that callers catch one type."""
    try:
        yield
    except DataError as error:
        raise EvalError(str(error)) from error


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def examples(values: Collection[object]) -> str:
    shown = ", ".join(repr(value)[:60] for value in islice(values, _SHOWN))
    return f"({shown}, ...)" if len(values) > _SHOWN else f"({shown})"
