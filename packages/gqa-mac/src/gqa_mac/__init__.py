"""One MAC reasoning branch, as configured for GQA."""

from gqa_mac.branch import Encoded, MacBranch, Output
from gqa_mac.config import MacConfig, MacError
from gqa_mac.question import QuestionEncoder
from gqa_mac.tiles import packed_size

__all__ = [
    "Encoded",
    "MacBranch",
    "MacConfig",
    "MacError",
    "Output",
    "QuestionEncoder",
    "packed_size",
]
