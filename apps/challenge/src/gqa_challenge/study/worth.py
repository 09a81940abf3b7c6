"""What each branch is worth: the accuracy left when its logits are taken out of the sum."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from gqa_data import DataFolder, fingerprint

from gqa_challenge.cache import Cache
from gqa_challenge.dataset import Indices
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.manifest import MANIFEST, VAL_PREDICTIONS, write_json
from gqa_challenge.predictor import Predictor
from gqa_challenge.run import Run, spell_answers
from gqa_challenge.study.exam import Exam
from gqa_challenge.study.findings import FORMAT_VERSION, Worth
from gqa_challenge.voice import Voice

WORTH = "worth.json"


class _Kept(msgspec.Struct):
    run: str
    worth: Worth


def kept_worth(folder: Path) -> Worth | None:
    path = folder / WORTH
    if not path.exists():
        return None
    try:
        kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
    except msgspec.DecodeError as error:
        raise RunError(f"{path} is damaged ({error}); delete it to measure again") from None
    return kept.worth if kept.run == _run_print(folder) else None


def measure_worth(
    folder: Path, exam: Exam, data: DataFolder, cache: Cache, hardware: Hardware
) -> Worth:
    """Measures, and keeps the result in the cell's folder."""
    run = Run.load(folder, hardware)
    dataset = run.dataset(data, exam.split, cache, Voice())
    predictor = Predictor(run.model, hardware)
    whole = np.zeros(len(dataset), np.int64)
    without = defaultdict[str, Indices](lambda: np.zeros_like(whole))
    for questions, (logits, votes, _) in predictor.verdicts(dataset):
        whole[questions] = logits.argmax(1).cpu().numpy()
        for branch in votes if len(votes) > 1 else ():
            others = (vote.logits for name, vote in votes.items() if name != branch)
            without[branch][questions] = sum(others, predictor.model.bias).argmax(1).cpu().numpy()

    def accuracy(answers: Indices) -> float:
        return exam.accuracy(exam.pick(dict(spell_answers(dataset, run.lexicon, answers))))

    meta = dataset.knowledge.meta if dataset.knowledge else {}
    lessened = {branch: accuracy(answers) for branch, answers in without.items()}
    worth = Worth(accuracy(whole), lessened, meta.get("threshold"), meta.get("mean_words"))
    write_json(folder / WORTH, _Kept(_run_print(folder), worth))
    return worth


def mean_worth(seeds: Sequence[Worth]) -> Worth:
    without = {name: fmean(seed.without[name] for seed in seeds) for name in seeds[0].without}
    return replace(seeds[0], accuracy=fmean(seed.accuracy for seed in seeds), without=without)


def _run_print(folder: Path) -> str:
    """Of small files, so that it survives a copy to another machine."""
    return fingerprint(FORMAT_VERSION, folder / MANIFEST, folder / VAL_PREDICTIONS)
