"""What a run reads and how long it trains, and the MAC control that matches both."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gqa_knowledge import RowLimits

from gqa_challenge.config.flags import Submit
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.engine.trainer import Schedule
from gqa_challenge.models.storage import MODEL, load_model
from gqa_challenge.models.training_set import epoch_tables
from gqa_challenge.plan import Plan
from gqa_challenge.run.job import Job
from gqa_challenge.run.settings import without_unused
from gqa_challenge.study.grid import BASELINES, MAC, Setting
from gqa_challenge.study.results import Budget, Inputs


def network_inputs(plan: Plan) -> Inputs | None:
    """Returns what the run's network reads, or None if it has no network."""
    recipe = plan.recipe
    if recipe is None:
        return None
    reads_graph = "graph streams" in KNOWLEDGE[plan.input.knowledge].provides
    text_encoder = Path(recipe.text_encoder)
    return Inputs(
        rows=recipe.rows if reads_graph else None,
        boxes=recipe.boxes and reads_graph,
        regions=plan.input.regions,
        streams=recipe.streams,
        text_encoder=text_encoder.name if text_encoder.is_absolute() else recipe.text_encoder,
    )


def training_budget(job: Job) -> Budget | None:
    """Returns the size and the training of the run's network, or None if it has no network."""
    if job.plan.recipe is None:
        return None
    [train] = epoch_tables(job.data, job.cache, job.plan, job.tables.train, epochs=1)
    ids = train.ids() if job.plan.generation else []
    generated = sum(question_id.startswith("generated-") for question_id in ids)
    parameters = None
    if job.complete:
        parameters = sum(each.numel() for each in load_model(job.out / MODEL).parameters())
    return Budget(
        parameters=parameters,
        real_questions=len(train) - generated,
        generated_questions=generated,
        epochs=job.plan.recipe.epochs,
        steps=Schedule(job.plan.recipe, len(train), job.plan.seed).steps,
    )


def find_control(setting: Setting, jobs: Mapping[Setting, Sequence[Job]]) -> Setting | None:
    """Returns the MAC row that has the same inputs, questions and steps as this row.

    It is plain MAC where that has them. Otherwise only rows that read scene graphs get a control.
    """
    job = jobs[setting][0]
    inputs = network_inputs(job.plan)
    mac = Setting(setting.knowledge, MAC)
    if inputs is None or setting.reasoner == MAC or setting.knowledge in BASELINES:
        return None
    if mac not in jobs:
        return None
    if _conditions(job) == _conditions(jobs[mac][0]):
        return mac
    return replace(mac, matched_to=setting.reasoner) if inputs.rows else None


def control_flags(mac: Submit, other: Job) -> Submit:
    """Returns MAC's flags with the inputs, the questions and the steps of another run."""
    recipe = other.plan.recipe
    assert recipe is not None
    generation = other.plan.generation
    matched = replace(
        mac,
        regions=other.plan.input.regions,
        detector=other.flags.detector,
        detectors=other.flags.detectors,
        detection=other.flags.detection,
        boxes=recipe.boxes,
        rows=_without_probabilities(recipe.rows),
        model=replace(mac.model, streams=recipe.streams, text_encoder=recipe.text_encoder),
        optimizer=replace(mac.optimizer, simple_questions=recipe.simple_questions),
        generated_questions=generation.per_image if generation else 0,
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
    )
    return without_unused(matched)


def _conditions(job: Job) -> object:
    """Returns all that a control must match. Sizes and optimizers stay each model's own."""
    inputs = network_inputs(job.plan)
    if inputs and inputs.rows:
        inputs = replace(inputs, rows=_without_probabilities(inputs.rows))
    recipe = job.plan.recipe
    assert recipe is not None
    questions = len(job.tables.train), recipe.simple_questions
    return inputs, questions, recipe.epochs, recipe.batch_size


def _without_probabilities(rows: RowLimits) -> RowLimits:
    """MAC reads no probabilities, so it would take an unlikely label for a fact."""
    return replace(rows, probabilities=False)
