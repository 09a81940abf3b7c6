"""Everything a run needs, read and checked before any training of the reasoner."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gqa_data import DataFolder, fingerprint
from gqa_detect import Detectors
from gqa_vocab import Vocabulary, load_glove
from numpy.typing import NDArray

from gqa_challenge.cache import Cache
from gqa_challenge.dataset import Dataset
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.lexicon import Lexicon
from gqa_challenge.model import stream_shapes
from gqa_challenge.perception import (
    check_detectors,
    learn_detectors,
    learn_vocabulary,
    train_graphs,
)
from gqa_challenge.plan import Plan
from gqa_challenge.questions import QuestionTable, question_table
from gqa_challenge.reasoner import Blueprint
from gqa_challenge.sources import Sources, image_inputs
from gqa_challenge.splits import SUBMISSION, counted_splits
from gqa_challenge.voice import Voice


@dataclass(frozen=True)
class Prepared:
    train: Dataset
    val: Dataset
    test: Dataset
    blueprint: Blueprint
    vocabulary: Vocabulary
    glove: dict[str, NDArray[np.float32]]
    detectors: Path | None


Tables = tuple[QuestionTable, QuestionTable, QuestionTable]  # train, val, test


def read_tables(plan: Plan, data: DataFolder, cache: Cache, voice: Voice) -> Tables:
    train, val, test = (
        question_table([f for s in splits for f in data.question_files(s)], cache, voice.bars)
        for splits in (plan.train, [plan.val], [plan.test])
    )
    for name, table in ((" and ".join(plan.train), train), (plan.val, val)):
        if not table.labelled:
            question = table.ids()[int(table.answer.argmin())]
            raise RunError(f"{name}: question {question!r} has no answer; choose a labelled split")
    # A submission may repeat training images, as it does after training on val: it is not scored.
    for name, table in {plan.val: val, plan.test: test}.items():
        shared = sorted(set(train.image_ids) & set(table.image_ids))
        if shared and table.answers and name != SUBMISSION:
            raise RunError(
                f"{name} shares {len(shared):,} images with the training questions, such as "
                f"{shared[0]!r}; a score on them would mean nothing, so choose other splits"
            )
    return train, val, test


def input_prints(
    plan: Plan, data: DataFolder, tables: Tables, glove: Path | None, detectors: Path | None
) -> dict[str, str]:
    """A fingerprint for each input that shapes the run, by a name that a user would know."""
    sight, splits = plan.sight, plan.splits
    if sight.counted:
        splits += [name for split in splits for name in counted_splits(split, sight.counted)]
    inputs: dict[str, object] = {f"{s} questions": data.question_files(s) for s in splits}
    inputs |= {"GloVe": glove, "detectors": detectors}
    if sight.knowledge == "ground-truth":
        inputs["scene graphs"] = [data.scene_graphs_file(split) for split in splits]
    elif sight.counted or sight.detector:
        inputs["scene graphs"] = train_graphs(plan, data)
    if sight.needs_features:
        inputs["object features"] = image_inputs(data, "regions", [])
    if sight.detector == "detectron2":
        inputs["photos"] = [image_inputs(data, "detectron2", t.image_ids) for t in tables]
    return {name: fingerprint(value) for name, value in inputs.items()}


def prepare(
    plan: Plan,
    data: DataFolder,
    tables: Tables,
    cache: Cache,
    glove_file: Path | None,
    detectors_folder: Path | None,
    hardware: Hardware,
    voice: Voice,
) -> Prepared:
    train, val, test = tables
    if plan.sight.needs_features:
        with data.object_features() as features:
            for image in (image for table in tables for image in table.image_ids):
                features.count(image)
    detectors = None
    if plan.sight.detector:
        unseen = {*val.image_ids, *test.image_ids}
        if detectors_folder is None:
            images = set(train.image_ids) - unseen
            detectors_folder = learn_detectors(plan, data, cache, images, hardware, voice)
        detectors = Detectors.load(detectors_folder, device=str(hardware.device))
        check_detectors(detectors, detectors_folder, plan, unseen)
        for note in detectors.notes:
            voice.say(note)
    vocabulary = detectors.vocabulary if detectors else learn_vocabulary(plan, data, cache)
    sources = Sources(data, cache, plan.sight, plan.recipe.limits, vocabulary, detectors, voice)

    def dataset(split: str, table: QuestionTable) -> Dataset:
        knowledge = sources.knowledge([split], table.image_ids)
        return Dataset(table, lexicon, knowledge, sources.regions(table.image_ids))

    knowledge = sources.knowledge(plan.train, train.image_ids)
    lexicon = Lexicon.of(train, knowledge.labels if knowledge else [])
    training = Dataset(train, lexicon, knowledge, sources.regions(train.image_ids))
    scoring = dataset(plan.val, val)
    submitting = scoring if plan.test == plan.val else dataset(plan.test, test)

    glove = load_glove(glove_file, lexicon.words) if glove_file else {}
    recipe = plan.recipe
    if glove:
        recipe = replace(recipe, word_width=len(next(iter(glove.values()))))
        voice.say(
            f"GloVe has {len(glove):,} of {len(lexicon.words):,} words; the rest start random"
        )
    elif glove_file:
        raise RunError(f"{glove_file} has none of the training words; give GloVe's own file")
    else:
        voice.say("No GloVe file: word vectors start random")
    blueprint = Blueprint(plan.reasoner, recipe, stream_shapes(training, recipe.boxes), lexicon)
    return Prepared(training, scoring, submitting, blueprint, vocabulary, glove, detectors_folder)
