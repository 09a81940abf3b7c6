"""The verdict on the paper's claim, that seeing limits accuracy more than reasoning does.

The claim holds for a reasoner when it gains more from true graphs in place of detected ones than
it differs from another reasoner that has the same inputs and steps.
"""

from collections.abc import Sequence

from gqa_challenge.study.gaps import blind_baseline
from gqa_challenge.study.grid import MAC, TITLES, Setting, title
from gqa_challenge.study.results import Finding, Gap, Gaps, Interval, Outcome, Row, Verdict

# Table 1 of Geng et al., "2nd Place Solution to the GQA Challenge 2019": val and test accuracy.
PAPER = {
    Setting("detected", "mac"): (62.98, 56.21),
    Setting("detected", "msca"): (55.48, 49.74),
    Setting("statistical", "mac"): (76.15, 70.23),
    Setting("statistical", "msca"): (69.67, 64.48),
    Setting("ground-truth", "mac"): (81.14, None),
    Setting("ground-truth", "msca"): (79.20, None),
}
DECIDING = ("detected", "ground-truth")
MIN_IMAGES = 20  # resampling fewer gives intervals that are too narrow

# The verdict is the first of these that any reasoner has.
_SENTENCES: dict[Outcome, str] = {
    "withheld": "The rows cannot decide the claim for {}.",
    "no evidence": "The toy world's difficulty is made up, so it is no evidence about the claim.",
    "not supported": "For {}, true graphs gain less than a change of reasoner does.",
    "inconclusive": "For {}, the intervals of the two kinds of gap overlap.",
    "supported": "For {}, true graphs gain more than any change of reasoner does.",
}


def judge(rows: Sequence[Row], gaps: Gaps, toy: bool) -> Verdict:
    table = {row.setting: row for row in rows if row.setting.knowledge in DECIDING}
    reasoners = list(dict.fromkeys(setting.reasoner for setting in table))
    findings = [_finding(reasoner, table, gaps, toy) for reasoner in reasoners]
    names = {o: [title(f.reasoner) for f in findings if f.outcome == o] for o in _SENTENCES}
    outcomes = [outcome for outcome in _SENTENCES if names[outcome]]
    sentences = [_SENTENCES[outcome].format(_listed(names[outcome])) for outcome in outcomes]
    return Verdict(outcomes[0], " ".join([*_context(rows), *sentences]), findings)


def training_questions(rows: Sequence[Row]) -> str | None:
    """Of the deciding rows, where there are any."""
    ordered = sorted(rows, key=lambda row: row.setting.knowledge not in DECIDING)
    return next((row.budget.questions for row in ordered if row.budget), None)


def _finding(reasoner: str, table: dict[Setting, Row], gaps: Gaps, toy: bool) -> Finding:
    """MAC is the control of every other reasoner, so all reasoner gaps count for it."""
    detected, true = own = [Setting(knowledge, reasoner) for knowledge in DECIDING]
    compared = [s for s in table if s.reasoner != MAC and reasoner in (MAC, s.reasoner)]
    controls = [control for s in compared if (control := table[s].control)]
    seeing = next((g for g in gaps.knowledge if (g.first, g.second) == (true, detected)), None)
    reasoning = [gap for gap in gaps.reasoner if gap.first in compared]

    def withheld(text: str) -> Finding:
        return Finding(reasoner, "withheld", text)

    deciding = list(dict.fromkeys([*own, *compared, *controls]))
    if lacking := [s for s in deciding if table[s].status != "finished"]:
        return withheld(f"These rows have no score: {_rows(lacking)}.")
    if not compared or len(controls) < len(compared):
        return withheld("A gap between reasoners needs mac and another in --reasoners.")
    if seeing is None:
        return withheld("No val image has both a real detection and a true graph.")
    if (images := min(gap.images for gap in (seeing, *reasoning))) < MIN_IMAGES:
        return withheld(f"A gap rests on {images} images, and a verdict needs {MIN_IMAGES}.")
    leads = {gap.first: gap.interval[0] for gap in gaps.blind}
    if lacking := list(dict.fromkeys(blind_baseline(s) for s in deciding if s not in leads)):
        return withheld(f"These rows have no score: {_rows(lacking)}.")
    if weak := [setting for setting in deciding if leads[setting] <= 0]:
        return withheld(f"These rows do not beat their blind baseline: {_rows(weak)}.")

    sizes, (low, high) = [_size(gap.interval) for gap in reasoning], seeing.interval
    outcome: Outcome = "inconclusive"
    if toy:
        outcome = "no evidence"
    elif low > max(most for _, most in sizes):
        outcome = "supported"
    elif high < max(least for least, _ in sizes):
        outcome = "not supported"
    largest = max(reasoning, key=lambda gap: abs(gap.difference))
    text = (
        f"True graphs in place of detections give {_figure(seeing)}. The largest reasoner gap is "
        f"that of {title(largest.first.reasoner)} against matched MAC on "
        f"{TITLES[largest.first.knowledge].lower().replace(' ', '-')} graphs: {_figure(largest)}."
    )
    return Finding(reasoner, outcome, text)


def _context(rows: Sequence[Row]) -> list[str]:
    """The scores from real detections, on testdev where it is scored, and the training's size."""
    plain = [row for row in rows if row.scores and not row.setting.matched_to]
    detected = [row for row in plain if row.setting.knowledge == "detected"]
    sentences = []
    if detected:
        split, first = next(iter(detected[0].scores.items()))
        scores = [
            f"{row.scores[split].accuracy:.1f} with {row.setting.model}"
            for row in detected
            if split in row.scores
        ]
        sentences.append(
            f"From detections, accuracy on {first.questions:,} questions of {split} is "
            f"{_listed(scores)}."
        )
    if questions := training_questions(rows):
        sentences.append(f"Training used {questions}.")
    if any(row.trained_on_simulated for row in detected):
        sentences.append("The detected rows trained on simulated graphs.")
    return sentences


def _figure(gap: Gap) -> str:
    interval = "{:+.1f} to {:+.1f}".format(*gap.interval)
    return f"{gap.difference:+.1f} points ({interval}, {gap.questions:,} {gap.split} questions)"


def _rows(settings: Sequence[Setting]) -> str:
    """Such as "Detected (MAC and Graph); Ground truth (MAC)"."""
    models = {
        name: [s.model for s in settings if s.knowledge == key] for key, name in TITLES.items()
    }
    return "; ".join(f"{name} ({_listed(own)})" for name, own in models.items() if own)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _size(interval: Interval) -> Interval:
    """The interval of a difference's absolute value."""
    low, high = interval
    return max(low, -high, 0.0), max(high, -low)
