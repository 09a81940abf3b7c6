"""Trains the parser on programs, and on the answers of questions that have no program."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

import torch
from gqa_data import Question, SceneGraph
from gqa_engine import parameter_groups, progress, warmup_cosine
from gqa_programs import Executor, Program, program_of

from gqa_parser.config import ParserConfig
from gqa_parser.errors import ParserError
from gqa_parser.parsing.codec import Codec, Encoded
from gqa_parser.parsing.network import Batch
from gqa_parser.parsing.parser import Parser
from gqa_parser.parsing.phrasebook import MAX_WORDS, Words, words_of
from gqa_parser.parsing.rewording import Rewording
from gqa_parser.sampling import sample_stream

logger = logging.getLogger(__name__)

_MAX_QUESTIONS = 150_000  # more would cost memory, and the default steps would not reach them
_MAX_UNLABELLED = 30_000
_REWORDED = 0.2
_EXTRA = 0.05
_UNANSWERABLE = 0.02
_SEARCH_AT = 0.5  # the share of training after which answers are turned into programs
_FOUND_REPEATS = 2
_WARMUP = 0.03
_SORTED_BATCHES = 8  # batches are cut from this many, sorted by length, to save padding


def train_parser(
    questions: Iterable[Question],
    graphs: Mapping[str, SceneGraph] | None = None,
    config: ParserConfig | None = None,
    seed: int = 0,
) -> Parser:
    """Learns from the questions' programs, whether the questions are real or generated.

    A question without a program counts too, if it has an answer and a true graph in `graphs`.
    """
    config, graphs, rng = config or ParserConfig(), graphs or {}, Random(f"parser/{seed}")
    labelled: list[tuple[Words, Program]] = []
    unlabelled = []
    for question in sample_stream(questions, _MAX_QUESTIONS, rng):
        words = words_of(question.question)
        if not 0 < len(words) <= MAX_WORDS:
            continue
        if question.semantic_str or question.semantic:
            labelled.append((words, program_of(question).canonical()))
        elif question.answer and question.image_id in graphs:
            unlabelled.append(question)
    if not labelled:
        raise ParserError("no training question has a program; add generated questions")
    unlabelled = sample_stream(unlabelled, _MAX_UNLABELLED, rng)
    codec, examples = _prepare(labelled, unlabelled, rng)
    logger.info(
        "parser: %s questions with programs, %s with answers alone",
        f"{len(labelled):,}",
        f"{len(unlabelled):,}",
    )

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(rng.getrandbits(63))
        parser = Parser(codec, config.dim, config.beam_size)
        network = parser.network.train()
        optimizer = torch.optim.AdamW(parameter_groups(network), weight_decay=0.05, fused=True)
        batches = _batches(examples, config.batch_size, rng)
        for step in progress(range(config.steps), "parser", config.steps, logger):
            if unlabelled and step == int(_SEARCH_AT * config.steps):
                network.eval()
                examples += _FOUND_REPEATS * _search_programs(parser, unlabelled, graphs)
                network.train()
                batches = _batches(examples, config.batch_size, rng)
            for group in optimizer.param_groups:
                share = (step + 0.5) / config.steps
                group["lr"] = config.learning_rate * warmup_cosine(share, _WARMUP)
            optimizer.zero_grad()
            network(next(batches)).mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimizer.step()
    network.eval()
    return parser


def _prepare(
    labelled: Sequence[tuple[Words, Program]], unlabelled: Sequence[Question], rng: Random
) -> tuple[Codec, list[Encoded]]:
    rewording = Rewording(labelled, rng)
    unanswerable = [rewording.unanswerable() for _ in range(int(_UNANSWERABLE * len(labelled)))]
    labelled = [*labelled, *(rewording.extra() for _ in range(int(_EXTRA * len(labelled))))]
    reworded = [(rewording.reworded(w), p) for w, p in labelled if rng.random() < _REWORDED]
    others = [*unanswerable, *(words_of(question.question) for question in unlabelled)]
    codec = Codec.learn([*labelled, *reworded], others)
    pairs = [*labelled, *reworded, *((question, None) for question in unanswerable)]
    return codec, [example for pair in pairs if (example := codec.example(*pair))]


def _search_programs(
    parser: Parser, questions: Sequence[Question], graphs: Mapping[str, SceneGraph]
) -> list[Encoded]:
    """For each question, its most probable program that gives the right answer on its graph."""
    by_image = defaultdict(list)
    parses = parser.parse([question.question for question in questions])
    for question, candidates in zip(questions, parses, strict=True):
        # Any program gets yes or no right half of the time, so it cannot overrule the parser.
        is_binary = question.answer in ("yes", "no")
        by_image[question.image_id].append((question, candidates[:1] if is_binary else candidates))
    executor = Executor()
    found = []
    for image_id, entries in by_image.items():
        graph = executor.prepare(graphs[image_id])
        for question, candidates in entries:
            for program, _ in candidates:
                execution = graph.run(program)
                if execution.exact and execution.answer == question.answer:
                    found.append(parser.codec.example(words_of(question.question), program))
                    break
    logger.info("parser: found programs for %s of %s", f"{len(found):,}", f"{len(questions):,}")
    return [example for example in found if example]


def _batches(examples: Sequence[Encoded], size: int, rng: Random) -> Iterator[Batch]:
    while True:
        shuffled = rng.sample(examples, len(examples))
        for start in range(0, len(shuffled), size * _SORTED_BATCHES):
            pool = shuffled[start : start + size * _SORTED_BATCHES]
            pool.sort(key=lambda example: len(example.words) + len(example.actions))
            cuts = range(0, len(pool), size)
            yield from (Batch.of(pool[cut : cut + size]) for cut in rng.sample(cuts, len(cuts)))
