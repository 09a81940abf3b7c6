"""Everything that a run needs. All checks come first, then one estimate, then the long work."""

import logging
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import gqa_vocab
import numpy as np
from gqa_data import iter_scene_graphs
from gqa_detect import (
    SOURCES,
    Detectors,
    FeatureStatistics,
    estimate_training,
    train_detectors,
    training_inputs,
)
from gqa_engine import (
    format_size,
    format_time,
    get_world_size,
    is_main_process,
    main_process_first,
    require_space,
)
from gqa_eval import check_scorable
from gqa_knowledge import graph_knowledge
from gqa_vocab import Vocabulary, build_vocabulary, load_glove
from numpy.typing import NDArray

from gqa_challenge.data.dataset import Dataset, build_dataset
from gqa_challenge.data.images import Images, spread
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.data.questions import SUBMISSION, Lexicon
from gqa_challenge.engine.curves import require_tensorboard
from gqa_challenge.engine.trainer import Schedule, seconds_per_step
from gqa_challenge.errors import RunError
from gqa_challenge.models.base import Blueprint
from gqa_challenge.models.model import Model
from gqa_challenge.run.evaluate import scored_splits
from gqa_challenge.run.job import Job
from gqa_challenge.run.manifest import DETECTORS, MODEL
from gqa_challenge.run.plan import train_graphs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    images: Images
    train: Dataset
    val: Dataset
    test: Dataset
    blueprint: Blueprint
    word_vectors: dict[str, NDArray[np.float32]]


def prepare(job: Job) -> Prepared:
    plan, (train, val, test) = job.plan, job.tables
    with main_process_first():
        images = Images(
            lambda: job.data, job.cache, plan.input, plan.recipe.rows, Vocabulary.empty()
        )
        _check(job)
        folder = job.out / DETECTORS if job.earlier and plan.input.detector else job.flags.detectors
        images = _learn_labels(job, images, folder)
        if is_main_process() and not (job.earlier and (job.out / MODEL).exists()):
            _estimate(job, images)
        if plan.detection and folder is None:
            folder = _train_detectors(job, images.vocabulary)
            images = _learn_labels(job, images, folder)

        lexicon = job.parent.lexicon if job.parent else None
        if job.parent:  # its features must be the parent's
            statistics = job.parent.images(None, job.cache).feature_statistics
            images = replace(images, feature_statistics=statistics)
        training = build_dataset(images, plan.train, train, lexicon, training=True)
        images = _remember_training(images, training)
        scoring = build_dataset(images, [plan.val], val, training.lexicon)
        same = plan.test == plan.val
        submitting = scoring if same else build_dataset(images, [plan.test], test, training.lexicon)
        vectors = {} if job.parent else _word_vectors(job, training.lexicon.words)
        width = len(next(iter(vectors.values()))) if vectors else plan.recipe.word_width
        width = job.parent.model.table.shape[1] if job.parent else width
        blueprint = Blueprint.of(plan.reasoner, replace(plan.recipe, word_width=width), training)
        if job.parent:
            Model(blueprint, job.reasoner).start_from(job.parent.model)  # refuses a misfit
        job.begin(folder)
    return Prepared(images, training, scoring, submitting, blueprint, vectors)


def _check(job: Job) -> None:
    """The one place where inputs are checked before long work."""
    plan, data, (train, val, test) = job.plan, job.data, job.tables
    if plan.recipe.batch_size % get_world_size():
        raise RunError(
            f"a batch of {plan.recipe.batch_size} cannot be split evenly over {get_world_size()} "
            "processes; set --batch-size to a multiple"
        )
    for name, table in ((" and ".join(plan.train), train), (plan.val, val)):
        if not table.labelled:
            question = table.ids()[int(table.answer.argmin())]
            raise RunError(f"{name}: question {question!r} has no answer; choose a labelled split")
    # A submission may repeat training images, as it does after training on val: it is not scored.
    of = " of this run or of --init" if job.parent else ""
    for name, table in {plan.val: val, plan.test: test}.items():
        shared = sorted(job.trained_on.intersection(table.image_ids))
        if shared and table.answers and name != SUBMISSION:
            raise RunError(
                f"{name} shares {len(shared):,} images with the training questions{of}, such as "
                f"{shared[0]!r}; a score on them would mean nothing, so choose other splits"
            )
    for split in {plan.val, *scored_splits(job).values()}:
        check_scorable(data.question_files(split), data.choices_files(split) or None)
    if job.flags.tensorboard:
        require_tensorboard()
    if plan.input.detector:
        SOURCES[plan.input.detector].check(data)
    every_image = {image for table in job.tables for image in table.image_ids}
    if plan.input.needs("features"):
        with data.object_features() as features:
            sum(map(features.count, sorted(every_image)))  # raises for an image that they lack
    if plan.input.needs("photos"):
        list(map(data.photo, sorted(every_image)))
    if (glove := job.glove) and not load_glove(glove, train.words):
        raise RunError(f"{glove} has none of the training words; give GloVe's own file")


def _training_images(job: Job) -> set[str]:
    """Only these images' scene graphs may shape the run."""
    train, val, test = job.tables
    return set(train.image_ids) - {*val.image_ids, *test.image_ids}


def _learn_labels(job: Job, images: Images, detectors_folder: Path | None) -> Images:
    """Adds the detectors and their vocabulary, or the vocabulary of the training graphs."""
    plan = job.plan
    if detectors_folder:
        detectors = Detectors.load(detectors_folder, job.hardware.device, job.flags.precision)
        unseen = {image for table in job.tables[1:] for image in table.image_ids}
        if leaked := sorted(detectors.trained_on & unseen):
            raise RunError(
                f"{detectors_folder} trained on {len(leaked):,} images of {plan.val} or "
                f"{plan.test}, such as {leaked[0]!r}; train detectors on the train split alone"
            )
        for note in detectors.notes:
            logger.info("%s", note)
        return replace(images, detectors=detectors, vocabulary=detectors.vocabulary)
    source = KNOWLEDGE[plan.input.knowledge]
    if job.parent and not plan.detection:
        return replace(images, vocabulary=job.parent.vocabulary)
    if not (plan.detection or source.uses_vocabulary):
        return images
    files, ids = list(train_graphs(plan, job.data).values()), _training_images(job)
    files = files if plan.detection else source.label_graphs(plan.input, files)

    def build(path: Path) -> None:
        graphs = (g for file in files for image, g in iter_scene_graphs(file) if image in ids)
        names, attributes, predicates = set[str](), set[str](), set[str]()
        for item in (item for graph in graphs for item in graph.objects.values()):
            names.add(item.name)
            attributes.update(item.attributes)
            predicates.update(edge.name for edge in item.relations)
        build_vocabulary(names, attributes, predicates).save(path)

    path = job.cache.entry("vocabulary.json", (files, sorted(ids), gqa_vocab), build)
    return replace(images, vocabulary=Vocabulary.load(path))


def _detector_arguments(job: Job) -> dict[str, Any]:
    return {
        "source": job.plan.input.detector,
        "settings": job.plan.detection,
        "splits": tuple(train_graphs(job.plan, job.data)),
        "image_ids": _training_images(job),
        "precision": job.flags.precision,
    }


def _detector_inputs(job: Job, vocabulary: Vocabulary) -> object:
    return training_inputs(job.data, vocabulary, seed=job.plan.seed, **_detector_arguments(job))


def _train_detectors(job: Job, vocabulary: Vocabulary) -> Path:
    def build(path: Path) -> None:
        device, seed = job.hardware.device, job.plan.seed
        train_detectors(
            job.data, vocabulary, path, device=device, seed=seed, **_detector_arguments(job)
        )

    return job.cache.entry("detectors", _detector_inputs(job, vocabulary), build)


def _remember_training(images: Images, train: Dataset) -> Images:
    """Keeps what is needed to refuse foreign features, or too few counted questions, later."""
    if images.config.regions == "gqa":
        ids = train.questions.image_ids
        with images.data.object_features() as features:
            sample = (features[image].features for image in spread(ids, 1000))
            images = replace(images, feature_statistics=FeatureStatistics.fit(sample))
    meta = train.knowledge.meta if train.knowledge else {}
    return replace(images, questions_per_image=meta.get("questions_per_image"))


def _word_vectors(job: Job, words: list[str]) -> dict[str, NDArray[np.float32]]:
    if (file := job.glove) is None:
        logger.info("No GloVe file: word vectors start random")
        return {}
    vectors = load_glove(file, words)
    logger.info("GloVe has %s of %s words", f"{len(vectors):,}", f"{len(words):,}")
    return vectors


def _sample(job: Job, images: Images) -> Dataset:
    """A few training questions. True graphs stand in for those of detectors not yet trained."""
    plan, train = job.plan, job.tables[0]
    ids, knowledge = spread(train.image_ids, 64), None
    untrained = plan.detection is not None and images.detectors is None
    source = KNOWLEDGE[plan.input.knowledge]
    if untrained and source.uses_detector:
        known, files = set(train.image_ids), train_graphs(plan, job.data).values()
        graphs = (pair for file in files for pair in iter_scene_graphs(file) if pair[0] in known)
        knowledge = graph_knowledge(islice(graphs, 64), images.vocabulary, images.rows)
        ids = knowledge.image_ids or ids
    else:
        knowledge = source.build(images, plan.train, ids)
    regions = None if untrained and plan.input.regions == "detector" else images.regions(ids)
    about = np.flatnonzero(np.isin(train.image_ids, ids)[train.image])
    return Dataset(train.select(about[:1024]), Lexicon.of(train, []), knowledge, regions)


def _estimate(job: Job, images: Images) -> None:
    """Says what time and disk the run needs, from a few trial steps, and refuses a full disk."""
    plan, (train, val, test) = job.plan, job.tables
    seconds, cached = 0.0, float(sum(images.uncached_bytes(t.image_ids) for t in job.tables))
    untrained = plan.detection and images.detectors is None
    if (
        untrained
        and not job.cache.path("detectors", _detector_inputs(job, images.vocabulary)).exists()
    ):
        cost = estimate_training(job.data, device=job.hardware.device, **_detector_arguments(job))
        seconds = cost.seconds + cost.seconds_per_image * sum(len(t.image_ids) for t in job.tables)
        cached += cost.scratch_bytes + cost.disk_bytes
    sample = _sample(job, images)
    model = Model(Blueprint.of(plan.reasoner, plan.recipe, sample), job.reasoner)
    schedule = Schedule(plan.recipe, len(train), plan.seed)
    seconds += seconds_per_step(model, sample, job.hardware) * schedule.steps
    # A checkpoint is four float32 copies, and the next is written before the last is dropped.
    size = 32 * sum(p.numel() for p in model.parameters()) + 50 * (len(val) + len(test))
    logger.info(
        "Expect about %s of training, %s in %s, and up to %s in the cache",
        *(format_time(seconds), format_size(size), job.out, format_size(cached)),
    )
    require_space(job.out, size, "--out")
    require_space(job.cache.root, cached, "--cache")
