"""Collects one split's predictions, image by image, and reports their scores."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gqa_data import DataFolder, SceneGraph, iter_scene_graphs
from gqa_vocab import Vocabulary, build_vocabulary, clean_label

from gqa_detect.data.boxes import Bools, Floats, Ints, best_match
from gqa_detect.data.graphs import GraphEncoder, GraphPredictions, Triples
from gqa_detect.data.labels import LEFT, RIGHT, Labels, annotated_graphs, labels_in
from gqa_detect.errors import DetectError
from gqa_detect.evaluation import metrics
from gqa_detect.evaluation.metrics import RANKS, RecallAtK, match_graph, percent

Recalls = dict[str, float]  # by metric, such as "R@50" and "mR@50"


@dataclass(frozen=True)
class WithBaseline:
    """The detectors' figure, and the frequency prior's."""

    detectors: float | None
    prior: float | None


@dataclass(frozen=True)
class RowScores:
    """One kind of row in the predicted graphs, hypernyms aside."""

    per_image: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class DetectionScores:
    """Percentages. A figure is None, or a dict empty, where the source or data cannot give it."""

    split: str
    source: str
    images: int
    unscored_images: int  # annotated images that lack a photo, or a graph in the given files
    training_images: int | None  # how many of the scored ones were trained on, if that is known
    exposure: str  # held-out, out-of-fold, trained-on or unknown
    object_map: float | None
    box_recall: float | None  # true boxes that the graphs find at IoU 0.5, under any name
    box_recall_36: float | None  # the same for each graph's best 36 objects
    naming: WithBaseline
    attribute_map: WithBaseline
    graph_naming: float | None  # graphs' objects with the name of the true box that they overlap
    rows: dict[str, RowScores]
    recalls: dict[str, Recalls | None]  # by task: PredCls, prior, boosted prior, SGCls, SGDet
    recalls_without_left_right: dict[str, Recalls | None]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def table(self) -> str:
        exposure = {
            "held-out": "none of them a training image",
            "out-of-fold": f"{self.training_images} of them training images, read out of fold",
            "trained-on": f"{self.training_images} of them TRAINED ON: not a held-out score",
            "unknown": "which the graphs' generator may have trained on",
        }[self.exposure]
        lines = [f"{self.split}, from {self.source}: {self.images} images, {exposure}"]
        if self.unscored_images:
            lacking = "predicted graph" if self.source == "external" else "photo"
            lines.append(f"Not scored: {self.unscored_images} more with no {lacking}")
        figures = {
            "Object mAP@50": [self.object_map],
            "Box recall at IoU 0.5": [self.box_recall],
            "  by the best 36 an image": [self.box_recall_36],
            "Top-1 names, true boxes": [self.naming.detectors, self.naming.prior],
            "Top-1 names, in the graphs": [self.graph_naming],
            "Attribute mAP": [self.attribute_map.detectors, self.attribute_map.prior],
        }
        if self.rows:
            lines += ["", _line("", "predicted", "prior")]
            lines += [_line(k, *cells) for k, cells in figures.items() if cells[0] is not None]
            lines += ["", _line("Rows in the graphs", "an image", "precision", "recall")]
            lines += [_line(f"  {k}", *asdict(rows).values()) for k, rows in self.rows.items()]
        measures = [f"{name}@{rank}" for name in ("R", "mR") for rank in RANKS]
        for title, tasks in (
            ("All predicates", self.recalls),
            ("Without left and right", self.recalls_without_left_right),
        ):
            lines += ["", _line(title, *measures)]
            for task, recalls in tasks.items():
                label = f"  {task} + box rule" if task.endswith("prior") else task
                lines.append(_line(f"  {label}", *((recalls or {}).get(m) for m in measures)))
        return "\n".join(lines)


class Evaluator:
    """A source adds what it can predict of the images in `targets`; other figures stay None."""

    def __init__(
        self,
        graphs: Mapping[str, SceneGraph],
        labels: Labels,
        vocabulary: Vocabulary,
        merge_plurals: bool,
    ) -> None:
        if not graphs:
            raise DetectError("no image to score has an annotated object")
        if merge_plurals:
            vocabulary = _with_singulars(vocabulary, labels_in(graphs.values())[0], labels.names)
        self._encoder = GraphEncoder(labels, vocabulary, merge_plurals)
        self.targets = {i: self._encoder.targets(graph) for i, graph in graphs.items()}
        self._left_right, self._objects = labels.left_right, metrics.ObjectMAP()
        self._attributes = [metrics.AttributeMAP(len(labels.attributes)) for _ in range(2)]
        self._recalls: dict[str, tuple[RecallAtK, RecallAtK]] = defaultdict(
            lambda: (RecallAtK(), RecallAtK(labels.left_right))
        )
        self._counts: Counter[str] = Counter()
        self._rows: dict[str, Counter[str]] = defaultdict(Counter)

    def add_graph(self, image_id: str, graph: SceneGraph) -> None:
        """Everything that a finished graph can be scored on."""
        found = self._encoder.predictions(graph)
        self.add_objects(image_id, found.boxes, found.names, found.name_scores)
        triples = Triples(found.edges, found.edge_scores)
        self.add_triples("SGDet", image_id, found.boxes, found.names, triples)
        self.add_rows(image_id, found)

    def add_objects(self, image_id: str, boxes: Floats, names: Ints, scores: Floats) -> None:
        self._objects.add(boxes, names, scores, self.targets[image_id])

    def add_triples(
        self, task: str, image_id: str, boxes: Floats, names: Ints, triples: Triples
    ) -> None:
        for recall in self._recalls[task]:
            recall.add(boxes, names, triples, self.targets[image_id])

    def add_rows(self, image_id: str, found: GraphPredictions) -> None:
        """The rows that passed the thresholds."""
        target = self.targets[image_id]
        for kind, (_, correct, true) in match_graph(found, target, self._left_right).items():
            self._rows[kind].update(kept=len(correct), correct=int(correct.sum()), true=true)
        match = best_match(found.boxes, target.boxes)
        self._counts.update(
            boxes=len(target.boxes),
            recalled=int((best_match(target.boxes, found.boxes) >= 0).sum()),
            recalled_36=int((best_match(target.boxes, found.boxes[:36]) >= 0).sum()),
            located=int((match >= 0).sum()),
            located_named=int((found.names == target.names[match])[match >= 0].sum()),
        )

    def add_classes(
        self, image_id: str, shown: Bools, names: Sequence[Ints], attributes: Sequence[Floats]
    ) -> None:
        """Names and attribute probabilities of the true boxes: the source's, then the prior's.

        Only the boxes that are `shown` count.
        """
        target = self.targets[image_id]
        named, prior = (int((each == target.names)[shown].sum()) for each in names)
        self._counts.update(shown=int(shown.sum()), named=named, prior=prior)
        held = target.attributes[shown[target.attributes[:, 0]]]
        held[:, 0] = (shown.cumsum() - 1)[held[:, 0]]
        for metric, probs in zip(self._attributes, attributes, strict=True):
            metric.add(probs[shown], held)

    def scores(
        self, split: str, source: str, training_images: int | None, exposure: str
    ) -> DetectionScores:
        counts, images = self._counts, len(self.targets)
        rows = {}
        for kind, n in self._rows.items():
            shares = percent(n["correct"], n["kept"]), percent(n["correct"], n["true"])
            rows[kind] = RowScores(n["kept"] / images, *shares)
        return DetectionScores(
            split=split,
            source=source,
            images=images,
            unscored_images=0,
            training_images=training_images,
            exposure=exposure,
            object_map=self._objects.result() if rows else None,
            box_recall=percent(counts["recalled"], counts["boxes"]),
            box_recall_36=percent(counts["recalled_36"], counts["boxes"]),
            naming=WithBaseline(*(percent(counts[k], counts["shown"]) for k in ("named", "prior"))),
            attribute_map=WithBaseline(*(metric.result() for metric in self._attributes)),
            graph_naming=percent(counts["located_named"], counts["located"]),
            rows=rows,
            recalls={task: pair[0].result() for task, pair in self._recalls.items()},
            recalls_without_left_right={t: pair[1].result() for t, pair in self._recalls.items()},
        )


def score_scene_graphs(
    files: Sequence[str | Path],
    data: DataFolder,
    split: str = "val",
    *,
    image_ids: Collection[str] | None = None,
) -> DetectionScores:
    """Scores predicted graphs in GQA's form, on the split's annotated images that they cover."""
    true, found = dict(annotated_graphs(data, [split], image_ids)), {}
    for file in files:
        for image_id, graph in iter_scene_graphs(file):
            if image_id in found:
                raise DetectError(f"{file}: image {image_id} has a graph already; give each once")
            if image_id in true:
                found[image_id] = graph
    if not found:
        raise DetectError(f"no predicted graph is of an annotated image in {split}; check --split")
    names = labels_in([*found.values(), *(true[i] for i in found)])[0]
    labels = Labels([], [], [0, 0], [LEFT, RIGHT], [2, 0, 0, 0])
    vocabulary = _with_singulars(Vocabulary.empty(), names)
    evaluator = Evaluator({i: true[i] for i in found}, labels, vocabulary, merge_plurals=True)
    for image_id, graph in found.items():
        evaluator.add_graph(image_id, graph)
    scores = evaluator.scores(split, "external", None, "unknown")
    return replace(scores, unscored_images=len(true) - len(found))


def _with_singulars(
    known: Vocabulary, names: Iterable[str], classes: Iterable[str] = ()
) -> Vocabulary:
    """The vocabulary, also knowing the singulars of names that training never met."""
    if not (new := set(map(clean_label, names)) - known.objects.keys() - set(classes)):
        return known
    objects = build_vocabulary([*new, *known.objects], [], []).objects | known.objects
    return Vocabulary(objects, known.attributes, known.predicates, known.streams)


def _line(label: str, *cells: str | float | None) -> str:
    texts = ("-" if c is None else c if isinstance(c, str) else f"{c:.2f}" for c in cells)
    return f"{label:<30}" + "".join(f"{text:>10}" for text in texts)
