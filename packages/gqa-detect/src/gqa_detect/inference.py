"""Runs one fold's heads over many images at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gqa_detect.boxes import Floats, Ints, all_pairs, suppress_duplicates
from gqa_detect.frequencies import pair_context
from gqa_detect.geometry import box_features, pair_features
from gqa_detect.heads import Heads, normalise
from gqa_detect.labels import Labels
from gqa_detect.reldn import Pairs
from gqa_detect.sights import Sight

Scalar = TypeVar("Scalar", bound=np.generic)

# Rows go through a head in tiles of one size. That bounds memory, and it keeps an image's result
# from depending on its batch, since a matrix product rounds differently at different shapes.
_REGION_TILE = {"cpu": 64, "cuda": 1024}
_PAIR_TILE = {"cpu": 1024, "cuda": 32768}


@dataclass(frozen=True)
class Objects:
    """Named boxes of one image, found or given. `sight` is None for boxes alone."""

    boxes: Floats
    names: Ints  # the index after the last name stands for any unknown one
    scores: Floats
    features: Floats
    sight: Sight | None


class Triples(NamedTuple):
    """Candidate edges of one image: each group's best predicate for each pair, unsorted."""

    edges: Ints  # (pairs, groups, 3): subject, object, predicate
    scores: Floats  # (pairs, groups): the product of the three's probabilities


class Inference:
    """Each method takes a list with an entry for each image, and returns another."""

    def __init__(
        self, heads: Heads, labels: Labels, rare_boost: float, device: torch.device
    ) -> None:
        self.heads, self.labels, self.device = heads, labels, device
        # Added to the predicates' logits. The likeliest predicate is nearly always a vague one,
        # such as "on"; rarity is measured against the commonest, left and right aside.
        self.boost = torch.zeros_like(heads.predicate_prior.rates)
        if len(rates := heads.predicate_prior.rates[labels.left_right :]):
            self.boost[labels.left_right :] = rare_boost * (rates.max() / rates).log()
        kind = "cuda" if device.type == "cuda" else "cpu"
        self._region_tile, self._pair_tile = _REGION_TILE[kind], _PAIR_TILE[kind]

    @torch.inference_mode()
    def name(
        self, features: Sequence[Floats], boxes: Sequence[Floats]
    ) -> list[tuple[Ints, Floats]]:
        """The likeliest name of each provided region, and its probability."""
        head = self.heads.names
        assert head is not None
        looks, places = self._send(features), self._send([box_features(b) for b in boxes])
        if not len(looks):
            return [(np.zeros(0, np.int64), np.zeros(0, np.float32))] * len(boxes)

        def run(rows: Tensor) -> Sequence[Tensor]:
            best = head(normalise(looks[rows]), places[rows]).softmax(1)[:, :-1].max(1)
            return best.indices, best.values

        names, scores = self._in_tiles(run, len(looks), self._region_tile)
        return list(zip(_parts(names, boxes), _parts(scores, boxes), strict=True))

    def find(self, sights: Sequence[Sight], min_score: float, limit: int) -> list[Objects]:
        """Each image's objects, best first, with duplicates suppressed."""
        if self.heads.names is None:
            named = [(s.view.labels, s.view.scores) for s in sights if s.view is not None]
        else:
            named = self.name([s.regions.features for s in sights], [s.boxes for s in sights])
        found = []
        for sight, (names, scores) in zip(sights, named, strict=True):
            boxes = sight.boxes
            order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= min_score)]
            kept = order[suppress_duplicates(boxes[order], names[order], limit)]
            features = sight.features[kept]
            found.append(Objects(boxes[kept], names[kept], scores[kept], features, sight))
        return found

    @torch.inference_mode()
    def describe(self, images: Sequence[Objects]) -> list[Floats]:
        """(objects, attributes) probabilities."""
        head = self.heads.attributes
        if head is None:
            return [np.zeros((len(image.names), 0), np.float32) for image in images]
        looks = self._send([image.features for image in images])
        places = self._send([box_features(image.boxes) for image in images])
        names = self._send([image.names for image in images])

        def run(rows: Tensor) -> Sequence[Tensor]:
            evidence = self.heads.attribute_prior.evidence(names[rows])
            return [head(normalise(looks[rows]), places[rows], evidence).sigmoid()]

        if not len(names):
            return [np.zeros((0, len(self.labels.attributes)), np.float32) for _ in images]
        (probabilities,) = self._in_tiles(run, len(names), self._region_tile)
        return _parts(probabilities, [image.names for image in images])

    @torch.inference_mode()
    def relate(self, images: Sequence[Objects], paired: int | None = None) -> list[Triples]:
        """Triples among the first `paired` objects of each image, or among all."""
        reldn = self.heads.relations
        sizes = [len(image.names[:paired]) for image in images]
        local = [all_pairs(size) for size in sizes]
        if reldn is None or max(sizes) < 2:
            none = Triples(np.zeros((0, 1, 3), np.int64), np.zeros((0, 1), np.float32))
            return [none] * len(images)
        starts = np.cumsum([0, *sizes[:-1]])
        pair = np.concatenate([pairs + start for pairs, start in zip(local, starts, strict=True)])
        boxes = np.concatenate([image.boxes[:paired] for image in images])
        geometry = self._send([pair_features(boxes[pair[:, 0]], boxes[pair[:, 1]])])
        regions, names = self._send([pair]), self._send([i.names[:paired] for i in images])
        embedded = unions = None
        if (visual := reldn.visual) is not None:
            looks = self._send([image.features[:paired] for image in images])
            (embedded,) = self._in_tiles(
                lambda rows: [visual.embed(normalise(looks[rows]))], len(looks), self._region_tile
            )
            if visual.union is not None:
                seen = zip(images, local, strict=True)
                unions = self._send(
                    [i.sight.union_features(i.boxes, p) for i, p in seen if i.sight]
                )

        def run(rows: Tensor) -> Sequence[Tensor]:
            ends = names[regions[rows]]
            contexts = pair_context(ends[:, 0], ends[:, 1], len(self.labels.names))
            evidence = self.heads.predicate_prior.evidence(contexts)
            around = None if unions is None else normalise(unions[rows])
            logits = reldn(Pairs(ends, evidence, geometry[rows], regions[rows], around), embedded)
            logits += self.boost
            predicates, best = reldn.best(logits)
            return predicates, (best - reldn.normalisers(logits)).exp()

        predicates, chances = (
            _parts(t, local) for t in self._in_tiles(run, len(pair), self._pair_tile)
        )
        return [
            triples_of(*parts) for parts in zip(images, local, predicates, chances, strict=True)
        ]

    def _send(self, arrays: Sequence[NDArray[Scalar]]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self.device)

    def _in_tiles(
        self, run: Callable[[Tensor], Sequence[Tensor]], rows: int, tile: int
    ) -> list[Tensor]:
        """Calls `run` on row indices, a tile at a time; the last row fills up the last tile."""
        indices = torch.arange(rows + -rows % tile, device=self.device).clamp_(max=rows - 1)
        outputs = zip(*(run(part) for part in indices.view(-1, tile)), strict=True)
        return [torch.cat(parts)[:rows] for parts in outputs]


def triples_of(image: Objects, pairs: Ints, predicates: Ints, chances: Floats) -> Triples:
    """Joins (pairs, groups) predicates and their probabilities to the pairs that they link."""
    ends = np.broadcast_to(pairs[:, None], (*predicates.shape, 2))
    edges = np.concatenate([ends, predicates[:, :, None]], axis=2)
    return Triples(edges, chances * image.scores[pairs].prod(1, keepdims=True))


def _parts(joined: Tensor, like: Sequence[NDArray[Scalar]]) -> list[NDArray[Any]]:
    """Cuts rows back into images, as long as those of `like`."""
    return np.split(joined.cpu().numpy(), np.cumsum([len(part) for part in like[:-1]], dtype=int))
