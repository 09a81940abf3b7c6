"""Turns resolved flags and a data folder into a plan, and refuses one that cannot work."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from gqa_data import DataFolder, split_tier
from gqa_detect import Detectors
from gqa_engine import Cache
from gqa_parser import ParserConfig
from gqa_toy import is_toy

from gqa_challenge.answerers import ANSWERERS, parts_read
from gqa_challenge.answerers.vlm import vlm_config
from gqa_challenge.config.flags import DEFAULT_TRAIN, DEFAULT_VAL, Submit
from gqa_challenge.config.options import flag, flatten, with_options, with_values
from gqa_challenge.config.recipe import Preset, Recipe, detector_settings
from gqa_challenge.data.generated import GENERATED_TRAIN, GENERATED_VAL, Generation, with_generated
from gqa_challenge.data.inputs import InputConfig
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.data.knowledge.detected import is_simulated
from gqa_challenge.data.questions import SUBMISSION, TESTDEV
from gqa_challenge.data.scene_set import missing_input, require_inputs
from gqa_challenge.errors import MissingInputError, RunError
from gqa_challenge.models.model import REASONERS
from gqa_challenge.plan import Plan
from gqa_challenge.run.input_choice import choose_input, with_photo_coverage
from gqa_challenge.run.settings import recipe_values, require_all_used, unmet_need

logger = logging.getLogger(__name__)


class Splits(NamedTuple):
    train: tuple[str, ...]
    val: str
    test: str


def make_plan(
    flags: Submit,
    data: DataFolder,
    cache: Cache,
    usual_preset: Preset,
    custom_reasoner: str | None = None,
    stored: Plan | None = None,
) -> Plan:
    """Decides every setting that the flags leave open.

    Args:
        custom_reasoner: The name of a network of the user's own.
        stored: The run that is already in the folder. What it took from its preset is kept, so
            that its command still resumes it after the preset has changed.
    """
    problem = unmet_need(flags)
    if problem:
        raise RunError(problem)
    preset = flags.preset or usual_preset
    config = choose_input(flags, data)
    flags = replace(flags, detector=config.detector or flags.detector)
    base = _preset_recipe(flags, preset, stored)
    defaults = dict(flatten(detector_settings(preset), "detection."))
    defaults |= recipe_values(base) if base else {}
    require_all_used(flags, defaults, custom_reasoner is not None)

    source = KNOWLEDGE[config.knowledge]
    per_image = flags.generated_questions
    if per_image is None:
        per_image = base.generated_questions if base else 0
    splits = _choose_splits(flags, data, config, generates=per_image > 0)
    # A statistical run of format 2 has no threshold of its own, and is resumed as it began.
    as_format_2 = stored and stored.input.counted == "balanced" and stored.input.threshold is None
    fits_density = base is not None and not as_format_2
    if fits_density and flags.generated_questions is None:
        real_train = [split for split in splits.train if split != GENERATED_TRAIN]
        per_image = source.generated_questions(data, real_train, splits.test, per_image)
        splits = _choose_splits(replace(flags, test=splits.test), data, config, per_image > 0)
    generation = _generation(flags, data, splits, per_image) if per_image else None
    data = with_generated(data, generation, cache)
    config = source.configure(config, data, [*splits.train, splits.val, splits.test])
    if fits_density:
        config = source.with_threshold(config, data, splits.test)
    config = with_photo_coverage(flags, config, data, splits.train, splits.val)

    detection = None
    if config.detector and not flags.detectors:
        detection = with_options(detector_settings(preset), flags.detection)
    settings = Detectors.load(flags.detectors).settings if flags.detectors else detection
    if settings and not settings.hypernyms and flags.rows.hypernyms is None:
        flags = with_values(flags, {"rows.hypernyms": False})  # or the streams would add them again
    recipe = _recipe(flags, base, custom_reasoner is not None) if base else None
    answerers = flags.answerers or ()
    plan = Plan(
        input=config,
        answerers=answerers,
        preset=preset,
        reasoner=custom_reasoner or flags.reasoner,
        recipe=recipe,
        detection=detection,
        parser=with_options(ParserConfig(), flags.parser) if "programs" in answerers else None,
        vlm=vlm_config(flags.vlm) if "vlm" in answerers else None,
        train=splits.train,
        val=splits.val,
        test=splits.test,
        seed=flags.seed or 0,
        toy=is_toy(data.root),
        generation=generation,
        train_images=flags.train_images,
        limit=flags.limit,
        init=flags.init.resolve().name if flags.init else None,
    )
    _require_effects(flags, plan, base)
    _require_data(plan, data)
    return replace(plan, overrides=_overrides(flags, plan, base))


def _preset_recipe(flags: Submit, preset: Preset, stored: Plan | None) -> Recipe | None:
    if flags.reasoner is None or "neural" not in (flags.answerers or ()):
        return None
    source = KNOWLEDGE[str(flags.knowledge)]
    recipe = source.adjust(REASONERS[flags.reasoner].presets[preset], preset)
    if "graph streams" not in source.provides and recipe.boxes:
        recipe = replace(recipe, boxes=False)
    if stored is None or stored.recipe is None:
        return recipe
    wanted = flags.reasoner, flags.knowledge, preset
    if (stored.reasoner, stored.input.knowledge, stored.preset) != wanted:
        return recipe
    todays = dict(flatten(recipe))
    overridden = [text.split()[0] for text in stored.overrides]
    overridden += ["min_steps"] if "epochs" in overridden else []
    return with_values(stored.recipe, {name: todays[name] for name in overridden if name in todays})


def _recipe(flags: Submit, recipe: Recipe, custom_reasoner: bool) -> Recipe:
    """Returns the preset's recipe with the flags applied."""
    has_boxes = "graph streams" in KNOWLEDGE[str(flags.knowledge)].provides
    if flags.boxes not in (None, recipe.boxes) and has_boxes:
        # Rows with equal labels differ only by their boxes.
        rows = replace(recipe.rows, distinct=not flags.boxes)
        recipe = replace(recipe, boxes=bool(flags.boxes), rows=rows)
    recipe = with_options(recipe, flags.model)
    recipe = with_options(recipe, flags.optimizer)
    recipe = replace(
        recipe,
        rows=with_options(recipe.rows, flags.rows),
        batch_size=flags.batch_size or recipe.batch_size,
        learning_rate=flags.learning_rate or recipe.learning_rate,
    )
    if flags.epochs is not None:
        recipe = replace(recipe, epochs=flags.epochs, min_steps=0)
    reads_heads = "model.heads" not in REASONERS[str(flags.reasoner)].unused
    if reads_heads and not custom_reasoner and recipe.dim % recipe.heads:
        raise RunError(f"--model.dim {recipe.dim} is no multiple of --model.heads {recipe.heads}")
    return recipe


def _choose_splits(flags: Submit, data: DataFolder, config: InputConfig, generates: bool) -> Splits:
    """Generated questions stand in for default splits that the data lacks."""
    train = DEFAULT_TRAIN if flags.train is None else flags.train
    val = flags.val or DEFAULT_VAL
    if generates and train == DEFAULT_TRAIN and not data.has_split(train[0]):
        train = ()
    if generates and val == DEFAULT_VAL and not data.has_split(val):
        val = GENERATED_VAL
    if not (train or generates):
        raise RunError("--train needs a split, such as train_balanced, or --generated-questions N")
    test = flags.test or _default_test(flags, data, config) or val
    for split in (*train, val, test):
        if not (generates and split == GENERATED_VAL):
            data.question_files(split)  # raises for a split that is absent
    return Splits((*train, GENERATED_TRAIN) if generates else train, val, test)


def _default_test(flags: Submit, data: DataFolder, config: InputConfig) -> str | None:
    """Returns the largest test split that the run can answer."""
    slow = any(ANSWERERS[name].slow for name in flags.answerers or ())
    for split in filter(data.has_split, [TESTDEV] if slow else [SUBMISSION, TESTDEV]):
        if "context" in KNOWLEDGE[config.knowledge].provides and not config.reads_photos:
            return split  # what it counts is decided later, and checked then
        missing = missing_input(replace(config, counted="balanced"), data, split)
        if not missing:
            return split
        logger.info("%s is not answered, because the data has no %s", split, missing)
    return None


def _generation(flags: Submit, data: DataFolder, splits: Splits, per_image: int) -> Generation:
    real = [split for split in splits.train if split != GENERATED_TRAIN]
    tiers = dict.fromkeys(map(split_tier, real or DEFAULT_TRAIN))
    graphs = tuple(filter(data.scene_graphs_file, tiers))
    if not graphs:
        raise RunError(
            f"{data.root} has no scene graphs for {' or '.join(tiers)} to generate questions from; "
            "fetch them with `gqa download --parts scene-graphs`"
        )
    return Generation(
        per_image=per_image,
        graphs=graphs,
        held_out=(splits.val, splits.test),
        seed=flags.seed or 0,
        max_images=flags.train_images,
    )


def _require_effects(flags: Submit, plan: Plan, base: Recipe | None) -> None:
    """Refuses settings for a kind of training data that the run does not have."""
    if base is None or plan.recipe is None:
        return
    lacking = {}
    if not plan.generation:
        lacking["optimizer.fresh_questions"] = "--generated-questions"
        lacking["optimizer.simple_questions"] = "--generated-questions"
    if not is_simulated(plan.input, plan.train):
        lacking["optimizer.error_curriculum"] = "--simulate"
    if not plan.recipe.rows.probabilities:
        lacking["model.attention_prior"] = "--rows.probabilities"
    values = dict(flatten(flags))
    preset_values = dict(flatten(base))
    for name, needed in lacking.items():
        if values.get(name) not in (None, preset_values[name.rpartition(".")[2]]):
            raise RunError(f"{flag(name)} has no effect without {needed}; leave it out")


def _require_data(plan: Plan, data: DataFolder) -> None:
    """Refuses a data folder that lacks what the plan reads."""
    config = plan.input
    source = KNOWLEDGE[config.knowledge]
    config.check(data)
    reads_streams = "streams" in parts_read(plan.answerers) & source.provides
    if plan.recipe:  # the other answerers learn from as many photos as there are
        require_inputs(replace(config, photos=False), data, plan.train)
    require_inputs(config, data, [plan.val, plan.test])

    graphs = list(plan.train_graphs(data).values())
    learns_labels = reads_streams and not (config.detector or plan.init)
    if plan.detection and not graphs:
        lesson = "detectors; pass --detectors, or unpack"
    elif (learns_labels or plan.parser) and not source.label_graphs(config, graphs):
        lesson = "its labels; unpack"
    else:
        return
    raise MissingInputError(
        f"{data.root} has no scene graphs for {plan.train[0]}, from which this run learns {lesson} "
        "sceneGraphs.zip there"
    )


def _overrides(flags: Submit, plan: Plan, base: Recipe | None) -> tuple[str, ...]:
    """Returns how the plan differs from its preset, each as a name and a value."""
    changes = _changes(base, plan.recipe)
    if flags.epochs is not None:
        changes.pop("min_steps", None)
        changes["epochs"] = flags.epochs
    changes |= _changes(detector_settings(plan.preset), plan.detection, "detection.")
    return tuple(
        f"{name} {'+'.join(map(str, value)) if isinstance(value, tuple) else value}"
        for name, value in changes.items()
    )


def _changes(before: object, after: object, prefix: str = "") -> dict[str, Any]:
    usual = dict(flatten(before or {}, prefix))
    return {name: value for name, value in flatten(after or {}, prefix) if usual.get(name) != value}
