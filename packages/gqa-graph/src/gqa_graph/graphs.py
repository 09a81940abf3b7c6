"""Scene graphs as tensors: packed, as the reasoner reads them, or padded.

Dimensions: I images, R nodes of all images, N nodes of the largest image.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gqa_graph.config import GraphError


class Graphs(NamedTuple):
    """Nodes lie image after image, numbered from 0 to R - 1 across all images.

    Names, attributes, hypernyms and predicates are row numbers in one table of label vectors.
    """

    counts: Tensor  # (I,) each image's nodes; may be 0
    names: Tensor  # (R,)
    boxes: Tensor  # (R, 4) x1, y1, x2, y2 in [0, 1]
    attributes: Tensor  # (any, 2) node, label
    hypernyms: Tensor  # (any, 2) node, label
    edges: Tensor  # (any, 3) subject node, predicate, object node

    def owners(self) -> Tensor:
        """(R,) each node's image."""
        return torch.repeat_interleave(self.counts)

    def named(self) -> Tensor:
        """(R, 2) node and label, as attributes and hypernyms are listed."""
        return torch.stack([torch.arange(len(self.names), device=self.names.device), self.names], 1)

    def check(self, labels: int) -> None:
        """Raises GraphError unless the parts fit each other and a table of `labels` vectors."""
        widths = {"counts": (), "names": (), "attributes": (2,), "hypernyms": (2,), "edges": (3,)}
        for name, width in widths.items():
            part = getattr(self, name)
            if part.dtype != torch.int64 or part.ndim == 0 or part.shape[1:] != width:
                raise GraphError(
                    f"{name} must be int64 of shape (rows,{''.join(f' {n}' for n in width)}), "
                    f"not {part.dtype} of shape {tuple(part.shape)}"
                )
        nodes = len(self.names)
        if not len(self.counts) or (self.counts < 0).any() or self.counts.sum() != nodes:
            raise GraphError(f"counts must share the {nodes} names among one or more images")
        if self.boxes.shape != (nodes, 4):
            raise GraphError(f"boxes must have shape ({nodes}, 4), not {tuple(self.boxes.shape)}")
        corners = (self.boxes >= 0) & (self.boxes <= 1)
        if not (corners.all() and (self.boxes[:, :2] <= self.boxes[:, 2:]).all()):
            raise GraphError("boxes must be corners x1 <= x2, y1 <= y2, scaled to [0, 1]")
        check_range("names", "label", self.names, labels)
        for name in ("attributes", "hypernyms", "edges"):
            part = getattr(self, name)
            check_range(name, "node", part[:, ::2], nodes)
            check_range(name, "label", part[:, 1], labels)
        ends = self.owners()[self.edges[:, ::2]]
        if (ends[:, 0] != ends[:, 1]).any():
            raise GraphError("an edge joins two images; nodes are numbered across all images")


class PaddedGraphs(NamedTuple):
    """One graph a row, with nodes numbered within it. A negative label is padding."""

    names: Tensor  # (I, N)
    boxes: Tensor  # (I, N, 4) x1, y1, x2, y2 in [0, 1]
    attributes: Tensor  # (I, N, any) labels
    edges: Tensor  # (I, any, 3) subject node, predicate, object node
    hypernyms: Tensor | None = None  # (I, N, any) labels

    def pack(self) -> Graphs:
        """The same graphs without padding. Whatever a padding node holds is dropped."""
        hypernyms = self.attributes[..., :0] if self.hypernyms is None else self.hypernyms
        parts = self.boxes, self.attributes, hypernyms
        if any(part.ndim != 3 or part.shape[:2] != self.names.shape for part in parts):
            raise GraphError(
                "names must be (images, nodes), and boxes, attributes and hypernyms "
                f"(images, nodes, any); names are {tuple(self.names.shape)}"
            )
        if self.edges.ndim != 3 or self.edges.shape[::2] != (len(self.names), 3):
            raise GraphError(f"edges must be (images, any, 3), not {tuple(self.edges.shape)}")
        real = self.names >= 0
        number = real.flatten().cumsum(0).view_as(real) - 1

        def listed(slots: Tensor) -> Tensor:
            held = (slots >= 0) & real[..., None]
            return torch.stack([number[..., None].expand_as(slots)[held], slots[held]], 1)

        image, row = (self.edges[..., 1] >= 0).nonzero(as_tuple=True)
        edges = self.edges[image, row]
        ends = edges[:, ::2]
        check_range("edges", "node", ends, real.shape[1])
        if not real[image[:, None], ends].all():
            raise GraphError("an edge ends at a padding node")
        edges[:, ::2] = number[image[:, None], ends]
        described = listed(self.attributes), listed(hypernyms)
        return Graphs(real.sum(1), self.names[real], self.boxes[real], *described, edges)


def check_range(name: str, kind: str, values: Tensor, size: int) -> None:
    wrong = values[(values < 0) | (values >= size)]
    if len(wrong):
        raise GraphError(f"{name}: there is no {kind} {int(wrong[0])} among the {size} given")
