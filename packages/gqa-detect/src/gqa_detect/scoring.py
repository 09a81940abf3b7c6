"""Scores detectors against a split's true graphs."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from gqa_data import DataFolder
from gqa_vocab import Vocabulary, build_vocabulary, clean_label
from tqdm import tqdm

from gqa_detect.baselines import commonest_name, prior_attributes, prior_triples
from gqa_detect.boxes import best_match
from gqa_detect.detectors import Detectors
from gqa_detect.errors import DetectError
from gqa_detect.facts import Facts, GraphEncoder
from gqa_detect.graphs import annotated_graphs
from gqa_detect.inference import Inference, Objects, Triples
from gqa_detect.labels import labels_in
from gqa_detect.matching import KINDS, judge
from gqa_detect.metrics import AttributePrecision, ObjectPrecision, TripleRecall, percent
from gqa_detect.scores import DetectionScores, Rows, Versus
from gqa_detect.selection import guess
from gqa_detect.sights import Sight


def score_detectors(
    detectors: Detectors,
    data: DataFolder,
    split: str = "val",
    *,
    image_ids: Collection[str] | None = None,
    progress: bool = False,
) -> DetectionScores:
    """Scores on the split's annotated images, or on `image_ids` among them."""
    vocabulary = _with_names_of(detectors, data, split, image_ids)
    encode = GraphEncoder(detectors.labels, vocabulary, detectors.settings.merge_plurals)
    truths = {i: encode(i, graph) for i, graph in annotated_graphs(data, [split], image_ids)}
    if not truths:
        raise DetectError(f"no image to score in {split} has an annotated object")
    sights = None if detectors.source == "boxes" else detectors.sights(data, list(truths))
    tally = _Tally(detectors)
    for image_id, truth in tqdm(truths.items(), "Scoring", unit=" images", disable=not progress):
        heads, sight = detectors.heads_for(image_id), next(sights) if sights else None
        tally.add_true_boxes(heads, sight, truth)
        if sight is not None:
            tally.add_detections(heads, sight, truth)
    return tally.scores(split, len(truths), len(detectors.trained_on & truths.keys()))


def _with_names_of(
    detectors: Detectors, data: DataFolder, split: str, image_ids: Collection[str] | None
) -> Vocabulary:
    """The detectors' vocabulary, knowing the singulars of names that training never met."""
    known = detectors.vocabulary
    if not detectors.settings.merge_plurals:
        return known
    names, _, _ = labels_in(graph for _, graph in annotated_graphs(data, [split], image_ids))
    new = set(map(clean_label, names)) - known.objects.keys() - set(detectors.labels.names)
    if not new:
        return known
    objects = build_vocabulary([*new, *known.objects], [], []).objects | known.objects
    return Vocabulary(objects, known.attributes, known.predicates, known.streams)


class _Tally:
    """Every measure's running state."""

    def __init__(self, detectors: Detectors) -> None:
        self._detectors = detectors
        labels = detectors.labels
        self._objects = ObjectPrecision()
        self._attributes = [AttributePrecision(len(labels.attributes)) for _ in range(2)]
        self._recalls: dict[str, tuple[TripleRecall, TripleRecall]] = defaultdict(
            lambda: (TripleRecall(), TripleRecall(labels.left_right))
        )
        self._counts: Counter[str] = Counter()
        self._commonest: dict[Inference, int] = {}

    def add_true_boxes(self, heads: Inference, sight: Sight | None, truth: Facts) -> None:
        """The tasks that are given the boxes: PredCls, SGCls, naming and attributes."""
        count = len(truth.names)
        given = Objects(
            boxes=truth.boxes,
            names=np.minimum(truth.names, len(heads.labels.names)),
            scores=np.ones(count, np.float32),
            features=sight.features_at(truth.boxes) if sight else np.zeros((count, 0), np.float32),
            sight=sight,
        )
        self._add_triples("PredCls", given, heads.relate([given])[0], truth)
        for task, boosted in (("prior", False), ("boosted prior", True)):
            self._add_triples(task, given, prior_triples(heads, given, boosted), truth)
        if sight is None:
            return
        if sight.view is None:
            ((names, scores),) = heads.name([given.features], [given.boxes])
            shown = best_match(truth.boxes, sight.boxes) >= 0
        else:
            chances = sight.view.classify(truth.boxes * sight.extent)
            names, scores, shown = chances.argmax(1), chances.max(1), np.ones(count, np.bool_)
        named = replace(given, names=names, scores=scores)
        self._add_triples("SGCls", named, heads.relate([named])[0], truth)

        if heads not in self._commonest:
            self._commonest[heads] = commonest_name(heads)
        self._counts.update(
            shown=int(shown.sum()),
            named=int((names == truth.names)[shown].sum()),
            commonest=int((truth.names[shown] == self._commonest[heads]).sum()),
        )
        held = truth.attributes[shown[truth.attributes[:, 0]]]
        held[:, 0] = (shown.cumsum() - 1)[held[:, 0]]
        predicted = heads.describe([given])[0], prior_attributes(heads, given.names)
        for measure, probabilities in zip(self._attributes, predicted, strict=True):
            measure.add(probabilities[shown], held)

    def add_detections(self, heads: Inference, sight: Sight, truth: Facts) -> None:
        """The tasks that are given nothing: mAP and SGDet, then the thresholded graph's rows."""
        settings = self._detectors.settings
        (found,) = heads.find([sight], settings.min_score, settings.max_objects)
        self._objects.add(found.boxes, found.names, found.scores, truth)
        self._add_triples("SGDet", found, heads.relate([found], settings.max_paired)[0], truth)

        (graph,) = guess(heads, [sight], self._detectors.thresholds, settings)
        for kind, rows in judge(graph, truth, heads.labels.left_right).items():
            self._counts[f"{kind} kept"] += len(rows.correct)
            self._counts[f"{kind} correct"] += int(rows.correct.sum())
            self._counts[f"{kind} true"] += rows.true
        match = best_match(graph.boxes, truth.boxes)
        self._counts["located"] += int((match >= 0).sum())
        self._counts["located named"] += int((graph.names == truth.names[match])[match >= 0].sum())

    def scores(self, split: str, images: int, training_images: int) -> DetectionScores:
        source, counts = self._detectors.source, self._counts
        exposure = "out-of-fold" if source == "regions" else "trained-on"
        rows = {
            kind: Rows(
                per_image=counts[f"{kind} kept"] / images,
                precision=percent(counts[f"{kind} correct"], counts[f"{kind} kept"]),
                recall=percent(counts[f"{kind} correct"], counts[f"{kind} true"]),
            )
            for kind in KINDS
        }
        return DetectionScores(
            split=split,
            source=source,
            images=images,
            training_images=training_images,
            exposure=exposure if training_images else "held-out",
            object_map=None if source == "boxes" else self._objects.result(),
            naming=Versus(*(percent(counts[k], counts["shown"]) for k in ("named", "commonest"))),
            attribute_map=Versus(*(measure.result() for measure in self._attributes)),
            graph_naming=percent(counts["located named"], counts["located"]),
            rows={} if source == "boxes" else rows,
            recalls={task: pair[0].result() for task, pair in self._recalls.items()},
            recalls_without_left_right={t: pair[1].result() for t, pair in self._recalls.items()},
        )

    def _add_triples(self, task: str, objects: Objects, triples: Triples, truth: Facts) -> None:
        for recall in self._recalls[task]:
            recall.add(objects, triples, truth)
