"""Time and peak memory of scoring and streaming, beside a plain json.load of the same file.

    python benchmarks/scoring.py [--questions 2000000] [--scratch DIR]

The questions are gqa-toy's. Each contender runs in a process of its own, start-up included. At the
default size the scratch files take about 4 GB, and json.load needs 10 GB of memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

QUESTIONS_PER_IMAGE = 190

# Inputs are made in a child too: a process inherits the peak memory of the one that starts it.
PREPARE = """
import itertools, sys
from pathlib import Path
from gqa_data import DataFolder, read_examples, read_questions, write_predictions, write_questions
from gqa_toy import ToySettings, write_world

folder, images = Path(sys.argv[1]), int(sys.argv[2])
write_world(folder / "toy", ToySettings(images=images, questions_only=True))
shards = DataFolder(folder / "toy").question_files("train_all")
write_questions(folder / "questions.json", read_questions(shards))
right = itertools.cycle([True, True, False, True, False])
pairs = ((q.id, q.answer if next(right) else "no") for q in read_examples(shards))
write_predictions(folder / "predictions.json", pairs)
"""
LOAD = "import json, sys; print(len(json.load(open(sys.argv[1], encoding='utf-8'))))"
STREAM = "import sys, gqa_data; print(sum(1 for _ in gqa_data.{}(sys.argv[1])))"


@dataclass(frozen=True)
class Run:
    output: str
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


def run_python(*arguments: str | Path) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"a child process failed (status {status}); try fewer --questions")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description="Scoring and streaming, beside json.load.")
    parser.add_argument("--questions", type=int, default=2_000_000, help="roughly how many")
    parser.add_argument("--scratch", type=Path, help="where to put the temporary files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        questions, predictions = Path(scratch, "questions.json"), Path(scratch, "predictions.json")
        run_python("-c", PREPARE, scratch, str(options.questions // QUESTIONS_PER_IMAGE + 1))
        size = questions.stat().st_size
        runs = {
            "json.load": run_python("-c", LOAD, questions),
            "gqa-eval score": run_python(
                "-m", "gqa_eval", "score", questions, predictions, "--json"
            ),
        }
        for reader in ("read_questions", "read_examples", "read_question_texts"):
            runs[reader] = run_python("-c", STREAM.format(reader), questions)

    plain, scores = runs["json.load"], json.loads(runs["gqa-eval score"].output)
    counts = {int(run.output) for name, run in runs.items() if name != "gqa-eval score"}
    if counts != {scores["questions"] + scores["unbalanced"]} or scores["consistency"] is None:
        raise SystemExit("the contenders did not do the whole job, so their times mean nothing")
    print(
        f"{int(plain.output):,} toy questions ({scores['questions']:,} balanced) in "
        f"{size / 1e9:.2f} GB, scored with consistency\n"
    )
    print("| Job | Wall s | CPU s | Peak MB | CPU / json.load | Memory / json.load |")
    print("|---|---|---|---|---|---|")
    for name, run in runs.items():
        print(
            f"| `{name}` | {run.wall_seconds:.1f} | {run.cpu_seconds:.1f} "
            f"| {run.peak_bytes / 1e6:,.0f} | {run.cpu_seconds / plain.cpu_seconds:.2f} "
            f"| {run.peak_bytes / plain.peak_bytes:.3f} |"
        )


if __name__ == "__main__":
    main()
