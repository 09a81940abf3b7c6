"""Late fusion, training, prediction and the paper's study, as a library."""

from gqa_challenge.answer import Predict, predict
from gqa_challenge.batch import Rows
from gqa_challenge.errors import RunError
from gqa_challenge.pipeline import submit
from gqa_challenge.reasoner import Blueprint, Questions, Reasoner, Scenes, Vote
from gqa_challenge.run import Run
from gqa_challenge.settings import Submit

__all__ = [
    "Blueprint",
    "Predict",
    "Questions",
    "Reasoner",
    "Rows",
    "Run",
    "RunError",
    "Scenes",
    "Submit",
    "Vote",
    "predict",
    "submit",
]
