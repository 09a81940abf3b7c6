"""Trains gqa-parser's answerer, and measures its programs and its answers.

    python benchmarks/answerer.py train GRAPHS MODEL [--questions FILE] [--detections FILE]
    python benchmarks/answerer.py score MODEL QUESTIONS GRAPHS [--half even]

Times are CPU seconds of this process.
"""

import logging
import time
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Literal

import tyro
from gqa_data import Question, iter_scene_graphs, read_questions, read_scene_graphs
from gqa_parser import Answerer
from gqa_programs import Executor, Program, program_of


def train(
    graphs: Path,
    model: Path,
    /,
    questions: Path | None = None,
    detections: Path | None = None,
    seed: int = 0,
) -> None:
    """Train with the default settings.

    Args:
        questions: Real training questions.
        detections: Detected or simulated graphs of some training images.
    """
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    start = time.process_time()
    Answerer.train(
        read_scene_graphs(graphs),
        read_questions(questions) if questions else (),
        detections=read_scene_graphs(detections) if detections else None,
        seed=seed,
    ).save(model)
    print(f"trained in {time.process_time() - start:.0f} s")


def score(
    model: Path, questions: Path, graphs: Path, /, half: Literal["even", "odd"] | None = None
) -> None:
    """Accuracy from the text, beside that of the true programs where the questions have them.

    Args:
        half: Only the images whose id has an even, or an odd, CRC-32.
    """
    by_image: dict[str, list[Question]] = defaultdict(list)
    for question in read_questions(questions):
        if half in (None, ("even", "odd")[zlib.crc32(question.image_id.encode()) % 2]):
            by_image[question.image_id].append(question)
    answerer = Answerer.load(model)
    unranked = Answerer(answerer.parser, answerer.statistics)
    executor = Executor(answerer.statistics)
    results: dict[str, list[bool]] = defaultdict(list)
    seconds = 0.0
    for image_id, graph in iter_scene_graphs(graphs):
        asked, prepared = by_image[image_id], executor.prepare(graph)
        texts, start = [question.question for question in asked], time.process_time()
        predictions = answerer.answer(graph, texts)
        seconds += time.process_time() - start
        for q, ranked, plain in zip(asked, predictions, unranked.answer(graph, texts), strict=True):
            results["accuracy"].append(ranked.answer == q.answer)
            results["accuracy without the ranker"].append(plain.answer == q.answer)
            results["no program"].append(ranked.program is None)
            if q.semantic or q.semantic_str:
                true, found = program_of(q), ranked.program
                answer = prepared.run(true).answer
                results["accuracy of the true programs"].append(answer == q.answer)
                results["exact program"].append(found is not None and _tree(found) == _tree(true))
                same = found is not None and prepared.run(found).answer == answer
                results["same answer as the true program"].append(same)
    print(f"answered in {seconds:.0f} s")
    for name, hits in results.items():
        print(f"{name}: {sum(hits):,} of {len(hits):,}, {100 * sum(hits) / len(hits):.1f}%")


def _tree(program: Program) -> str:
    """Equal for programs that differ only in the order of options and of branches."""
    trees: list[str] = []
    for step in program.canonical().steps:
        trees.append(f"{step.written()}({','.join(sorted(trees[i] for i in step.inputs))})")
    return trees[-1]


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"train": train, "score": score})
