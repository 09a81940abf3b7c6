"""What the charts show. Their x positions are percentages, so text keeps its size at any width."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

from gqa_challenge.study.grid import EXECUTOR, TITLES
from gqa_challenge.study.results import Gap, Row, StudyResults


@dataclass(frozen=True)
class Axis:
    """Maps values to positions, between round ticks."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float) -> Self:
        seen = list(values)
        low, high = min(seen), max(*seen, min(seen) + 1)
        steps = (digit * 10.0**power for power in count(-1) for digit in (1, 2, 5))
        step = next(step for step in steps if (high - low) / step <= 5)
        marks = range(math.floor(low / step), math.ceil(high / step) + 1)
        return cls([round(mark * step, 6) for mark in marks], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 2)


class GapChart(NamedTuple):
    groups: dict[str, dict[tuple[str, str], list[Gap]]]  # by kind, and by heading and questions
    x: Axis  # one scale for both kinds of gap, with zero on it


def gap_chart(results: StudyResults) -> GapChart:
    groups, ends = {}, [0.0]
    for kind, gaps in (("knowledge", results.gaps.knowledge), ("reasoner", results.gaps.reasoner)):
        groups[kind] = bars = defaultdict[tuple[str, str], list[Gap]](list)
        for gap in (gap for gap in gaps if gap.first.reasoner != EXECUTOR):
            heading = " → ".join(
                dict.fromkeys(TITLES[s.knowledge] for s in (gap.second, gap.first))
            )
            bars[heading, f"{gap.questions:,} questions of {gap.split}"].append(gap)
            ends += [gap.difference, *gap.interval]
    return GapChart({kind: dict(bars) for kind, bars in groups.items()}, Axis.over(ends, 24, 80))


def sweep(results: StudyResults) -> list[Row]:
    """The swept rows and the table's own, by threshold; nothing if no sweep was asked for."""
    reasoners = {row.setting.reasoner for row in results.rows if row.setting.threshold is not None}
    rows = [
        row
        for row in results.rows
        if row.setting.knowledge == "statistical" and row.setting.reasoner in reasoners
    ]
    return sorted(rows, key=lambda row: math.inf if (at := threshold_of(row)) is None else at)


def threshold_of(row: Row) -> float | None:
    return row.ablation.threshold if row.ablation else row.setting.threshold
