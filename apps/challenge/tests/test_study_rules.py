"""The study's arithmetic and rules, with no training."""

from dataclasses import replace

import pytest
from gqa_challenge import Study
from gqa_challenge.study.claim import judge
from gqa_challenge.study.evaluator import SplitEvaluator
from gqa_challenge.study.gaps import find_gaps
from gqa_challenge.study.grid import Setting, missing_data, run_flags, settings
from gqa_challenge.study.results import Budget, Gap, Row, Score
from gqa_data import DataFolder, Question

# Every reasoner gains 20 points from true graphs, and is 2 points from its control.
SCORES = {
    "none mac": 30,
    "none msca": 30,
    "detected mac": 50,
    "detected msca": 46,
    "detected mac msca": 48,
    "detected graph": 54,
    "detected mac graph": 52,
    "statistical mac": 60,
    "statistical msca": 60,
    "ground-truth mac": 70,
    "ground-truth msca": 66,
    "ground-truth mac msca": 68,
    "ground-truth graph": 74,
    "ground-truth mac graph": 72,
}


def setting_of(name):
    knowledge, reasoner, *matched_to = name.split()
    return Setting(knowledge, reasoner, None, *matched_to)


def study_of(changes, margin=1, images=100, generated=0):
    """Rows and gaps with these scores. None is an unfinished row, and ... is no row at all."""
    scores = {setting_of(name): s for name, s in (SCORES | changes).items() if s is not ...}
    rows = []
    for setting, accuracy in scores.items():
        control = Setting(setting.knowledge, "mac", matched_to=setting.reasoner)
        extra = generated * (setting.knowledge != "statistical")
        row = Row(setting, "unfinished", budget=Budget(1, 1272, extra, 1, 1))
        row = replace(row, control=control if control in scores else None)
        if accuracy is not None:
            score = Score(accuracy, (0, 100), [accuracy], 500, images, {})
            row = replace(row, status="finished", scores={"testdev": score, "val": score})
        rows.append(row)

    def gap(first, second):
        if not images and first.knowledge == "ground-truth" and second.knowledge == "detected":
            return None
        pair = scores[first], scores[second]
        lead = pair[0] - pair[1]
        return Gap(first, second, "val", 500, images, pair, lead, (lead - margin, lead + margin))

    return rows, find_gaps(rows, gap)


S, N, U, W = "supported", "not supported", "inconclusive", "withheld"
ONLY_MAC = {name: ... for name in SCORES if name.split()[1:] != ["mac"]}
VERDICTS = {  # the changes, the findings for MAC, MS-CA and Graph, and the verdict
    "seeing matters more": ({}, [S, S, S], S),
    "the graph reasoner counts": ({"ground-truth graph": 99, "detected graph": 90}, [N, S, N], N),
    "it holds for the better reasoner alone": (
        {"ground-truth graph": 99, "detected graph": 54},
        [N, S, S],
        N,
    ),
    "a reasoner far below its control": (
        {"detected msca": 35, "ground-truth msca": 40},
        [N, N, S],
        N,
    ),
    "intervals that overlap": ({"detected graph": 71, "ground-truth graph": 91}, [U, S, U], U),
    "detections above true graphs": ({"detected mac": 75}, [N, S, S], N),
    "unmatched MAC is no reasoner gap": (
        {"detected mac": 75, "ground-truth mac": 95},
        [S, S, S],
        S,
    ),
    "statistical rows do not decide": (
        {"statistical mac": 10, "statistical msca": None},
        [S, S, S],
        S,
    ),
    "simulated and external rows do not decide": (
        {"simulated mac": 70, "external graph": 99, "external mac graph": 31},
        [S, S, S],
        S,
    ),
    "a row below blind": ({"detected mac": 29}, [W, S, S], W),
    "a lead over blind whose interval reaches 0": ({"detected mac": 31}, [W, S, S], W),
    "a control below blind": ({"detected mac graph": 30}, [W, S, W], W),
    "a reasoner has its own blind row": ({"none msca": 46}, [W, W, S], W),
    "the graph reasoner has blind MAC": ({"none mac": 40, "detected graph": 39}, [W, S, W], W),
    "an unfinished blind row": ({"none msca": None}, [W, W, S], W),
    "an unfinished reasoner": ({"ground-truth graph": None}, [W, S, W], W),
    "an unfinished control": ({"detected mac msca": None}, [W, W, S], W),
    "one reasoner": (ONLY_MAC, [W], W),
    "no MAC": ({name: ... for name in SCORES if "mac" in name.split()}, [W, W], W),
}


@pytest.mark.parametrize(("changes", "findings", "outcome"), VERDICTS.values(), ids=VERDICTS)
def test_verdict(changes, findings, outcome):
    verdict = judge(*study_of(changes), toy=False)

    assert [finding.outcome for finding in verdict.findings] == findings
    assert verdict.outcome == outcome


@pytest.mark.parametrize(
    ("images", "toy", "outcome", "said"),
    [
        (20, True, "no evidence", "+20.0 points (+19.0 to +21.0, 500 val questions)"),
        (19, False, W, "rests on 19 images"),
        (0, False, W, "No val image has both a real detection and a true graph"),
    ],
)
def test_toy_data_and_few_images_decide_nothing(images, toy, outcome, said):
    verdict = judge(*study_of({}, images=images), toy)

    assert verdict.outcome == outcome
    assert all(said in finding.text for finding in verdict.findings)


def test_the_verdict_leads_with_testdev_and_names_the_training_and_the_weak_rows():
    verdict = judge(*study_of({"detected msca": 20}, generated=4000), toy=False)

    assert verdict.text == (
        "From detections, accuracy on 500 questions of testdev is 50.0 with MAC, 20.0 with MS-CA "
        "and 54.0 with Graph. Training used 1,272 real and 4,000 generated questions. "
        "The rows cannot decide the claim for MAC and MS-CA. "
        "For Graph, true graphs gain more than any change of reasoner does."
    )
    assert verdict.findings[1].text.endswith("blind baseline: Detected (MS-CA).")


def test_gaps_come_from_matched_pairs_and_equal_training_questions():
    _, gaps = study_of({}, generated=4000)

    assert [gap.difference for gap in gaps.reasoner] == [-2, 2, -2, 2]
    assert {gap.second.knowledge for gap in gaps.knowledge} == {"detected"}
    assert (len(gaps.knowledge), len(study_of({})[1].knowledge)) == (3, 7)


@pytest.fixture
def evaluator():
    evaluator = SplitEvaluator("val")
    evaluator.questions = {str(n): Question(str(n), str(n // 2), "?", "a") for n in range(40)}
    return evaluator


def answers(text):
    return {str(n): answer for n, answer in enumerate(text) if answer != " "}


def test_seeds_are_averaged_and_do_not_count_as_more_images(evaluator):
    half, right = answers("a" * 20 + "b" * 20), answers("a" * 40)

    mixed = evaluator.score([half, right])

    assert (mixed.accuracy, mixed.by_seed, mixed.images) == (75, [50, 100], 20)
    assert evaluator.score([half] * 3).interval == pytest.approx(evaluator.score([half]).interval)
    assert evaluator.compare([half, right], [right, half]).interval == (0, 0)


def test_a_gap_counts_the_questions_that_both_rows_answered(evaluator):
    paired = evaluator.compare([answers("bbaaaa")], [answers("  abbbaa")])

    assert (paired.questions, paired.first, paired.second) == (4, 100, 25)
    assert evaluator.compare([answers("aa")], [answers("  aa")]) is None


@pytest.mark.parametrize(
    ("setting", "regions", "expected"),
    [
        (Setting("none", "mac"), "detector", (None, None, None, 5)),
        (Setting("statistical", "mac"), "gqa", (3, "gqa", None, 0)),
        (Setting("statistical", "mac", 0), "gqa", (0, "gqa", None, 0)),
        (Setting("ground-truth", "msca"), "detector", (None, "detector", "detectron2", 5)),
        (Setting("ground-truth", "graph"), "detector", (None, None, None, 5)),
        (Setting("detected", "graph"), "gqa", (None, None, "detectron2", 5)),
    ],
    ids=str,
)
def test_flags_go_only_to_the_runs_that_they_apply_to(world, tmp_path, setting, regions, expected):
    flags = Study(threshold=3, regions=regions, detector="detectron2", generated_questions=5)

    run = run_flags(setting, 0, flags, DataFolder(world), tmp_path, testdev=True)

    assert (run.threshold, run.regions, run.detector, run.generated_questions) == expected


def test_generated_questions_alone_fill_every_row_but_the_statistical(world):
    flags = Study(train=(), generated_questions=5)

    missing = {s.knowledge for s in settings(flags) if missing_data(s, flags, DataFolder(world))}

    assert missing == {"statistical"}


def test_graph_reads_graphs_only_and_runs_have_their_own_folders():
    flags = Study(reasoners=("graph", "mac"), threshold=3, thresholds=(10.0, 3.0, 0.5))

    assert [s.folder(1) for s in settings(flags) if s.reasoner == "graph" or s.threshold] == [
        "detected-graph-seed1",
        "ground-truth-graph-seed1",
        "statistical-mac-threshold0.5-seed1",
        "statistical-mac-threshold10-seed1",
    ]
