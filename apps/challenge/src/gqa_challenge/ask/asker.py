"""Puts one question to a run, by the same path that predicts a whole split."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gqa_data import MAX_QUESTION_CHARS, Example, SceneGraph, read_photo
from gqa_knowledge import RegionStore, write_regions
from gqa_vocab import is_word, tokenize
from torch import Tensor

from gqa_challenge.ask.gallery import Gallery
from gqa_challenge.ask.graph_file import read_graph
from gqa_challenge.ask.reply import Answer, Branch, Reply, Row
from gqa_challenge.ask.rules import require_graphs, require_photos
from gqa_challenge.ask.scene import Scene, knowledge_of
from gqa_challenge.batch import REGIONS
from gqa_challenge.cache import Cache, default_cache
from gqa_challenge.dataset import Dataset
from gqa_challenge.errors import RunError
from gqa_challenge.predictor import Predictor
from gqa_challenge.questions import QuestionTable
from gqa_challenge.run import Run


class Asker:
    """`photo`, `graph` and `image` each give a scene, and `ask` answers a question about it."""

    def __init__(self, run: Run, cache: Path | None = None) -> None:
        self.run, self.cache = run, Cache(cache or default_cache())
        self._predictor = Predictor(run.model, run.hardware)

    def photo(self, path: Path | str) -> Scene:
        """A photo of your own, turned upright and read by the run's Detectron2 detector."""
        require_photos(self.run)
        path, sight = Path(path), self.run.plan.sight
        pixels = read_photo(path, upright=True)
        assert self.run.detectors is not None
        found = self.run.detectors.detect_photo(pixels)
        graph = found.graph if sight.knowledge == "detected" else None
        knowledge = knowledge_of(self.run, path.name, graph) if graph else None
        regions = found.regions if sight.regions == "detector" else None
        return Scene(path.name, knowledge, regions, graph, path, upright=True)

    def graph(self, graph: SceneGraph | Path | str, image_id: str | None = None) -> Scene:
        """A scene graph, or a file of one. `image_id` chooses from a file of several."""
        require_graphs(self.run)
        if not isinstance(graph, SceneGraph):
            image_id, graph = read_graph(Path(graph), image_id)
        image_id = image_id or "graph"
        return Scene(image_id, knowledge_of(self.run, image_id, graph), graph=graph)

    def image(
        self, image_id: str, data: Path | str | None = None, split: str | None = None
    ) -> Scene:
        """An image of a data folder: by default of the run's own folder and splits."""
        plan, folder = self.run.plan, self.run.data(Path(data) if data else None, self.cache)
        own = dict.fromkeys([plan.val, plan.test, *plan.train])
        splits = [split] if split else list(filter(folder.has_split, own)) or [plan.val]
        return Gallery(self.run, folder, self.cache, splits).scene(image_id)

    def ask(self, scene: Scene, question: str, top: int = 5) -> Reply:
        """The `top` best answers, with every branch's vote and attention."""
        words = question_words(question)
        if top < 1:
            raise RunError(f"--top must be 1 or more, not {top}")
        plan, model, lexicon = self.run.plan, self.run.model, self.run.lexicon
        table = QuestionTable.of([Example("asked", scene.image_id, question)])
        with self._region_store(scene) as regions:
            data = Dataset(table, lexicon, scene.knowledge, regions)
            if set(data.counts) != set(model.blueprint.streams):
                raise RunError(f"the scene was made for another run than {self.run.folder}")
            [(_, verdict)] = self._predictor.verdicts(data, attend=True)
            streams = _streams(data, scene)

        logits = verdict.logits[0].float().cpu()
        best = logits.argsort(descending=True, stable=True)[:top].tolist()
        probabilities, priors = model.probabilities(logits).tolist(), model.bias.tolist()
        branches = {
            name: Branch(
                vote.logits[0, best].tolist(),
                _steps(vote.word_attention, len(words)),
                _steps(vote.row_attention, len(streams.get(name, ()))),
            )
            for name, vote in verdict.votes.items()
        }
        labels = [label for rows in streams.values() for row in rows for label in row.labels]
        return Reply(
            image=scene.image_id,
            question=question,
            setting=str(plan),
            toy=plan.toy,
            answers=[Answer(lexicon.answers[i], probabilities[i], priors[i]) for i in best],
            words=words,
            unseen_words=self._unseen(words),
            unseen_labels=self._unseen(labels),
            streams=streams,
            branches=branches,
        )

    def _unseen(self, phrases: list[str]) -> list[str]:
        known = self.run.lexicon.word_ids
        return [phrase for phrase in dict.fromkeys(phrases) if not known(tokenize(phrase)).all()]

    @contextmanager
    def _region_store(self, scene: Scene) -> Iterator[RegionStore | None]:
        """Stored as in training, and so rounded alike; nothing of a user's photo is kept."""
        shape = self.run.model.blueprint.streams.get(REGIONS)
        if scene.regions is None or shape is None:
            yield None
            return
        features = scene.regions.features
        if features.shape[1] != shape.features:
            raise RunError(
                f"image {scene.image_id!r} has features {features.shape[1]} wide, and "
                f"{self.run.folder} was trained on {shape.features}; give it its own data folder"
            )
        with TemporaryDirectory() as scratch:
            write_regions(Path(scratch, REGIONS), [(scene.image_id, scene.regions)])
            yield RegionStore(Path(scratch, REGIONS))


def question_words(question: str) -> list[str]:
    """The tokens of a question that can be asked."""
    if len(question) > MAX_QUESTION_CHARS:
        raise RunError(
            f"the question has {len(question):,} characters, and the limit is "
            f"{MAX_QUESTION_CHARS:,}; shorten it"
        )
    if any("\ud800" <= character <= "\udfff" for character in question):
        raise RunError("the question is not UTF-8 text; set the terminal's encoding to UTF-8")
    words = tokenize(question)
    if not any(map(is_word, words)):
        raise RunError("the question has no words; type one, such as: What color is the car?")
    return words


def _streams(data: Dataset, scene: Scene) -> dict[str, list[Row]]:
    streams = {}
    if knowledge := scene.knowledge:
        for name in knowledge.streams:
            labels, boxes = knowledge.rows(scene.image_id, name), data.boxes(name, 0).tolist()
            streams[name] = [Row(*row) for row in zip(labels, boxes, strict=True)]
    if data.regions is not None:
        streams[REGIONS] = [Row((), boxes) for boxes in data.boxes(REGIONS, 0).tolist()]
    return streams


def _steps(attention: Tensor | None, width: int) -> list[list[float]]:
    return [] if attention is None else attention[0, :, :width].tolist()
