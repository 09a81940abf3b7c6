"""The study's arithmetic and rules, with no training."""

import pytest
from gqa_challenge import Study
from gqa_challenge.study.claim import PAPER, find_gaps, judge
from gqa_challenge.study.evaluator import SplitEvaluator
from gqa_challenge.study.grid import Setting, run_flags, settings
from gqa_challenge.study.results import Gap
from gqa_data import DataFolder, Question

PUBLISHED = {setting: val for setting, (val, _) in PAPER.items()}


def gaps_of(scores, margin=0.5):
    def gap(first, second):
        lead = scores[first] - scores[second]
        return Gap(first, second, lead, (lead - margin, lead + margin))

    return find_gaps(scores, gap)


@pytest.mark.parametrize(
    ("changes", "margin", "toy", "outcome"),
    [
        ({}, 0.5, False, "supported"),
        ({}, 0.5, True, "no evidence"),
        ({}, 6, False, "inconclusive"),
        ({("statistical", "msca"): 40}, 0.5, False, "not supported"),
        ({("statistical", "msca"): 99}, 0.5, False, "not supported"),
        ({("detected", "mac"): 99, ("detected", "msca"): 99}, 0.5, False, "not supported"),
        (
            {("none", "mac"): 0, ("none", "msca"): 99, ("detected", "graph"): 99},
            1,
            False,
            "supported",
        ),
    ],
)
def test_verdict(changes, margin, toy, outcome):
    scores = PUBLISHED | {Setting(*key): value for key, value in changes.items()}

    assert judge(scores, gaps_of(scores, margin), toy).outcome == outcome


@pytest.mark.parametrize("missing", PUBLISHED, ids=str)
def test_verdict_is_withheld_without_any_one_row(missing):
    scores = {setting: value for setting, value in PUBLISHED.items() if setting != missing}

    verdict = judge(scores, gaps_of(scores), toy=False)

    assert (verdict.outcome, verdict.missing) == ("withheld", [missing])


def test_graph_is_compared_with_mac_on_the_same_knowledge():
    (gap,) = gaps_of(PUBLISHED | {Setting("ground-truth", "graph"): 90}).graph

    assert gap.difference == pytest.approx(90 - 81.14)


def test_seeds_are_averaged_and_do_not_count_as_more_images():
    questions = [
        Question(id=str(n), image_id=str(n // 2), question="?", answer="a") for n in range(40)
    ]
    exam, half, right = SplitEvaluator("val", questions), ["a"] * 20 + ["b"] * 20, ["a"] * 40

    mixed = exam.score([half, right])

    assert (mixed.accuracy, mixed.by_seed, mixed.images) == (75, [50, 100], 20)
    assert exam.score([half] * 3).interval == pytest.approx(exam.score([half]).interval)
    assert exam.compare([half, right], [right, half]).interval == (0, 0)


@pytest.mark.parametrize(
    ("setting", "regions", "expected"),
    [
        (Setting("none", "mac"), "detector", (None, None, None)),
        (Setting("statistical", "mac"), "gqa", (3, "gqa", None)),
        (Setting("statistical", "mac", 0), "gqa", (0, "gqa", None)),
        (Setting("ground-truth", "msca"), "detector", (None, "detector", "detectron2")),
        (Setting("ground-truth", "graph"), "detector", (None, None, None)),
        (Setting("detected", "graph"), "gqa", (None, None, "detectron2")),
    ],
    ids=str,
)
def test_flags_go_only_to_the_cells_that_they_apply_to(world, tmp_path, setting, regions, expected):
    flags = Study(threshold=3, regions=regions, detector="detectron2")

    cell = run_flags(setting, 0, flags, DataFolder(world), tmp_path, testdev=True)

    assert (cell.threshold, cell.regions, cell.detector) == expected


def test_graph_reads_graphs_only_and_cells_have_their_own_folders():
    flags = Study(reasoners=("graph", "mac"), threshold=3, thresholds=(10.0, 3.0, 0.5))

    assert [s.folder(1) for s in settings(flags) if s.reasoner == "graph" or s.threshold] == [
        "detected-graph-seed1",
        "ground-truth-graph-seed1",
        "statistical-mac-threshold0.5-seed1",
        "statistical-mac-threshold10-seed1",
    ]
