"""The images of a data folder, seen one at a time as they were when the run predicted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gqa_data import DataError, DataFolder, Regions, SceneGraph
from gqa_knowledge import Knowledge

from gqa_challenge.ask.graph_file import find_graph
from gqa_challenge.ask.scene import Scene, knowledge_of
from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError
from gqa_challenge.plan import check_sight
from gqa_challenge.questions import question_table
from gqa_challenge.run import Run
from gqa_challenge.voice import Voice


class Gallery:
    """Detectors and features read the one image. Counted words cannot, as their threshold
    depends on the whole split: they come from the cache that training filled.

    `splits` are searched in turn for an image's annotations or questions. `graphs` stands in for
    their scene graph files, for a caller that has read them already.
    """

    def __init__(
        self,
        run: Run,
        data: DataFolder,
        cache: Cache,
        splits: Sequence[str],
        graphs: Mapping[str, SceneGraph] | None = None,
    ) -> None:
        check_sight(run.plan.sight, data, [])
        self.run, self.data, self.cache, self.splits = run, data, cache, splits
        self._graphs = graphs
        self._counted: dict[str, Knowledge | None] = {}

    def scene(self, image_id: str) -> Scene:
        run, sight = self.run, self.run.plan.sight
        graph, knowledge, regions = None, None, None
        if run.detectors is not None:
            [found] = run.detectors.detect(self.data, [image_id])
            graph = found.graph if sight.knowledge == "detected" else None
            regions = found.regions if sight.regions == "detector" else None
        if sight.regions == "gqa":
            regions = self._features(image_id)
        if sight.knowledge == "ground-truth":
            graph = self._annotations(image_id)
        if graph is not None:
            knowledge = knowledge_of(run, image_id, graph)
        elif sight.knowledge == "statistical":
            knowledge = self._words(image_id)
        elif sight.knowledge == "none":
            self._require_asked_about(image_id)
        return Scene(image_id, knowledge, regions, graph, self.photo(image_id))

    def photo(self, image_id: str) -> Path | None:
        """Most runs need no photo, so a folder may have few or none."""
        with suppress(DataError):
            return self.data.photo(image_id)
        return None

    def _features(self, image_id: str) -> Regions:
        with self.data.object_features() as features:
            return features[image_id]

    def _annotations(self, image_id: str) -> SceneGraph:
        if self._graphs is not None and image_id in self._graphs:
            return self._graphs[image_id]
        for file in dict.fromkeys(map(self.data.scene_graphs_file, self.splits)):
            if file and (graph := find_graph(file, image_id)):
                return graph
        raise self._absent("scene graph of", image_id)

    def _words(self, image_id: str) -> Knowledge:
        for split in self.splits:
            if split not in self._counted:
                check_sight(self.run.plan.sight, self.data, [split])
                sources = self.run.sources(self.data, self.cache, Voice())
                self._counted[split] = sources.knowledge([split], [image_id])
            if (knowledge := self._counted[split]) and image_id in knowledge:
                return knowledge
        raise self._absent("question about", image_id)

    def _require_asked_about(self, image_id: str) -> None:
        """A run that sees nothing would answer for a mistyped id too."""
        files = map(self.data.question_files, self.splits)
        if not any(image_id in question_table(f, self.cache, False).image_ids for f in files):
            raise self._absent("question about", image_id)

    def _absent(self, what: str, image_id: str) -> RunError:
        return RunError(
            f"{self.data.root} has no {what} image {image_id[:80]!r} in "
            f"{', '.join(self.splits)}; check the id, or name its split with --split"
        )
