"""The paper's claim, that knowledge matters more than the reasoner: the gaps, and the verdict."""

from collections.abc import Callable, Collection, Iterable
from itertools import combinations

from gqa_challenge.models.model import REASONERS
from gqa_challenge.study.grid import PAPER_SOURCES, Setting
from gqa_challenge.study.results import Gap, Gaps, Interval, Verdict

LATE_FUSION = ("mac", "msca")
NEEDED = [Setting(source, reasoner) for source in PAPER_SOURCES for reasoner in LATE_FUSION]

# Table 1 of Geng et al., "2nd Place Solution to the GQA Challenge 2019": val and test accuracy.
PAPER = {
    Setting("detected", "mac"): (62.98, 56.21),
    Setting("detected", "msca"): (55.48, 49.74),
    Setting("statistical", "mac"): (76.15, 70.23),
    Setting("statistical", "msca"): (69.67, 64.48),
    Setting("ground-truth", "mac"): (81.14, None),
    Setting("ground-truth", "msca"): (79.20, None),
}
_TOY = "The toy world's difficulty is made up, so it is no evidence for or against the claim."


def find_gaps(finished: Collection[Setting], gap: Callable[[Setting, Setting], Gap]) -> Gaps:
    def measured(pairs: Iterable[tuple[Setting, Setting]]) -> list[Gap]:
        return [gap(*pair) for pair in pairs if all(setting in finished for setting in pair)]

    return Gaps(
        knowledge=measured(
            (Setting(better, reasoner), Setting(worse, reasoner))
            for worse, better in combinations(PAPER_SOURCES, 2)
            for reasoner in LATE_FUSION
        ),
        reasoner=measured((Setting(s, "mac"), Setting(s, "msca")) for s in PAPER_SOURCES),
        graph=measured((Setting(s, "graph"), Setting(s, "mac")) for s in PAPER_SOURCES),
    )


def judge(finished: Collection[Setting], gaps: Gaps, toy: bool) -> Verdict:
    """Ground truth must beat detections, with each reasoner, by more than reasoners ever differ."""
    if missing := [setting for setting in NEEDED if setting not in finished]:
        text = f"The verdict needs all six of the paper's rows, and lacks {name_rows(missing)}."
        return Verdict("withheld", f"{text} {_TOY}" if toy else text, missing)
    ends = ("ground-truth", "detected")
    seeing = [gap for gap in gaps.knowledge if (gap.first.knowledge, gap.second.knowledge) == ends]
    reasoning = [_size(gap.interval) for gap in gaps.reasoner]
    figures = (
        "Ground truth in place of detections changes accuracy by "
        + " and ".join(
            f"{g.difference:+.1f} points with {REASONERS[g.first.reasoner].title}" for g in seeing
        )
        + f"; the reasoners differ by at most {max(abs(g.difference) for g in gaps.reasoner):.1f}."
    )
    if toy:
        return Verdict("no evidence", f"{_TOY} {figures}", [])
    if min(gap.interval[0] for gap in seeing) > max(high for _, high in reasoning):
        return Verdict("supported", f"Knowledge matters more than the reasoner. {figures}", [])
    if min(gap.interval[1] for gap in seeing) < max(low for low, _ in reasoning):
        text = "Better knowledge does not always gain more than a better reasoner."
        return Verdict("not supported", f"{text} {figures}", [])
    return Verdict("inconclusive", f"The two kinds of gap have intervals that meet. {figures}", [])


def name_rows(missing: Collection[Setting]) -> str:
    """Such as "detected, statistical (MS-CA)"."""
    names = []
    for source in PAPER_SOURCES:
        reasoners = [REASONERS[s.reasoner].title for s in missing if s.knowledge == source]
        if reasoners:
            names.append(f"{source} ({reasoners[0]})" if len(reasoners) == 1 else source)
    return f"the {', '.join(names)} row{'s' * (len(names) > 1)}"


def _size(interval: Interval) -> Interval:
    """The interval of a difference's absolute value."""
    low, high = interval
    return max(low, -high, 0.0), max(high, -low)
