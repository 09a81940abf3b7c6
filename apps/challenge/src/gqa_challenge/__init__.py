"""Late fusion, training, prediction and the paper's study, as a library."""

from gqa_challenge.answer import Predict, predict
from gqa_challenge.ask import Asker, Reply, Scene, draw_attention
from gqa_challenge.batch import Rows
from gqa_challenge.errors import RunError
from gqa_challenge.pipeline import submit
from gqa_challenge.reasoner import Blueprint, Questions, Reasoner, Scenes, Vote
from gqa_challenge.run import Run
from gqa_challenge.settings import Submit
from gqa_challenge.study import Study, run_study

__all__ = [
    "Asker",
    "Blueprint",
    "Predict",
    "Questions",
    "Reasoner",
    "Reply",
    "Rows",
    "Run",
    "RunError",
    "Scene",
    "Scenes",
    "Study",
    "Submit",
    "Vote",
    "draw_attention",
    "predict",
    "run_study",
    "submit",
]
