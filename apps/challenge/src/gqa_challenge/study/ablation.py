"""Branch ablation: the accuracy that is left when a branch's logits are taken out of the sum."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from gqa_data import fingerprint

from gqa_challenge.data.dataset import Indices
from gqa_challenge.engine.predictor import Predictor
from gqa_challenge.errors import RunError
from gqa_challenge.run.job import Job
from gqa_challenge.run.manifest import MANIFEST, VAL_PREDICTIONS, write_json
from gqa_challenge.run.run import Run, decode_answers
from gqa_challenge.study.results import BranchAblation

WORTH = "worth.json"


class _Kept(msgspec.Struct):
    run: str
    worth: BranchAblation


def stored_ablation(folder: Path) -> BranchAblation | None:
    path = folder / WORTH
    if not path.exists():
        return None
    try:
        kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
    except msgspec.DecodeError as error:
        raise RunError(f"{path} is damaged ({error}); delete it to measure again") from None
    return kept.worth if kept.run == _run_fingerprint(folder) else None


def measure_ablation(job: Job, score: Callable[[Mapping[str, str]], float]) -> BranchAblation:
    """Measures on the val split, and keeps the result in the run's folder."""
    folder, run = job.out, Run.load(job.out, job.hardware)
    dataset = run.dataset(run.images(job.data.root, job.cache), job.plan.val)
    predictor = Predictor(run.model, job.hardware)
    whole = np.zeros(len(dataset), np.int64)
    without = defaultdict[str, Indices](lambda: np.zeros_like(whole))
    for questions, (logits, votes, _) in predictor.outputs(dataset):
        whole[questions] = logits.argmax(1).cpu().numpy()
        for branch in votes if len(votes) > 1 else ():
            others = (vote.logits for name, vote in votes.items() if name != branch)
            without[branch][questions] = sum(others, predictor.model.bias).argmax(1).cpu().numpy()

    def accuracy(answers: Indices) -> float:
        return score(dict(decode_answers(dataset, answers)))

    meta = dataset.knowledge.meta if dataset.knowledge else {}
    lessened = {branch: accuracy(answers) for branch, answers in without.items()}
    worth = BranchAblation(accuracy(whole), lessened, meta.get("threshold"), meta.get("mean_words"))
    write_json(folder / WORTH, _Kept(_run_fingerprint(folder), worth))
    return worth


def mean_ablation(seeds: Sequence[BranchAblation]) -> BranchAblation:
    without = {name: fmean(seed.without[name] for seed in seeds) for name in seeds[0].without}
    return replace(seeds[0], accuracy=fmean(seed.accuracy for seed in seeds), without=without)


def _run_fingerprint(folder: Path) -> str:
    """Of small files, so that it survives a copy to another machine."""
    return fingerprint(1, folder / MANIFEST, folder / VAL_PREDICTIONS)
