"""The official GQA metrics, with intervals, paired comparisons and a check before upload."""

from gqa_eval.analysis import Confusion, PairedPart, Part, QuestionResult
from gqa_eval.checking import Report, check
from gqa_eval.errors import EvalError
from gqa_eval.results import Comparison, Scores
from gqa_eval.rules import RULES
from gqa_eval.scoring import check_scorable, compare, score

__all__ = [
    "RULES",
    "Comparison",
    "Confusion",
    "EvalError",
    "PairedPart",
    "Part",
    "QuestionResult",
    "Report",
    "Scores",
    "check",
    "check_scorable",
    "compare",
    "score",
]
