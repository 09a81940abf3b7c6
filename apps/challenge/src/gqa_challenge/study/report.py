"""A study's files, and its summary for the terminal."""

from pathlib import Path
from typing import Any

import msgspec
from gqa_data import atomic_path
from jinja2 import Environment, PackageLoader, StrictUndefined

from gqa_challenge.errors import RunError
from gqa_challenge.run.manifest import MANIFEST, write_json
from gqa_challenge.study.charts import Axis, gap_chart, sweep, threshold_of
from gqa_challenge.study.claim import PAPER, training_questions
from gqa_challenge.study.grid import TITLES, title
from gqa_challenge.study.results import FORMAT_VERSION, StudyResults

STUDY, REPORT, CHART, NOISE = "study.json", "report.html", "chart.svg", "noise.svg"


def require_own_folder(out: Path, overwrite: bool) -> None:
    """Without `overwrite`, only a study's own files are replaced."""
    if overwrite and not (out / MANIFEST).exists():
        return
    path = out / STUDY
    if not path.exists():
        if found := [name for name in (MANIFEST, REPORT, CHART, NOISE) if (out / name).exists()]:
            raise RunError(f"{out} holds a {found[0]} of no known study; choose another --out")
        return
    try:
        version = msgspec.json.decode(path.read_bytes(), type=dict[str, Any]).get("format_version")
    except msgspec.DecodeError:
        version = None
    if version not in (1, FORMAT_VERSION):  # the report is made anew from the runs
        raise RunError(
            f"{path} is not a study of format version 1 or {FORMAT_VERSION}; choose another --out, "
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
    templates.filters["commas"] = "{:,}".format
    templates.globals.update(
        study=results,
        recipe=_recipe(results),
        training=training_questions(results.rows),
        sources=TITLES,
        title=title,
        paper=PAPER,
        chart=gap_chart(results),
        axis=Axis.over,
        sweep=sweep(results),
        threshold_of=threshold_of,
    )
    names = [REPORT, CHART, *[NOISE] * bool(results.noise)]
    pages = {name: templates.get_template(name).render(inline=False) for name in names}
    write_json(out / STUDY, results)
    if not results.noise:
        (out / NOISE).unlink(missing_ok=True)
    for name, text in pages.items():
        with atomic_path(out / name) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")


def summary(results: StudyResults, out: Path) -> str:
    kind = "Toy scores" if results.toy else "Accuracy"
    lines, rows = (
        [f"{kind} with 95% intervals; {_recipe(results)}"],
        results.rows + results.executor,
    )
    width = max(len(str(row.setting)) for row in rows) + 2
    for row in rows:
        scores = [
            "{} {:.2f} ({:.2f} to {:.2f})".format(split, score.accuracy, *score.interval)
            + f" on {score.questions:,}" * (score.questions < results.splits[split])
            for split, score in row.scores.items()
        ]
        lines.append(
            f"{row.setting!s:<{width}}{'  '.join(scores) or f'{row.status}: {row.reason}'}"
        )
    lines += dict.fromkeys(
        f"{TITLES[row.setting.knowledge]} scores on {split}: {caveat}."
        for row in rows
        for split, caveat in row.caveats.items()
    )
    verdict = results.verdict
    lines += [*results.notes, "", f"Verdict: {verdict.outcome}. {verdict.text}"]
    lines += [f"  {title(f.reasoner)}: {f.outcome}. {f.text}" for f in verdict.findings]
    return "\n".join([*lines, f"Report: {out / REPORT}"])


def _recipe(results: StudyResults) -> str:
    overrides = "".join(f", {name} {value}" for name, value in results.overrides.items())
    seeds = len(results.seeds)
    return f"preset {results.preset}{overrides}, {seeds} seed{'s' * (seeds > 1)}"
