"""Fits the ranker on questions about the detected graphs of training images."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from gqa_data import Question, SceneGraph
from gqa_engine import progress
from gqa_programs import Executor, Generator, Program, Statistics, program_of

from gqa_parser.execution import execute
from gqa_parser.parsing.parser import Parser
from gqa_parser.ranking.answer_counts import AnswerCounts
from gqa_parser.ranking.features import Sightings, describe
from gqa_parser.ranking.ranker import Ranker, fit_weights

logger = logging.getLogger(__name__)

_MAX_IMAGES = 500
_GENERATED_PER_IMAGE = 25
_REAL_WEIGHT = 3  # a real question counts as this many generated ones


def train_ranker(
    parser: Parser,
    graphs: Mapping[str, SceneGraph],
    detections: Mapping[str, SceneGraph],
    real: Sequence[Question],
    generated: Sequence[Question],
    rng: Random,
) -> Ranker:
    """Every image of `detections` must have a true graph in `graphs`."""
    asked = defaultdict(list)
    for question in real:
        asked[question.image_id].append(question)
    images = rng.sample(sorted(detections), len(detections))
    images.sort(key=lambda image: -len(asked[image]))
    images = images[: min(_MAX_IMAGES, len(graphs) // 2)]

    # At test time no count includes the image itself, so these counts leave the images out.
    held_out = set(images)
    answered = [*_answered(parser, real, _REAL_WEIGHT), *_answered(parser, generated, 1)]
    counts = AnswerCounts.count(example for image, example in answered if image not in held_out)
    statistics = Statistics.count(
        ((image, graphs[image]) for image in graphs if image not in held_out),
        (question for question in real if question.image_id not in held_out),
    )
    executor, generator = Executor(statistics), Generator(statistics, rng.getrandbits(32))
    examples = []
    for image in progress(images, "ranker", len(images), logger):
        fresh = generator.questions([(image, graphs[image])], _GENERATED_PER_IMAGE)
        weighted = [*((q, 1.0) for q in asked[image]), *((q, 1 / _REAL_WEIGHT) for q in fresh)]
        graph = detections[image]
        prepared, sightings = executor.prepare(graph), Sightings(graph)
        parses = parser.parse([question.question for question, _ in weighted])
        for (question, weight), programs in zip(weighted, parses, strict=True):
            if programs and question.answer:
                outcome = execute(prepared, programs)
                candidates = describe(question.question, outcome, sightings, statistics, counts)
                examples.append((candidates, question.answer, weight))
    logger.info("ranker: %s questions about %s images", f"{len(examples):,}", len(images))
    return Ranker(AnswerCounts.count(example for _, example in answered), fit_weights(examples))


def _answered(
    parser: Parser, questions: Sequence[Question], weight: int
) -> Iterator[tuple[str, tuple[Program, str, int]]]:
    """Each question's image, and its entry for the counts. The parser supplies missing programs."""
    bare = []
    for question in questions:
        if not (question.semantic_str or question.semantic):
            bare.append(question)
        elif question.answer:
            yield question.image_id, (program_of(question), question.answer, weight)
    for question, parses in zip(bare, parser.parse([q.question for q in bare]), strict=True):
        if parses and question.answer:
            yield question.image_id, (parses[0].program, question.answer, weight)
