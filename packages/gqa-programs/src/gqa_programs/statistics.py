"""Counts over training graphs and questions: what is usual, and so what is plausible.

They also learn what the ontology lacks:

- A name joins a category if training programs refer to its objects by that category.
- A name is a place or a room if a training program or its answer says so.
- An object without any category takes one from its edges: what is worn is clothing.

An unreadable training program is counted and treated as absent. Statistics of format 1 learn none
of this, and keep their answers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from gqa_data import Example, Question, SceneGraph, open_artifact, save_artifact
from gqa_vocab import Ontology
from msgspec.structs import replace

from gqa_programs.errors import ProgramError
from gqa_programs.index import GraphIndex
from gqa_programs.lexicon import SCENE, LearnedWords, Lexicon
from gqa_programs.program import training_programs
from gqa_programs.word_learning import WordLearner

_KIND = "gqa-program-statistics"
_VERSION = 2
_MAX_COMPANIONS = 50  # distinct names of one image whose pairs are counted

Counts = dict[str, int]


class Statistics(msgspec.Struct, frozen=True):
    """Counts of training data. Names are singular, except in `spellings` and `answers`."""

    images: int = 0
    names: Counts = {}
    """Name -> objects."""
    spellings: Counts = {}
    """Name as it is written, singular or plural -> objects."""
    companions: dict[str, Counts] = {}
    """Name -> another name -> images with both."""
    attributes: dict[str, Counts] = {}
    """Name -> attribute -> objects. The name `scene` has the weather and the location."""
    relations: dict[str, dict[str, Counts]] = {}
    """Predicate -> subject -> object -> edges. Left and right are left out: any pair has them."""
    answers: Counts = {}
    """Answer -> questions."""
    words: LearnedWords = msgspec.field(default_factory=LearnedWords)
    """The categories, places and rooms that the data shows and the ontology lacks."""
    literal: bool = False
    """Whether the executor reads programs word for word, as it does with files of format 1."""

    @classmethod
    def count(
        cls,
        graphs: Iterable[tuple[str, SceneGraph]],
        questions: Iterable[Question | Example] = (),
        ontology: Ontology | None = None,
    ) -> Self:
        """Counts in one pass. Give training data only, because the executor's priors use it."""
        lexicon = Lexicon(ontology)
        learner = WordLearner(lexicon)
        answers: Counter[str] = Counter()
        for question, program in training_programs(map(_as_question, questions)):
            if question.answer:
                answers[question.answer] += 1
            if program:
                learner.add_question(question.image_id, program, question.answer)

        counter = _GraphCounter()
        for image_id, graph in graphs:
            index = GraphIndex(graph, lexicon)
            counter.add(index)
            learner.add_graph(image_id, index)
        return cls(
            images=counter.images,
            names=dict(counter.names),
            spellings=dict(counter.spellings),
            companions=msgspec.to_builtins(counter.companions),
            attributes=msgspec.to_builtins(counter.attributes),
            relations=msgspec.to_builtins(counter.relations),
            answers=dict(answers),
            words=learner.learned(counter.names, counter.relations),
        )

    def save(self, path: str | Path) -> None:
        counts = np.frombuffer(msgspec.json.encode(self), dtype=np.uint8)
        save_artifact(path, _KIND, _VERSION, {"counts": counts}, {"images": self.images})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        artifact = open_artifact(path, _KIND, _VERSION, oldest=1)
        try:
            statistics = msgspec.json.decode(artifact.arrays["counts"].tobytes(), type=cls)
        except (KeyError, msgspec.DecodeError) as error:
            raise ProgramError(f"{path}: is damaged ({error}); count it again") from error
        return replace(statistics, literal=True) if artifact.version == 1 else statistics


class _GraphCounter:
    """Counts graphs. The fields are those of `Statistics`."""

    def __init__(self) -> None:
        self.images = 0
        self.names: Counter[str] = Counter()
        self.spellings: Counter[str] = Counter()
        self.companions: dict[str, Counter[str]] = defaultdict(Counter)
        self.attributes: dict[str, Counter[str]] = defaultdict(Counter)
        self.relations: dict[str, dict[str, Counts]] = defaultdict(lambda: defaultdict(Counter))

    def add(self, index: GraphIndex) -> None:
        singulars = [name.singular for name in index.names]
        self.images += 1
        self.names.update(singulars)
        self.spellings.update([name.text for name in index.names])

        distinct = list(dict.fromkeys(singulars))[:_MAX_COMPANIONS]
        for name, other in permutations(distinct, 2):
            self.companions[name][other] += 1

        for name, stated in zip(singulars, index.stated, strict=True):
            for attribute in stated:
                self.attributes[name][attribute] += 1
        for value in (index.graph.weather, index.graph.location):
            if value:
                self.attributes[SCENE][value] += 1

        for subject, label, target in index.edges:
            predicate = index.lexicon.predicate(label)
            if predicate.meaning not in ("left", "right"):
                self.relations[predicate.text][singulars[subject]][singulars[target]] += 1


def _as_question(question: Question | Example) -> Question:
    if isinstance(question, Question):
        return question
    return Question(question.id, question.image_id, question.question, question.answer)
