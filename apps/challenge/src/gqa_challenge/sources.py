"""Knowledge and regions for some images, from whichever source a run uses. All of it is cached."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gqa_data import (
    DataFolder,
    Regions,
    SceneGraph,
    atomic_path,
    iter_scene_graphs,
    read_question_texts,
    write_scene_graphs,
)
from gqa_detect import Detectors
from gqa_knowledge import (
    FORMAT_VERSION,
    PAPER_THRESHOLD,
    Knowledge,
    RegionStore,
    RowLimits,
    WordCounts,
    count_words,
    graph_knowledge,
    merge,
    scaled_threshold,
    statistical_knowledge,
    write_regions,
)
from gqa_vocab import Vocabulary

from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError
from gqa_challenge.plan import Sight
from gqa_challenge.splits import counted_splits
from gqa_challenge.voice import Voice, size_text


@dataclass(frozen=True)
class Sources:
    data: DataFolder
    cache: Cache
    sight: Sight
    limits: RowLimits
    vocabulary: Vocabulary
    detectors: Detectors | None
    voice: Voice

    def knowledge(self, splits: Sequence[str], image_ids: Sequence[str]) -> Knowledge | None:
        if self.sight.knowledge == "detected":
            return self.from_graphs([self._detections(image_ids) / "graphs.json"])
        if self.sight.knowledge == "ground-truth":
            files = dict.fromkeys(self.data.scene_graphs_file(split) for split in splits)
            return self.from_graphs([file for file in files if file])
        if self.sight.counted:
            names = dict.fromkeys(c for s in splits for c in counted_splits(s, self.sight.counted))
            words = _one([self.from_words(name, self.data.question_files(name)) for name in names])
            if self.sight.counted == "all":  # only balanced files may pass an image over
                require_counted(words, image_ids, " and ".join(names))
            return words
        return None

    def regions(self, image_ids: Sequence[str]) -> RegionStore | None:
        if self.sight.regions == "off":
            return None
        if self.sight.regions == "detector":
            return RegionStore(self._detections(image_ids) / "regions")
        with self.data.object_features() as features:

            def build(path: Path) -> None:
                size = sum(map(features.count, image_ids)) * features.dim * 2
                self.voice.say(f"Caching regions of {len(image_ids):,} images: {size_text(size)}")
                require_space(path.parent, size, "--cache")
                regions = ((image, features[image]) for image in sorted(image_ids))
                write_regions(path, regions, progress=self.voice.bars)

            path = self.cache.path("regions", FORMAT_VERSION, features.files, sorted(image_ids))
            return RegionStore(self.cache.fill(path, build))

    def from_graphs(self, files: Sequence[Path]) -> Knowledge:
        def graphs() -> Iterator[tuple[str, SceneGraph]]:
            for file in files:
                yield from iter_scene_graphs(file)

        def build(path: Path) -> None:
            source = self.sight.knowledge
            graph_knowledge(graphs(), self.vocabulary, self.limits, source=source).save(path)

        path = self._knowledge_path(self.sight.knowledge, self.limits, *files)
        return Knowledge.load(self.cache.fill(path, build))

    def from_words(self, name: str, files: Sequence[Path]) -> Knowledge:
        def count(path: Path) -> None:
            count_words(read_question_texts(files), progress=self.voice.bars).save(path)

        def build(path: Path) -> None:
            counts = WordCounts.load(self.cache.fill(counted, count))
            threshold = self.sight.threshold
            if threshold is None:
                dense = self.sight.counted == "all"
                threshold = PAPER_THRESHOLD if dense else scaled_threshold(counts)
            statistical_knowledge(counts, self.vocabulary, threshold).save(path)

        counted = self.cache.path("counts.safetensors", FORMAT_VERSION, *files)
        path = self._knowledge_path(counted.parent.name, self.sight.counted, self.sight.threshold)
        knowledge = Knowledge.load(self.cache.fill(path, build))
        self.voice.say(
            f"Counted {name}: threshold {knowledge.meta['threshold']:.3g}, "
            f"{knowledge.meta['mean_words']:.1f} words kept an image"
        )
        return knowledge

    def _knowledge_path(self, *inputs: object) -> Path:
        vocabulary = self.vocabulary.to_dict()
        return self.cache.path("knowledge.safetensors", FORMAT_VERSION, vocabulary, *inputs)

    def _detections(self, image_ids: Sequence[str]) -> Path:
        """A folder with graphs.json, and the detector's own regions if the run reads those."""
        detectors, images = self.detectors, sorted(image_ids)
        assert detectors is not None
        own_regions = self.sight.regions == "detector"

        def build(path: Path) -> None:
            self.voice.say(f"Detecting in {len(images):,} images")
            graphs: list[tuple[str, SceneGraph]] = []
            found = detectors.detect(self.data, images, progress=self.voice.bars)

            def regions() -> Iterator[tuple[str, Regions]]:
                for detection in found:
                    graphs.append((detection.image_id, detection.graph))
                    yield detection.image_id, detection.regions

            with atomic_path(path) as folder:
                folder.mkdir()
                if own_regions:
                    write_regions(folder / "regions", regions())
                rest = ((detection.image_id, detection.graph) for detection in found)
                write_scene_graphs(folder / "graphs.json", graphs or rest)

        seen = image_inputs(self.data, detectors.source, images)
        inputs = FORMAT_VERSION, detectors.fingerprint, own_regions, images, seen
        return self.cache.fill(self.cache.path("detections", *inputs), build)


def image_inputs(data: DataFolder, source: str, image_ids: Sequence[str]) -> object:
    """What a detector looks at, in a form that can be fingerprinted without reading it all."""
    if source == "regions":
        with data.object_features() as features:
            return features.files
    return [(s.st_size, s.st_mtime_ns) for s in (data.photo(i).stat() for i in image_ids)]


def require_counted(words: Knowledge, image_ids: Sequence[str], counted: str) -> None:
    if absent := [image for image in image_ids if image not in words]:
        raise RunError(
            f"{counted} has no question about {len(absent):,} of the images, such as "
            f"{absent[0]!r}; a shard may be missing, or the files are not of one split"
        )


def require_space(folder: Path, size: int, flag: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise RunError(
            f"{folder} needs {size_text(size)}, and its disk has {size_text(free)} free; "
            f"make room or choose another {flag}"
        )


def _one(parts: list[Knowledge]) -> Knowledge:
    return parts[0] if len(parts) == 1 else merge(parts)
