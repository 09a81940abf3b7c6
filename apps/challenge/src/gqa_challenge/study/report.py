"""A study's three files, and its summary for the terminal."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec
from gqa_data import atomic_path
from jinja2 import Environment, PackageLoader, StrictUndefined

from gqa_challenge.errors import RunError
from gqa_challenge.models.model import REASONERS
from gqa_challenge.run.manifest import MANIFEST, write_json
from gqa_challenge.study.claim import PAPER, name_rows
from gqa_challenge.study.grid import TITLES
from gqa_challenge.study.results import FORMAT_VERSION, Row, StudyResults

STUDY, REPORT, CHART = "study.json", "report.html", "chart.svg"


def require_own_folder(out: Path, overwrite: bool) -> None:
    """Without `overwrite`, only a study's own files are replaced."""
    if overwrite and not (out / MANIFEST).exists():
        return
    path = out / STUDY
    if not path.exists():
        if found := [name for name in (MANIFEST, REPORT, CHART) if (out / name).exists()]:
            raise RunError(f"{out} holds a {found[0]} of no known study; choose another --out")
        return
    try:
        version = msgspec.json.decode(path.read_bytes(), type=dict[str, Any]).get("format_version")
    except msgspec.DecodeError:
        version = None
    if version != FORMAT_VERSION:
        raise RunError(
            f"{path} is not a study of format version {FORMAT_VERSION}; choose another --out, "
            f"or move it away with {REPORT} and {CHART}"
        )


def write_report(results: StudyResults, out: Path) -> None:
    templates = Environment(
        loader=PackageLoader("gqa_challenge.study"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        study=results,
        recipe=_recipe(results),
        names=TITLES | {name: spec.title for name, spec in REASONERS.items()},
        paper=PAPER,
        name_rows=name_rows,
        gap_axis=gap_axis,
        axis_over=Axis.over,
        sweep=sweep(results),
        threshold_of=threshold_of,
    )
    pages = {name: templates.get_template(name).render() for name in (REPORT, CHART)}
    write_json(out / STUDY, results)
    for name, text in pages.items():
        with atomic_path(out / name) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")


def summary(results: StudyResults, out: Path) -> str:
    kind = "Toy scores" if results.toy else "Accuracy"
    lines = [f"{kind} with 95% intervals; {_recipe(results)}"]
    width = max(len(str(row.setting)) for row in results.rows) + 2
    for row in results.rows:
        scores = [
            "{} {:.2f} ({:.2f} to {:.2f})".format(split, score.accuracy, *score.interval)
            for split, score in row.scores.items()
        ]
        lines.append(
            f"{row.setting!s:<{width}}{'  '.join(scores) or f'{row.status}: {row.reason}'}"
        )
    lines += [
        "{} against MAC: {:+.2f} (paired: {:+.2f} to {:+.2f})".format(
            gap.first, gap.difference, *gap.interval
        )
        for gap in results.gaps.graph
    ]
    verdict = f"Verdict: {results.verdict.outcome}. {results.verdict.text}"
    return "\n".join([*lines, *results.notes, "", verdict, f"Report: {out / REPORT}"])


def _recipe(results: StudyResults) -> str:
    overrides = "".join(f", {name} {value}" for name, value in results.overrides.items())
    seeds = len(results.seeds)
    return f"preset {results.preset}{overrides}, {seeds} seed{'s' * (seeds > 1)}"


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


def gap_axis(results: StudyResults, start: float, end: float) -> Axis:
    """One scale for both kinds of gap, with zero on it."""
    gaps = [*results.gaps.knowledge, *results.gaps.reasoner]
    return Axis.over([0, *(x for gap in gaps for x in (gap.difference, *gap.interval))], start, end)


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
    return row.worth.threshold if row.worth else row.setting.threshold
