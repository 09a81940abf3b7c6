"""The `gqa-eval` command."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence

from gqa_data import ANSWER_FORMS, command

from gqa_eval.checking import Report, check
from gqa_eval.results import Comparison, Scores
from gqa_eval.rules import RULES
from gqa_eval.scoring import compare, score

_TOOLS = ", ".join(dict.fromkeys(form.tool for form in ANSWER_FORMS if form.tool))
_PREDICTIONS = f"the server's array, id -> answer, any table, or the answers of {_TOOLS}"


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 if `check` finds a problem, and 2 on input that cannot be used."""
    options = vars(_parser().parse_args(argv))
    run, as_json = options.pop("run"), options.pop("json")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A report may quote any answer or path.
        sys.stdout.reconfigure(errors="backslashreplace")
    with command("gqa-eval"):
        result: Scores | Comparison | Report = run(**options)
        try:
            print(json.dumps(result.to_dict(), indent=2) if as_json else result.table(), flush=True)
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
    return 1 if isinstance(result, Report) and not result.ok else 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number, zero or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    """Each option is named as the library call's parameter, and passed straight to it."""
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "questions",
        help="official JSON or a folder of its shards, lmms-lab's parquet, "
        "or the questions of LXMERT, LLaVA, LAVIS or mac-network",
    )
    common.add_argument("--json", action="store_true", help="print JSON in place of a table")
    marking = argparse.ArgumentParser(add_help=False, parents=[common])
    marking.add_argument("--ids", metavar="FILE", help="score only these question ids")
    marking.add_argument(
        "--partial", action="store_true", help="score the questions that have a prediction"
    )
    marking.add_argument(
        "--id-field", metavar="FIELD", help="the field or column that holds the question's id"
    )
    marking.add_argument(
        "--answer-field", metavar="FIELD", help="the field or column that holds the model's answer"
    )
    rules = marking.add_mutually_exclusive_group()
    listed = "; ".join(f"{rule.name}: {rule.description}" for rule in RULES.values())
    rules.add_argument(
        "--rule",
        choices=RULES,
        help=f"how answers are matched (default: as the tool that wrote them does). {listed}",
    )
    rules.add_argument(
        "--normalize",
        action="store_const",
        dest="rule",
        const="normalize",
        help="short for --rule normalize",
    )
    marking.add_argument(
        "--by",
        metavar="FIELD",
        action="append",
        default=[],
        help="also give accuracy by this field of the questions, such as detailed, answer or "
        "groups.global; may be repeated",
    )
    marking.add_argument("--seed", type=_count, default=0, help="of the resampling (default: 0)")

    parser = argparse.ArgumentParser(prog="gqa-eval", description="Score predictions on GQA.")
    commands = parser.add_subparsers(required=True)

    scoring = commands.add_parser("score", parents=[marking], help="compute the official metrics")
    scoring.set_defaults(run=score)
    scoring.add_argument("predictions", help=_PREDICTIONS)
    scoring.add_argument(
        "--confusions", metavar="N", type=_count, default=10, help="how many to list (default: 10)"
    )
    scoring.add_argument(
        "--per-question", metavar="FILE", help="write each question's result: .csv, .tsv or .jsonl"
    )
    scoring.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    scoring.add_argument(
        "--choices", metavar="FILE", help="*_choices.json or its shards: validity, plausibility"
    )
    scoring.add_argument("--scene-graphs", metavar="FILE", help="*_sceneGraphs.json: grounding")
    scoring.add_argument("--attentions", metavar="FILE", help="attention maps: grounding")
    scoring.add_argument(
        "--attention-form", choices=["grid", "boxes"], help="needed only if every map is 5 x 5"
    )

    comparing = commands.add_parser(
        "compare", parents=[marking], help="compare two models, with a paired interval"
    )
    comparing.set_defaults(run=compare)
    comparing.add_argument("first", help=_PREDICTIONS)
    comparing.add_argument("second", help="the predictions to subtract")

    checking = commands.add_parser("check", parents=[common], help="check a file before upload")
    checking.set_defaults(run=check)
    checking.add_argument("predictions", help="the file to upload")
    return parser
