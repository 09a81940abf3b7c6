"""Where the marks of the report's charts go. The templates draw them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Self

from gqa_challenge.study.findings import Findings, Row


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels, between round ticks."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float) -> Self:
        seen = list(values)
        low, high = min(seen), max(*seen, min(seen) + 1)
        steps = (digit * 10.0**power for power in count(-1) for digit in (1, 2, 5))
        step = next(step for step in steps if (high - low) / step <= 6)
        marks = range(math.floor(low / step), math.ceil(high / step) + 1)
        return cls([round(mark * step, 6) for mark in marks], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def gap_axis(findings: Findings, start: float, end: float) -> Axis:
    """One scale for both kinds of gap, with zero on it."""
    gaps = [*findings.gaps.knowledge, *findings.gaps.reasoner]
    return Axis.over([0, *(x for gap in gaps for x in (gap.difference, *gap.interval))], start, end)


def sweep(findings: Findings) -> list[Row]:
    """The swept rows and the table's own, by threshold; nothing if no sweep was asked for."""
    reasoners = {row.setting.reasoner for row in findings.rows if row.setting.threshold is not None}
    rows = [
        row
        for row in findings.rows
        if row.setting.knowledge == "statistical" and row.setting.reasoner in reasoners
    ]
    return sorted(rows, key=lambda row: math.inf if (at := threshold_of(row)) is None else at)


def threshold_of(row: Row) -> float | None:
    return row.worth.threshold if row.worth else row.setting.threshold
