"""`gqa predict`: answers for more questions from a trained run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gqa_data import (
    DataFolder,
    read_question_texts,
    source_files,
    write_attentions,
    write_predictions,
)
from tyro.conf import Positional

from gqa_challenge.cache import Cache, default_cache
from gqa_challenge.dataset import Dataset
from gqa_challenge.errors import RunError
from gqa_challenge.manifest import RUN_FILES
from gqa_challenge.plan import check_sight
from gqa_challenge.predictor import Predictor
from gqa_challenge.questions import question_table
from gqa_challenge.reasoner import Factory
from gqa_challenge.run import Run, spell_answers
from gqa_challenge.settings import Place
from gqa_challenge.sources import require_counted
from gqa_challenge.splits import Counted
from gqa_challenge.team import Team
from gqa_challenge.voice import Voice

_DENSE = 80  # questions an image: balanced files have 13 to 32, _all files 190 to 450


@dataclass(frozen=True, kw_only=True)
class Predict(Place):
    """Answer a split, or a file of questions, with a trained run."""

    run: Positional[Path]
    """The folder that `gqa submit` wrote."""
    out: Path
    """The predictions, in the server's form."""
    data: Path | None = None
    """The data folder. Default: the one the run was trained from."""
    split: str | None = None
    """Such as testdev_balanced."""
    questions: Path | None = None
    """A file of questions about the data folder's images, in place of --split."""
    context: Path | None = None
    """With statistical knowledge, the questions whose words are counted. Default: --questions."""
    attentions: Path | None = None
    """Also write where the model looked, for `gqa-eval score --attentions`."""


def predict(flags: Predict, reasoner: Factory | None = None, verbose: bool = False) -> None:
    team, hardware = Team.from_environment(), flags.hardware()
    voice, cache = Voice(verbose and team.leads), Cache(flags.cache or default_cache())
    run = Run.load(flags.run, hardware, reasoner)
    _check(flags, run)
    with team.leader_first(hardware.device):
        if flags.split:
            data = run.dataset(run.data(flags.data, cache), flags.split, cache, voice)
        else:
            data = _from_file(flags, run, cache, voice)
    predictor = Predictor(run.model, hardware)
    answers = predictor.answers(data, team, voice.bars)
    if team.leads:
        write_predictions(flags.out, spell_answers(data, run.lexicon, answers))
        if flags.attentions:
            write_attentions(flags.attentions, _attentions(predictor, data))
    voice.say(f"{flags.out}: {len(data):,} predictions; {run.plan}")


def _check(flags: Predict, run: Run) -> None:
    sight = run.plan.sight
    if (flags.split is None) == (flags.questions is None):
        raise RunError("give either --split or --questions")
    if flags.context and not (flags.questions and sight.counted):
        raise RunError("--context goes with --questions and a run with statistical knowledge")
    if flags.attentions and sight.regions == "off" and sight.knowledge in ("none", "statistical"):
        raise RunError(f"--attentions needs boxes, and this run sees none ({sight})")
    kept = [flags.questions, flags.context, *(run.folder / name for name in RUN_FILES)]
    for written in filter(None, (flags.out, flags.attentions)):
        if written.resolve() in {path.resolve() for path in kept if path}:
            raise RunError(f"{written} is an input or another output; write to another file")
        kept.append(written)


def _from_file(flags: Predict, run: Run, cache: Cache, voice: Voice) -> Dataset:
    assert flags.questions is not None
    sight = run.plan.sight
    table = question_table(source_files(flags.questions), cache, voice.bars)
    needs_data = sight.regions != "off" or sight.knowledge in ("detected", "ground-truth")
    data = run.data(flags.data, cache) if needs_data else DataFolder(flags.questions.parent)
    check_sight(sight, data, [])
    sources = run.sources(data, cache, voice)
    if sight.counted:
        context = flags.context or flags.questions
        if (kind := _kind(context)) != sight.counted:
            raise RunError(
                f"this run counted _{sight.counted} questions, and {context} is of the _{kind} "
                f"kind; give the images' _{sight.counted} questions as --context"
            )
        knowledge = sources.from_words(context.name, source_files(context))
        require_counted(knowledge, table.image_ids, str(context))
        return Dataset(table, run.lexicon, knowledge, sources.regions(table.image_ids))
    splits = [split for split in ("val", "train") if data.scene_graphs_file(split)]
    known = sources.knowledge(splits, table.image_ids)
    return Dataset(table, run.lexicon, known, sources.regions(table.image_ids))


def _kind(context: Path) -> Counted:
    """By its official name, or else by how many questions an image has."""
    if "_balanced_" in context.name or "_all_" in context.name:
        return "balanced" if "_balanced_" in context.name else "all"
    images = [question.image_id for question in read_question_texts(context)]
    return "all" if len(images) >= _DENSE * len(set(images)) else "balanced"


def _attentions(predictor: Predictor, data: Dataset) -> Iterator[tuple[str, list[list[float]]]]:
    """The last step's attention on boxes. Branches count equally, as do the boxes of a row."""
    ids = data.questions.ids()
    for questions, verdict in predictor.verdicts(data, attend=True):
        last = {
            name: vote.row_attention[:, -1].float().cpu().numpy()
            for name, vote in verdict.votes.items()
            if vote.row_attention is not None
        }
        for place, question in enumerate(questions):
            parts = [np.zeros((0, 5))]
            for name, weights in last.items():
                boxes = data.boxes(name, int(data.questions.image[question]))
                rows, each = boxes.shape[:2]
                shares = weights[place, :rows].repeat(each) / max(each, 1)
                parts.append(np.column_stack([boxes.reshape(-1, 4), shares]))
            looked = np.concatenate(parts)
            corners, same = np.unique(looked[:, :4], axis=0, return_inverse=True)
            total = np.bincount(same.ravel(), looked[:, 4]) / max(looked[:, 4].sum(), 1e-9)
            yield ids[question], np.column_stack([corners, total]).round(5).tolist()
