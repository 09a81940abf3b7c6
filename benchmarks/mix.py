"""Fits the default weights of the laptop run's mix, and measures the mix on testdev.

    python benchmarks/mix.py fit RUN
    python benchmarks/mix.py score RUN [--half odd] [--images N] [--shuffled] [--other-questions]

RUN is a run of `--config laptop`. `fit` reads only the even half of testdev.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gqa_parser
import msgspec
import tomli_w
import tyro
from gqa_challenge import Ensemble, Prediction, Query, Run, Scene
from gqa_challenge.answerers.base import Answerer
from gqa_challenge.answerers.ensemble import EnsembleTrace
from gqa_challenge.answerers.facts import FACTS, FactsAnswerer
from gqa_challenge.answerers.mix import FittedWeights, LogLinearPooling, form_features
from gqa_challenge.answerers.mix_weights import (
    DEFAULTS_FILE,
    DefaultWeights,
    MixExample,
    default_mix,
    fit_weights,
)
from gqa_challenge.answerers.programs import ProgramAnswerer
from gqa_challenge.data.questions import TESTDEV, question_table
from gqa_challenge.run.scores import caveat
from gqa_data import SceneGraph
from gqa_eval import image_half
from gqa_eval.halves import Half

HEADER = """\
# Written by `python benchmarks/mix.py fit`, from the even half of GQA's testdev_balanced.
# The weights of `any` hold for every question, and those of its kind are added to them.

"""


class Image(NamedTuple):
    scene: Scene
    questions: list[str]
    answers: list[str]


class Answered(NamedTuple):
    prediction: Prediction
    answer: str  # the true one

    @property
    def kind(self) -> str | None:
        return self.prediction.kind

    @property
    def members(self) -> dict[str, Prediction]:
        assert isinstance(self.prediction.trace, EnsembleTrace)
        return self.prediction.trace.members


class Remembered:
    """Lets an answerer that ignores the other questions answer each question only once."""

    def __init__(self, answerer: Answerer) -> None:
        self.answerer = answerer
        self.known: dict[tuple[str, str], Prediction] = {}

    def answer(
        self, queries: Iterable[Query], *, top: int | None = 1, explain: bool = False
    ) -> Iterator[list[Prediction]]:
        for query in queries:
            keys = [(query.scene.image_id, question) for question in query.questions]
            if not all(key in self.known for key in keys):
                [predictions] = self.answerer.answer([query], top=top)
                self.known.update(zip(keys, predictions, strict=True))
            yield [self.known[key] for key in keys]


def remembering(run: Run) -> Ensemble:
    """Returns the run's mix, for passes that differ only in the other questions."""
    assert isinstance(run.answerer, Ensemble)
    members = {
        name: member if name == FACTS else Remembered(member)
        for name, member in run.answerer.members.items()
    }
    return Ensemble(members, run.mix)


def read_testdev(run: Run, half: Half | None, data: Path | None = None) -> list[Image]:
    """Returns the images of one half of testdev, or of both, as the run sees them."""
    store = run.images(data)
    table = question_table(store.data.question_files(TESTDEV), store.cache)
    scenes = run.scenes(store, TESTDEV, table)
    return [
        Image(
            scenes.scene(image), table.texts(rows), [table.answers[a] for a in table.answer[rows]]
        )
        for image, rows in table.by_image.items()
        if half in (None, image_half(image))
    ]


def answer_all(answerer: Answerer, images: Sequence[Image]) -> list[Answered]:
    queries = (Query(image.scene, image.questions, must_answer=True) for image in images)
    answered: list[Answered] = []
    for image, predictions in zip(images, answerer.answer(queries), strict=True):
        answered += map(Answered, map(_without_graphs, predictions), image.answers)
    return answered


def accuracy(answered: Iterable[Answered]) -> float:
    right = [each.prediction.answer == each.answer for each in answered]
    return 100 * sum(right) / len(right)


def without_photos(run: Run, images: Sequence[Image]) -> tuple[dict[str, Answerer], list[Image]]:
    """Returns the members and the scenes of a run that has no detector, and so no ranker."""
    programs = run.answerers["programs"]
    assert isinstance(programs, ProgramAnswerer)
    trained = programs.parser
    parser = gqa_parser.Answerer(trained.parser, trained.statistics)
    scenes = (replace(image.scene, graph=SceneGraph(1, 1), photo=None) for image in images)
    blind = [image._replace(scene=scene) for image, scene in zip(images, scenes, strict=True)]
    return {"programs": ProgramAnswerer(parser), FACTS: FactsAnswerer(parser)}, blind


def mix_examples(
    mix: LogLinearPooling, answered: Iterable[Answered], names: Sequence[str]
) -> list[MixExample]:
    """Returns the questions that all of these members answer."""
    examples = []
    for each in answered:
        members = {name: each.members[name] for name in names}
        if all(member.probabilities and member.confidence for member in members.values()):
            examples.append(
                MixExample(mix.candidate_features(members), str(each.kind), each.answer)
            )
    return examples


def fit(run: Path, /) -> None:
    """Fit the weights on the even half, and write them into the package."""
    trained = Run.load(run).with_other_questions()
    mix = replace(default_mix(trained.plan), fitted=[])
    images = read_testdev(trained, "even")

    def fitted(answered: list[Answered], *names: str) -> FittedWeights:
        return fit_weights(names, mix_examples(mix, answered, names))

    assert isinstance(trained.answerer, Ensemble)
    seeing = answer_all(Ensemble(trained.answerer.members, mix), images)
    members, blind_images = without_photos(trained, images)
    blind = answer_all(Ensemble(members, mix), blind_images)
    ordinary = mix_examples(mix, seeing, ("programs", "vlm"))
    for answers, features in (example.candidates for example in ordinary):
        features |= form_features(answers)
    weights = DefaultWeights(
        photo=fit_weights(("programs", "vlm"), ordinary),
        photo_and_facts=fitted(seeing, "programs", "vlm", FACTS),
        detections_and_facts=fitted(seeing, "programs", FACTS),
        facts=fitted(blind, "programs", FACTS),
    )
    DEFAULTS_FILE.write_text(HEADER + tomli_w.dumps(msgspec.to_builtins(weights)))
    print(f"Wrote {DEFAULTS_FILE}, from {len(seeing):,} questions.")


def score(
    run: Path,
    /,
    half: Half | None = None,
    images: int | None = None,
    shuffled: bool = False,
    other_questions: bool = False,
    data: Path | None = None,
) -> None:
    """Print the accuracy of each member and of the mix, by kind of question.

    Args:
        images: Use only the first images.
        shuffled: Ask each image's questions about the next image's photo.
        other_questions: Also read the other questions about each image.
    """
    trained = Run.load(run).with_other_questions() if other_questions else Run.load(run)
    chosen = read_testdev(trained, half, data)[:images]
    if shuffled:
        pairs = zip(chosen, [*chosen[1:], chosen[0]], strict=True)
        chosen = [image._replace(scene=other.scene) for image, other in pairs]
    answered = answer_all(trained.answerer, chosen)

    asked: Counter[str] = Counter()
    right: Counter[tuple[str, str]] = Counter()
    for each in answered:
        for kind in (each.kind or "not parsed", "all"):
            asked[kind] += 1
            for name, prediction in (each.members | {"mix": each.prediction}).items():
                right[kind, name] += prediction.answer == each.answer
    names = [*answered[0].members, "mix"]
    print(f"| Kind | Questions | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for kind, count in asked.most_common():
        cells = " | ".join(f"{100 * right[kind, name] / count:.2f}" for name in names)
        print(f"| {kind} | {count:,} | {cells} |")
    print(caveat(trained.plan, TESTDEV) or "", file=sys.stderr)


def _without_graphs(prediction: Prediction) -> Prediction:
    """Drops the members' traces, because a graph for each question would fill the memory."""
    if isinstance(prediction.trace, EnsembleTrace):
        for member in prediction.trace.members.values():
            member.trace = None
    return prediction


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"fit": fit, "score": score})
