"""How GQA's splits relate to each other."""

from typing import Literal

Counted = Literal["all", "balanced"]

SUBMISSION = "submission_all"
_IN_SUBMISSION = ("val", "testdev", "test", "challenge")


def tier(split: str) -> str:
    """val for val_balanced and val_all."""
    return split.removesuffix("_all").removesuffix("_balanced")


def counted_splits(split: str, counted: Counted) -> list[str]:
    """The splits whose words are counted for the images of `split`.

    The submission has no balanced file, so its images take theirs from the splits it is made of.
    A val image then has the same knowledge by either way.
    """
    if split == SUBMISSION and counted == "balanced":
        return [f"{name}_balanced" for name in _IN_SUBMISSION]
    if split == tier(split) and counted == "balanced":
        return [split]
    return [f"{tier(split)}_{counted}"]
