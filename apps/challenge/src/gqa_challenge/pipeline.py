"""`gqa submit`: from a data folder to a scored submission."""

import shutil
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import torch
from gqa_data import atomic_path, fingerprint, write_predictions
from gqa_detect import Detectors

from gqa_challenge import manifest as files
from gqa_challenge.cache import Cache, default_cache
from gqa_challenge.errors import RunError
from gqa_challenge.hardware import Hardware
from gqa_challenge.manifest import Manifest, earlier_run, exclusive, flat_settings, require_same
from gqa_challenge.model import Model
from gqa_challenge.plan import Plan, find_glove, make_plan, open_data
from gqa_challenge.predictor import Predictor
from gqa_challenge.prepare import Prepared, input_prints, prepare, read_tables
from gqa_challenge.reasoner import Factory
from gqa_challenge.recipe import Preset
from gqa_challenge.run import Run, save_model, spell_answers
from gqa_challenge.scoring import score_run, summary
from gqa_challenge.settings import Place, Submit
from gqa_challenge.sources import require_space
from gqa_challenge.team import Team
from gqa_challenge.train import Training
from gqa_challenge.voice import Voice, size_text, time_text


def submit(flags: Submit, reasoner: Factory | None = None, verbose: bool = False) -> Path:
    """Returns the run's folder. Repeated, it resumes the run, or finds it finished.

    `reasoner` builds a reasoner of your own, which is trained with `flags.reasoner`'s recipe.
    """
    return carry_out(flags, reasoner, Voice(verbose and Team.from_environment().leads))


def carry_out(flags: Submit, reasoner: Factory | None, voice: Voice) -> Path:
    team, hardware = Team.from_environment(), flags.hardware()
    cache = Cache(flags.cache or default_cache())
    out = flags.out or default_out(flags, reasoner)
    with ExitStack() as held:
        with team.leader_first(hardware.device):
            data = open_data(flags.data, cache, voice.bars)
            if flags.detectors and not flags.detector and flags.knowledge == "detected":
                photos = Detectors.load(flags.detectors).source == "detectron2"
                flags = replace(flags, detector="detectron2" if photos else "regions")
            usual: Preset = "paper" if hardware.device.type == "cuda" else "small"
            plan = make_plan(flags, data, usual)  # mistakes are refused before a folder is made
            if team.leads:
                held.enter_context(exclusive(out))
            elif not (out / files.MANIFEST).exists():
                raise RunError(f"rank {team.rank} cannot see {out}; put --out on a shared disk")
            if earlier := earlier_run(out):
                plan = make_plan(flags, data, earlier.plan.preset)
            if reasoner is not None:
                plan = replace(plan, reasoner=_name(reasoner))
            if earlier:
                require_same(out, flat_settings(earlier.plan), flat_settings(plan), "settings")
            _announce(plan, flags, hardware, team, voice)

            tables, glove = read_tables(plan, data, cache, voice), find_glove(flags.glove, data)
            inputs = input_prints(plan, data, tables, glove, flags.detectors)
            if earlier:
                require_same(out, earlier.inputs, inputs, "inputs")
            manifest = earlier or Manifest(
                plan, inputs, str(data.root.resolve()) if flags.data else ""
            )
            if not manifest.finished:
                own = plan.sight.detector and (earlier or not team.leads)
                detectors = out / files.DETECTORS if own else flags.detectors
                prepared = prepare(plan, data, tables, cache, glove, detectors, hardware, voice)
                if team.leads and not earlier:
                    _begin(out, manifest, prepared)

        if not manifest.finished:
            if not (out / files.MODEL).exists():
                _train(out, plan, prepared, reasoner, hardware, team, voice)
            _answer(Run.load(out, hardware, reasoner), prepared, team, voice)
            if team.leads:
                results = score_run(plan, data, tables, cache, out)
                manifest = replace(manifest, results=results, predictions=len(prepared.test))
                manifest.save(out)
        if team.leads:
            (out / files.CHECKPOINT).unlink(missing_ok=True)
    voice.say("\n" + summary(manifest, out))
    return out


def default_out(flags: Submit, reasoner: Factory | None = None) -> Path:
    """Readable for the main settings, with a digest of any others that were given."""
    data = flags.data.resolve().name if flags.data else "toy"
    parts = [data, flags.knowledge, _name(reasoner) if reasoner else flags.reasoner, flags.preset]
    usual, named = asdict(Submit()), {"data", "knowledge", "reasoner", "preset", *asdict(Place())}
    others = {k: str(v) for k, v in asdict(flags).items() if k not in named and v != usual[k]}
    return Path(
        "runs", "-".join(filter(None, [*parts, fingerprint(others)[:6] if others else None]))
    )


def _name(reasoner: Factory) -> str:
    return str(getattr(reasoner, "__name__", "custom"))


def _announce(plan: Plan, flags: Submit, hardware: Hardware, team: Team, voice: Voice) -> None:
    if plan.recipe.batch_size % team.size:
        raise RunError(
            f"a batch of {plan.recipe.batch_size} cannot be split evenly over {team.size} "
            "processes; set --batch-size to a multiple"
        )
    where = f"{hardware}, {team.size} processes" if team.size > 1 else hardware
    voice.say(f"{'Toy world' if plan.toy else flags.data}: {plan}; on {where}")
    wanted = plan.sight.knowledge != "none" and flags.reasoner != "graph" and not flags.regions
    if wanted and plan.sight.regions == "off":
        voice.say("The data has no object features: three branches, not four")


def _begin(out: Path, manifest: Manifest, prepared: Prepared) -> None:
    manifest.save(out)
    if prepared.detectors:
        with atomic_path(out / files.DETECTORS) as copy:
            shutil.copytree(prepared.detectors, copy)


def _train(
    out: Path,
    plan: Plan,
    prepared: Prepared,
    reasoner: Factory | None,
    hardware: Hardware,
    team: Team,
    voice: Voice,
) -> None:
    torch.manual_seed(plan.seed)
    model = Model(prepared.blueprint, reasoner)
    model.start_from(prepared.glove, prepared.train)
    training = Training(model, prepared.train, hardware, team, plan.seed, voice)
    if team.leads:
        # A checkpoint is four float32 copies, and the next is written before the last is dropped.
        weights = sum(weight.numel() for weight in model.parameters())
        size = 32 * weights + 50 * (len(prepared.val) + len(prepared.test))
        require_space(out, size, "--out")
        voice.say(
            f"Training {weights / 1e6:.1f}M weights ({', '.join(model.blueprint.streams)}) on "
            f"{len(prepared.train):,} questions for {training.schedule.epochs} epochs: "
            f"expect about {time_text(training.rehearse())} and {size_text(size)} in {out}"
        )
    average = training.run(prepared.val, out / files.CHECKPOINT)
    if team.leads:
        save_model(out / files.MODEL, average, prepared.vocabulary)
    team.wait()


def _answer(run: Run, prepared: Prepared, team: Team, voice: Voice) -> None:
    predictor = Predictor(run.model, run.hardware)
    for name, data in (files.VAL_PREDICTIONS, prepared.val), (files.SUBMISSION_FILE, prepared.test):
        answers = predictor.answers(data, team, voice.bars)
        if team.leads:
            write_predictions(run.folder / name, spell_answers(data, run.lexicon, answers))
