"""All that depends on the graphs alone, done once for each image.

Dimensions: d token width, k edge width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gqa_graph.config import GraphConfig, GraphError
from gqa_graph.graphs import Graphs
from gqa_graph.ragged import Ragged, add_rows, spread, take
from gqa_graph.rounding import distinct_rows, on_rounded_rows
from gqa_graph.vectors import Vectors, unit

# The ways in which a label can describe a node.
NAME, HYPERNYM, ATTRIBUTE = KINDS = range(3)
POSITION = 4  # numbers that say where a node is


class Encoded(NamedTuple):
    """Nodes, and an image's distinct predicates, are numbered within their image."""

    vectors: Vectors  # labels and answers have length 1; only the labels in use are kept
    nodes: Ragged  # (d,) states
    positions: Ragged  # (POSITION,)
    pairs: Ragged  # (biases,) for every ordered pair of nodes, by the first and then the second
    facts: Ragged  # node, kind, label
    predicates: Ragged  # (k,) states
    predicate_labels: Ragged  # label
    edges: Ragged  # subject, predicate, object


class GraphEncoder(nn.Module):
    def __init__(self, config: GraphConfig) -> None:
        super().__init__()
        self.config, width, dim = config, config.word_width, config.dim
        self.label = nn.Linear(width, len(KINDS) * dim, bias=False)
        self.box = nn.Sequential(nn.Linear(10, dim), nn.ReLU(), nn.Linear(dim, dim))
        self.predicate = nn.Linear(width, config.edge_dim)
        self.incident = nn.Linear(2 * config.edge_dim, dim)
        self.pair = nn.Linear(8, config.biases)

    def forward(self, graphs: Graphs, vectors: Vectors) -> Encoded:
        vectors.check(self.config.word_width)
        if len(vectors.answers) != self.config.answers:
            raise GraphError(f"{len(vectors.answers)} vectors for {self.config.answers} answers")
        graphs.check(len(vectors.labels))
        images, size = len(graphs.counts), len(graphs.names)
        image, place = spread(graphs.counts)
        subject, predicate, target = graphs.edges.unbind(1)

        lists = graphs.named(), graphs.hypernyms, graphs.attributes
        kind = torch.cat([torch.full_like(lists[kind][:, 0], kind) for kind in KINDS])
        node, label = torch.cat(lists).unbind(1)
        labels, renumbered = distinct_rows(vectors.labels, torch.cat([label, predicate]))
        label, predicate = renumbered.split_with_sizes([len(label), len(predicate)])
        labels = unit(labels)

        inputs = labels * self.config.word_width**0.5
        meanings = self.label(inputs).float().view(-1, self.config.dim)
        nodes = add_rows(size, node, take(meanings, label * len(KINDS) + kind))
        predicates = self.predicate(inputs).float()
        edges = take(predicates, predicate)
        incident = [
            add_rows(size, end, edges) * (end.bincount(minlength=size)[:, None] + 1).rsqrt()
            for end in (subject, target)
        ]
        boxes = graphs.boxes.float()
        nodes = nodes + on_rounded_rows(self.incident, torch.cat(incident, 1))
        geometry = _box_features(boxes)
        nodes = nodes + on_rounded_rows(self.box, geometry)

        # An image has many edges but few predicates, so questions deal with predicates alone.
        stride = len(labels)
        keys, slot = torch.unique(image[subject] * stride + predicate, return_inverse=True)
        distinct, predicate_counts = keys % stride, (keys // stride).bincount(minlength=images)
        ends = torch.stack([place[subject], spread(predicate_counts)[1][slot], place[target]], 1)

        first, other = spread(graphs.counts[image])
        second = first - take(place, first) + other
        pairs = on_rounded_rows(self.pair, _pair_features(boxes, graphs.names, first, second))
        return Encoded(
            Vectors(vectors.words, labels, unit(vectors.answers)),
            Ragged(nodes, graphs.counts),
            Ragged(geometry[:, -POSITION:], graphs.counts),
            Ragged(pairs, graphs.counts**2),
            Ragged.by_image(torch.stack([place[node], kind, label], 1), image[node], images),
            Ragged(take(predicates, distinct), predicate_counts),
            Ragged(distinct, predicate_counts),
            Ragged.by_image(ends, image[subject], images),
        )


def _box_features(boxes: Tensor) -> Tensor:
    """Corners, size, and last the position."""
    low, high = boxes.chunk(2, 1)
    centre = (low + high) / 2
    # The steep last pair says which half of the image: "on which side is the cup?"
    halves = torch.tanh((centre - 0.5) * 12)
    return torch.cat([boxes * 4 - 2, (high - low) * 4 - 1, centre * 4 - 2, halves], 1)


def _pair_features(boxes: Tensor, names: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Direction, distance, how much of each box the other covers, same node, same name."""
    a, b = (take(boxes, index).T.contiguous() for index in (first, second))
    shift = (a[:2] + a[2:] - b[:2] - b[2:]) / 2
    overlap = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0).prod(0)
    covered = [overlap / ((box[2:] - box[:2]).prod(0) + 1e-4) for box in (a, b)]
    same = [(first == second).float(), (take(names, first) == take(names, second)).float()]
    return torch.stack([*torch.tanh(shift * 8), *(shift.abs() * 2), *covered, *same], 1) * 2
