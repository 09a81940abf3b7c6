"""A reasoner that follows a question through a whole scene graph."""

from gqa_graph.alignment import AlignmentLoss
from gqa_graph.batch import GraphBatch
from gqa_graph.collation import collate
from gqa_graph.config import GraphConfig, GraphError
from gqa_graph.graphs import Graphs, PaddedGraphs, Uncertainty
from gqa_graph.reasoner import GraphReasoner, Output
from gqa_graph.vectors import Vectors

__all__ = [
    "AlignmentLoss",
    "GraphBatch",
    "GraphConfig",
    "GraphError",
    "GraphReasoner",
    "Graphs",
    "Output",
    "PaddedGraphs",
    "Uncertainty",
    "Vectors",
    "collate",
]
