"""`gqa study`: the paper's Table 1, measured on your data, and a report on it."""

from gqa_challenge.study.command import run_study
from gqa_challenge.study.flags import Study

__all__ = ["Study", "run_study"]
