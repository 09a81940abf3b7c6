"""The training questions of each epoch, where generated ones are drawn anew."""

import copy
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import gqa_programs
import gqa_vocab
import numpy as np
from gqa_data import Example
from gqa_engine import Cache, progress, step_seed
from gqa_programs import Generator, Statistics

from gqa_challenge.data import questions as questions_code
from gqa_challenge.data.generated import graphs_of
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.parallel import call_in_workers

logger = logging.getLogger(__name__)

# The weights of the simple types of question. Each needs one or two rows to be looked up.
SIMPLE_TYPES = {
    "exist": 6,
    "existOr": 1.5,
    "existAnd": 1,
    "existAttr": 2,
    "verifyAttr": 3,
    "relVerify": 2,
}
_ENTRY = "epoch.safetensors"
_LEAST_FOR_WORKERS = 20_000  # questions an epoch; fewer are generated before a process has started


class EpochQuestions:
    """Joins the real questions of `train` with newly generated ones about its images.

    Args:
        train: The real questions, and the generated ones of the first epoch.
        per_image: How many questions of GQA's mix each graph gets in a later epoch. With None,
            every epoch has those of `train`.
        simple_per_image: How many simple questions each graph gets besides.
        limit: The most questions in an epoch.
    """

    def __init__(
        self,
        train: QuestionTable,
        graph_files: Sequence[Path],
        cache: Cache,
        *,
        per_image: int | None,
        simple_per_image: int,
        seed: int,
        limit: int | None,
    ) -> None:
        self._train = train
        self._files = graph_files
        self._cache = cache
        self._per_image = per_image
        self._simple_per_image = simple_per_image
        self._seed = seed
        self._limit = limit
        self._images = frozenset(train.image_ids)

    def tables(self, epochs: int, workers: int) -> list[QuestionTable]:
        """Returns each epoch's questions, which up to `workers` processes generate."""
        fresh = range(0 if self._simple_per_image else 1, epochs) if self._per_image else ()
        paths = {epoch: self._cache.path(_ENTRY, self._inputs(epoch)) for epoch in fresh}
        missing = [epoch for epoch, path in paths.items() if not path.exists()]
        workers = min(workers, len(missing))
        if workers > 1 and len(self._train) >= _LEAST_FOR_WORKERS:
            logger.info("Generating questions for %d epochs in %d processes", len(missing), workers)
            sent = copy.copy(self)
            sent._cache = Cache(self._cache.root)  # without this process's locks
            variables = {"OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
            advice = "repeat with OMP_NUM_THREADS=1"
            call_in_workers(sent._store, missing, workers, variables, advice=advice)
        return list(map(self.table, range(epochs)))

    def table(self, epoch: int) -> QuestionTable:
        if self._per_image is None:
            epoch = 0
        if epoch == 0 and not self._simple_per_image:
            return self._train
        return QuestionTable.load(self._store(epoch))

    def _store(self, epoch: int) -> Path:
        return self._cache.entry(
            _ENTRY, self._inputs(epoch), lambda out: self._make(epoch).save(out)
        )

    def _inputs(self, epoch: int) -> object:
        settings = epoch, self._per_image, self._simple_per_image, self._seed, self._limit
        code = sys.modules[__name__], questions_code, gqa_programs, gqa_vocab
        return self._train_digest, self._files, settings, code

    def _make(self, epoch: int) -> QuestionTable:
        logger.info("Generating questions for epoch %d", epoch + 1)
        parts = [self._train.examples()]
        if epoch > 0 and self._per_image:
            real = (each for each in parts[0] if not each.id.startswith("generated-"))
            parts = [real, self._generate(self._per_image, None, step_seed(self._seed, epoch, 0))]
        seed = step_seed(self._seed, epoch, 1)
        parts.append(self._generate(self._simple_per_image, SIMPLE_TYPES, seed))
        table = QuestionTable.of(chain.from_iterable(parts))
        if self._limit is None or len(table) <= self._limit:
            return table
        return table.select(np.linspace(0, len(table) - 1, self._limit, dtype=np.int64))

    def _generate(
        self, per_image: int, weights: Mapping[str, float] | None, seed: int
    ) -> Iterator[Example]:
        if not per_image:
            return
        generator = Generator(self._statistics, seed, weights=weights)
        graphs = graphs_of(self._files, self._images)
        for image_id, graph in progress(graphs, "Generating", len(self._images), logger):
            for number, draft in enumerate(islice(generator.drafts(graph), per_image)):
                [text] = draft.wordings(1)
                yield Example(f"generated-{seed}-{image_id}-{number}", image_id, text, draft.answer)

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics.count(graphs_of(self._files, self._images))

    @cached_property
    def _train_digest(self) -> str:
        return self._train.digest()
