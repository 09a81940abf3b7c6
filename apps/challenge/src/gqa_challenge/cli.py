"""The `gqa` command."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import tyro
from gqa_data import DataError
from gqa_detect import DetectError
from gqa_eval import EvalError
from gqa_knowledge import KnowledgeError
from gqa_toy import ToyError
from gqa_vocab import VocabError

from gqa_challenge.answer import Predict, predict
from gqa_challenge.ask.command import Ask, ask
from gqa_challenge.commands import download
from gqa_challenge.errors import RunError
from gqa_challenge.explore.command import Explore, explore
from gqa_challenge.pipeline import submit
from gqa_challenge.settings import Submit
from gqa_challenge.study import Study, run_study
from gqa_challenge.team import Team

_COMMANDS: dict[str, tuple[type, Callable[[Any], object]]] = {
    "submit": (Submit, partial(submit, verbose=True)),
    "predict": (Predict, partial(predict, verbose=True)),
    "study": (Study, partial(run_study, verbose=True)),
    "ask": (Ask, ask),
    "explore": (Explore, explore),
    "download": (download.Download, download.run),
}
_USER_ERRORS = (
    RunError,
    DataError,
    DetectError,
    EvalError,
    KnowledgeError,
    ToyError,
    VocabError,
    OSError,
)


def main(arguments: Sequence[str] | None = None) -> None:
    flags = tyro.extras.subcommand_cli_from_dict(
        {name: kind for name, (kind, _) in _COMMANDS.items()},
        prog="gqa",
        description="Train, study and question the GQA Challenge 2019's second-place model.",
        args=arguments,
        config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
    )
    try:
        dict(_COMMANDS.values())[type(flags)](flags)
    except _USER_ERRORS as error:
        sys.exit(f"gqa: {error}")
    except torch.OutOfMemoryError:
        sys.exit("gqa: the GPU is out of memory; free it, or lower --batch-size")
    except KeyboardInterrupt:
        print("gqa: interrupted; the same command goes on from what was saved", file=sys.stderr)
        sys.exit(130)
    Team.from_environment().disband()
