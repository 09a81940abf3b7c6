"""Streams of knowledge from scene graphs, questions and region features."""

from gqa_knowledge.counting import WordCounts, count_words
from gqa_knowledge.errors import KnowledgeError
from gqa_knowledge.files import FORMAT_VERSION
from gqa_knowledge.graph_columns import object_order
from gqa_knowledge.graphs import graph_knowledge, row_boxes
from gqa_knowledge.limits import RowLimits
from gqa_knowledge.merging import merge
from gqa_knowledge.region_store import RegionStore
from gqa_knowledge.region_writer import write_regions
from gqa_knowledge.statistical import PAPER_THRESHOLD, scaled_threshold, statistical_knowledge
from gqa_knowledge.streams import STREAMS, Knowledge, Stream

__all__ = [
    "FORMAT_VERSION",
    "PAPER_THRESHOLD",
    "STREAMS",
    "Knowledge",
    "KnowledgeError",
    "RegionStore",
    "RowLimits",
    "Stream",
    "WordCounts",
    "count_words",
    "graph_knowledge",
    "merge",
    "object_order",
    "row_boxes",
    "scaled_threshold",
    "statistical_knowledge",
    "write_regions",
]
