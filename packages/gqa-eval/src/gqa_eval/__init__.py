"""The official GQA metrics, with intervals, paired comparisons and a check before upload."""

from gqa_eval.checking import Report, check
from gqa_eval.errors import EvalError
from gqa_eval.metrics import Part
from gqa_eval.results import Comparison, Scores
from gqa_eval.rules import RULES
from gqa_eval.scoring import check_scorable, compare, score

__all__ = [
    "RULES",
    "Comparison",
    "EvalError",
    "Part",
    "Report",
    "Scores",
    "check",
    "check_scorable",
    "compare",
    "score",
]
