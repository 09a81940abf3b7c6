"""The paper's answerer: a trained network over an image's streams."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from gqa_data import Example
from gqa_knowledge import RegionStore, write_regions
from gqa_vocab import tokenize
from torch import Tensor

from gqa_challenge.answerers.base import Environment, Prediction, Query
from gqa_challenge.data.questions import QuestionTable
from gqa_challenge.data.scenes import Scene
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.errors import RunError
from gqa_challenge.models.dataset import REGIONS, Dataset
from gqa_challenge.models.model import Model, ModelOutput

_CHUNK = 32_768  # questions that are batched together
_NEGLIGIBLE = 1e-6  # a list of all answers leaves out those that are less likely


@dataclass(frozen=True)
class Row:
    """One row of a stream. Rows with equal labels may be merged: three dogs are then one row."""

    labels: tuple[str, ...]  # none for a region
    boxes: list[list[float]]  # x1, y1, x2, y2 within [0, 1]; none for a counted word
    merged: list[list[list[float]]] = field(default_factory=list)  # `boxes` of each further match

    @property
    def all_boxes(self) -> list[tuple[float, ...]]:
        """The boxes of all that the row stands for, each once."""
        matches = self.boxes, *self.merged
        return list(dict.fromkeys(tuple(box) for match in matches for box in match))


@dataclass(frozen=True)
class BranchTrace:
    """One branch's output. Attention is a list of steps, empty where the reasoner gives none."""

    logits: dict[str, float]  # its share of the logit of each listed answer
    word_attention: list[list[float]]  # over `AttentionTrace.words`
    row_attention: list[list[float]]  # over the rows of the stream that it is named after


@dataclass(frozen=True)
class AttentionTrace:
    """What the network read, and what each branch gave. A logit is the prior plus the branches'."""

    words: list[str]
    unseen_words: list[str]  # of the question; they reach the network as blanks
    unseen_labels: list[str]  # of the image, with a word that training never saw
    streams: dict[str, list[Row]]
    priors: dict[str, float]
    branches: dict[str, BranchTrace]


class NeuralAnswerer:
    def __init__(self, model: Model, environment: Environment) -> None:
        self.model = model
        self.lexicon = model.blueprint.lexicon
        self._predictor = Predictor(model, environment.hardware)

    def answer(
        self, queries: Iterable[Query], *, top: int | None = 1, explain: bool = False
    ) -> Iterator[list[Prediction]]:
        for chunk in _chunks(queries):
            predictions = self._answer_chunk(chunk, top, explain)
            for query in chunk:
                yield list(islice(predictions, len(query.questions)))

    def _answer_chunk(
        self, chunk: list[Query], top: int | None, explain: bool
    ) -> Iterator[Prediction]:
        """Yields a prediction for each question of the chunk, in order."""
        parts = [chunk]
        if chunk[0].scene.recount:  # each new question then has knowledge of its own
            parts = [
                [Query(query.scene.asked(text), [text])]
                for query in chunk
                for text in query.questions
            ]
        for part in parts:
            with self._dataset(part) as data:
                predictions = self._explain(data, top) if explain else self._predict(data, top)
            yield from (predictions[index] for index in range(len(predictions)))

    @contextmanager
    def _dataset(self, chunk: Sequence[Query]) -> Iterator[Dataset]:
        table = QuestionTable.of(
            Example("", query.scene.image_id, text) for query in chunk for text in query.questions
        )
        scene = chunk[0].scene
        with _region_store(scene) as regions:
            data = Dataset(table, self.lexicon, scene.knowledge, regions)
            if not set(data.counts) >= set(self.model.blueprint.streams):
                raise RunError("the scene was made for another run, which reads other streams")
            yield data

    def _predict(self, data: Dataset, top: int | None) -> dict[int, Prediction]:
        predictions: dict[int, Prediction] = {}
        for questions, output in self._predictor.outputs(data):
            ranked = map(Prediction, self._rank(output.logits, top))
            predictions.update(zip(questions.tolist(), ranked, strict=True))
        return predictions

    def _explain(self, data: Dataset, top: int | None) -> dict[int, Prediction]:
        predictions = {}
        for questions, output in self._predictor.outputs(data, attend=True):
            texts = data.questions.texts(questions)
            for place, probabilities in enumerate(self._rank(output.logits, top)):
                question = int(questions[place])
                streams = self._streams(data, int(data.questions.image[question]))
                trace = self._trace(texts[place], streams, list(probabilities), output, place)
                predictions[question] = Prediction(probabilities, trace=trace)
        return predictions

    def _rank(self, logits: Tensor, top: int | None) -> list[dict[str, float]]:
        """Returns each question's best answers, with their probabilities."""
        best, ids = self.model.best_answers(logits, top)
        answers = self.lexicon.answers
        if top is None:
            counts = (best >= _NEGLIGIBLE).sum(1).clamp(min=1).tolist()
        else:
            counts = [top] * len(best)
        longest = max(counts)
        rows = zip(ids[:, :longest].tolist(), best[:, :longest].tolist(), counts, strict=True)
        return [
            dict(zip(map(answers.__getitem__, row[:count]), probabilities, strict=False))
            for row, probabilities, count in rows
        ]

    def _streams(self, data: Dataset, image: int) -> dict[str, list[Row]]:
        """Returns the rows that the network reads of one image."""
        streams = {}
        for name in self.model.blueprint.streams:
            boxes = data.boxes(name, image).tolist()
            if name == REGIONS:
                streams[name] = [Row((), each) for each in boxes]
            elif data.knowledge is not None:
                rows = data.knowledge.streams[name].labels[data.rows(name, image)].tolist()
                labels = [tuple(map(data.knowledge.labels.__getitem__, row)) for row in rows]
                streams[name] = list(map(Row, labels, boxes))
        return streams

    def _trace(
        self,
        question: str,
        streams: dict[str, list[Row]],
        answers: list[str],
        output: ModelOutput,
        place: int,
    ) -> AttentionTrace:
        """Records what gave these answers to the question at `place` in its batch."""
        words = tokenize(question)
        ids = self.lexicon.answer_ids(answers).tolist()
        branches = {}
        for name, vote in output.votes.items():
            branches[name] = BranchTrace(
                logits=dict(zip(answers, vote.logits[place, ids].tolist(), strict=True)),
                word_attention=_steps(vote.word_attention, place, len(words)),
                row_attention=_steps(vote.row_attention, place, len(streams.get(name, ()))),
            )
        labels = [label for rows in streams.values() for row in rows for label in row.labels]
        return AttentionTrace(
            words=words,
            unseen_words=self._unseen(words),
            unseen_labels=self._unseen(labels),
            streams=streams,
            priors=dict(zip(answers, self.model.bias[ids].tolist(), strict=True)),
            branches=branches,
        )

    def _unseen(self, phrases: list[str]) -> list[str]:
        if self.model.pretrained:  # its text encoder reads any word
            return []
        word_ids = self.lexicon.word_ids
        return [phrase for phrase in dict.fromkeys(phrases) if not word_ids(tokenize(phrase)).all()]


def _chunks(queries: Iterable[Query]) -> Iterator[list[Query]]:
    """Groups consecutive queries whose rows lie in the same arrays."""
    chunk: list[Query] = []
    size = 0
    for query in queries:
        if chunk and (size >= _CHUNK or not _share_arrays(chunk[0].scene, query.scene)):
            yield chunk
            chunk = []
            size = 0
        chunk.append(query)
        size += len(query.questions)
    if chunk:
        yield chunk


def _share_arrays(one: Scene, other: Scene) -> bool:
    same_regions = one.region_store is other.region_store and one.regions is other.regions
    return same_regions and one.knowledge is other.knowledge


@contextmanager
def _region_store(scene: Scene) -> Iterator[RegionStore | None]:
    """Stores a single image's regions as training did, so that they are rounded alike."""
    if scene.regions is None:
        yield scene.region_store
        return
    with TemporaryDirectory() as scratch:
        write_regions(Path(scratch, REGIONS), [(scene.image_id, scene.regions)])
        yield RegionStore(Path(scratch, REGIONS))


def _steps(attention: Tensor | None, place: int, width: int) -> list[list[float]]:
    return [] if attention is None else attention[place, :, :width].tolist()
