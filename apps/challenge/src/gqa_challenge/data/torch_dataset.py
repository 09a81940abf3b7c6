"""A PyTorch `Dataset` of photos, questions, answers and scene graphs, for your own training loop.

Dimensions: B questions, S words, N objects, A attributes of an object, E edges.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from gqa_data import DataFolder, SceneGraph, iter_scene_graphs, read_examples, read_photo
from gqa_graph import PaddedGraphs
from gqa_vocab import tokenize
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from gqa_challenge.errors import RunError

UNKNOWN = "<unknown>"  # id 0 of the words and of the labels; words are padded with it too
NO_ANSWER = -100  # which `F.cross_entropy` ignores


class Sample(NamedTuple):
    id: str
    image_id: str
    question: str
    answer: str | None
    photo: Any  # (3, height, width) uint8, or what `transform` makes of it; None without photos
    graph: SceneGraph | None


class Samples(NamedTuple):
    ids: list[str]
    words: Tensor  # (B, S) word ids
    word_mask: Tensor  # (B, S) True at real words
    answers: Tensor  # (B,) answer ids, or NO_ANSWER
    photos: list[Any]
    graphs: PaddedGraphs  # of label ids; `graphs.names >= 0` marks the real objects


@dataclass(frozen=True)
class Collate:
    """A `collate_fn`. Make it from the training set, and use that one for every split."""

    words: dict[str, int]
    labels: dict[str, int]
    answers: dict[str, int]

    @classmethod
    def of(cls, train: "GqaDataset") -> "Collate":
        def numbered(items: Iterable[str], *first: str) -> dict[str, int]:
            return {item: number for number, item in enumerate([*first, *sorted(set(items))])}

        objects = [item for graph in train.graphs.values() for item in graph.objects.values()]
        labels = (
            x for o in objects for x in (o.name, *o.attributes, *(r.name for r in o.relations))
        )
        return cls(
            numbered((word for q in train.questions for word in tokenize(q.question)), UNKNOWN),
            numbered(labels, UNKNOWN),
            numbered(q.answer for q in train.questions if q.answer is not None),
        )

    def __call__(self, samples: Sequence[Sample]) -> Samples:
        words = [[self.words.get(w, 0) for w in tokenize(s.question)] or [0] for s in samples]
        padded = pad_sequence([torch.tensor(ids) for ids in words], batch_first=True)
        mask = torch.arange(padded.shape[1]) < torch.tensor([len(ids) for ids in words])[:, None]
        answers = torch.tensor([self.answers.get(s.answer or "", NO_ANSWER) for s in samples])
        graphs = self._pad([s.graph or SceneGraph(1, 1) for s in samples])
        ids, photos = [s.id for s in samples], [s.photo for s in samples]
        return Samples(ids, padded, mask, answers, photos, graphs)

    def _pad(self, graphs: Sequence[SceneGraph]) -> PaddedGraphs:
        objects = [list(graph.objects.values()) for graph in graphs]
        size = len(graphs), max(1, *map(len, objects))
        most = max([1, *(len(item.attributes) for own in objects for item in own)])
        names, attributes = torch.full(size, -1), torch.full((*size, most), -1)
        boxes, edges = torch.zeros(*size, 4), []
        for b, (graph, own) in enumerate(zip(graphs, objects, strict=True)):
            node = {key: n for n, key in enumerate(graph.objects)}
            triples = [
                (n, self.labels.get(edge.name, 0), node[edge.object])
                for n, item in enumerate(own)
                for edge in item.relations
            ]
            edges.append(torch.tensor([*triples, (0, -1, 0)]))
            if own:
                slots = [[self.labels.get(a, 0) for a in item.attributes] for item in own]
                attributes[b, : len(own)] = torch.tensor(
                    [s + [-1] * (most - len(s)) for s in slots]
                )
                names[b, : len(own)] = torch.tensor([self.labels.get(o.name, 0) for o in own])
                extent = torch.tensor([graph.width, graph.height] * 2)
                boxes[b, : len(own)] = torch.tensor([item.xyxy for item in own]) / extent
        low = boxes[..., :2].clamp(0, 1)
        boxes = torch.cat([low, boxes[..., 2:].clamp(0, 1).maximum(low)], 2)
        return PaddedGraphs(names, boxes, attributes, pad_sequence(edges, True, -1))


class GqaDataset(Dataset[Sample]):
    """One split. Questions and graphs are held in memory, and photos are read when asked for.

    Args:
        scene_graphs: Files of graphs in GQA's form. The default is the split's true graphs, if any.
        photos: Whether to read photos. The default is to read them if the folder has any.
        transform: Applied to each photo.
    """

    def __init__(
        self,
        data: str | Path,
        split: str,
        *,
        scene_graphs: Sequence[str | Path] | str | Path | None = None,
        photos: bool | None = None,
        transform: Callable[[Tensor], Any] | None = None,
    ) -> None:
        self.data, self.transform = DataFolder(data), transform
        self.photos = self.data.has_photos if photos is None else photos
        self.questions = list(read_examples(self.data.question_files(split)))
        given = self.data.scene_graphs_file(split) or () if scene_graphs is None else scene_graphs
        files = [given] if isinstance(given, str | Path) else given
        images = {question.image_id for question in self.questions}
        self.graphs = {i: g for file in files for i, g in iter_scene_graphs(file) if i in images}
        if files and (absent := images - self.graphs.keys()):
            raise RunError(
                f"{len(absent):,} images of {split} have no graph, such as {min(absent)!r}"
            )

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: int) -> Sample:
        asked, photo = self.questions[index], None
        if self.photos:
            pixels = read_photo(self.data.photo(asked.image_id), upright=False)
            photo = torch.from_numpy(pixels).permute(2, 0, 1)
            photo = self.transform(photo) if self.transform else photo
        graph = self.graphs.get(asked.image_id)
        return Sample(asked.id, asked.image_id, asked.question, asked.answer, photo, graph)
