"""A study's three files, and its summary for the terminal."""

from pathlib import Path
from typing import Any

import msgspec
from gqa_data import atomic_path
from jinja2 import Environment, PackageLoader, StrictUndefined

from gqa_challenge.errors import RunError
from gqa_challenge.manifest import MANIFEST, write_json
from gqa_challenge.study.chart import Axis, gap_axis, sweep, threshold_of
from gqa_challenge.study.claim import PAPER, name_rows
from gqa_challenge.study.findings import FORMAT_VERSION, Findings
from gqa_challenge.study.grid import NAMES

STUDY, REPORT, CHART = "study.json", "report.html", "chart.svg"


def require_own_folder(out: Path) -> None:
    """Only a study's own files are ever replaced."""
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


def write_report(findings: Findings, out: Path) -> None:
    templates = Environment(
        loader=PackageLoader("gqa_challenge.study"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        study=findings,
        recipe=_recipe(findings),
        names=NAMES,
        paper=PAPER,
        name_rows=name_rows,
        gap_axis=gap_axis,
        axis_over=Axis.over,
        sweep=sweep(findings),
        threshold_of=threshold_of,
    )
    pages = {name: templates.get_template(name).render() for name in (REPORT, CHART)}
    write_json(out / STUDY, findings)
    for name, text in pages.items():
        with atomic_path(out / name) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")


def summary(findings: Findings, out: Path) -> str:
    kind = "Toy scores" if findings.toy else "Accuracy"
    lines = [f"{kind} with 95% intervals; {_recipe(findings)}"]
    width = max(len(str(row.setting)) for row in findings.rows) + 2
    for row in findings.rows:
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
        for gap in findings.gaps.graph
    ]
    verdict = f"Verdict: {findings.verdict.outcome}. {findings.verdict.text}"
    return "\n".join([*lines, *findings.notes, "", verdict, f"Report: {out / REPORT}"])


def _recipe(findings: Findings) -> str:
    overrides = "".join(f", {name} {value:g}" for name, value in findings.overrides.items())
    seeds = len(findings.seeds)
    return f"preset {findings.preset}{overrides}, {seeds} seed{'s' * (seeds > 1)}"
