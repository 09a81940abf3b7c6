"""The questions and the streams of each epoch of training."""

import numpy as np
import torch
from gqa_data import DataFolder
from gqa_engine import Cache, step_seed
from gqa_knowledge import Knowledge

from gqa_challenge.config.recipe import Recipe
from gqa_challenge.data.epoch_questions import EpochQuestions
from gqa_challenge.data.image_store import ImageStore
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.models.dataset import Dataset
from gqa_challenge.models.lexicon import Lexicon
from gqa_challenge.plan import Plan


class TrainingSet:
    """Its words, labels and answers make the lexicon, or extend the one that it is given."""

    def __init__(
        self, images: ImageStore, plan: Plan, train: QuestionTable, start: Lexicon | None
    ) -> None:
        self._images = images
        self._plan = plan
        assert plan.recipe is not None
        # All epochs at once, since the lexicon must hold all of their answers.
        epochs = max(plan.recipe.epochs, 1)
        self._tables = epoch_tables(images.data, images.cache, plan, train, epochs)
        self._regions = images.regions(train.image_ids)
        knowledge = self._streams(0)
        lexicon = Lexicon.of(self._tables, _labels(knowledge, train.image_ids))
        self.lexicon = start.extended(lexicon) if start else lexicon
        self._first = Dataset(self._tables[0], self.lexicon, knowledge, self._regions)

    def epoch(self, number: int) -> Dataset:
        if number == 0:
            return self._first
        return Dataset(self._tables[number], self.lexicon, self._streams(number), self._regions)

    def _streams(self, epoch: int) -> Knowledge | None:
        source = KNOWLEDGE[self._images.config.knowledge]
        seed = step_seed(self._plan.seed, epoch, 0)
        assert self._plan.recipe is not None
        strength = error_strength(self._plan.recipe, epoch)
        questions = self._tables[epoch]
        return source.training_streams(self._images, self._plan.train, questions, seed, strength)


def error_strength(recipe: Recipe, epoch: int) -> float:
    """Returns the strength of an epoch's simulated errors. The last epoch's is always 1.

    A network that meets all errors from its first step hardly learns to look a name up, because
    many of its questions then have no answer in the graph.
    """
    if not recipe.error_curriculum:
        return 1.0
    done = (epoch + 1) / max(recipe.epochs, 1)
    return float(np.interp(done, [0.25, 0.75], [0.0, 1.0]))


def epoch_tables(
    data: DataFolder, cache: Cache, plan: Plan, train: QuestionTable, epochs: int
) -> list[QuestionTable]:
    """Returns the questions of the first `epochs` epochs."""
    recipe = plan.recipe
    assert recipe is not None
    if plan.generation is None:
        return [train] * epochs
    questions = EpochQuestions(
        train,
        list(plan.train_graphs(data).values()),
        cache,
        per_image=plan.generation.per_image if recipe.fresh_questions else None,
        simple_per_image=round(plan.generation.per_image * recipe.simple_questions),
        seed=plan.seed,
        limit=plan.limit,
    )
    return questions.tables(epochs, workers=torch.get_num_threads())


def _labels(knowledge: Knowledge | None, image_ids: list[str]) -> list[str]:
    """Returns the labels of these images alone, as the knowledge may also cover held-out ones."""
    if knowledge is None:
        return []
    wanted = np.isin(knowledge.image_ids, image_ids)
    rows = [
        stream.labels[wanted.repeat(stream.counts)].ravel() for stream in knowledge.streams.values()
    ]
    return [knowledge.labels[label] for label in np.unique(np.concatenate(rows))]
