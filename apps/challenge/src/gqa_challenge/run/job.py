"""One `gqa submit` before its long work: its plan, its questions, and what identifies it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import gqa_detect
import gqa_knowledge
import gqa_vocab
from gqa_data import DataFolder, fingerprint
from gqa_detect import SOURCES
from gqa_engine import Cache, Hardware
from gqa_toy import is_toy
from gqa_vocab import load_glove

from gqa_challenge import data as data_code
from gqa_challenge.answerers import ANSWERERS
from gqa_challenge.answerers.base import Environment
from gqa_challenge.config.flags import Runtime, Submit
from gqa_challenge.config.recipe import Preset
from gqa_challenge.data.blind import BlindModel
from gqa_challenge.data.describe_code import describe_code
from gqa_challenge.data.generated import choose, with_generated
from gqa_challenge.data.image_store import open_data
from gqa_challenge.data.knowledge import KNOWLEDGE
from gqa_challenge.data.questions import QuestionTable, question_table
from gqa_challenge.data.scene_set import answerable
from gqa_challenge.errors import RunError
from gqa_challenge.models.base import Factory
from gqa_challenge.models.model import REASONERS
from gqa_challenge.models.storage import MODEL
from gqa_challenge.plan import Plan
from gqa_challenge.run.damage import find_damage
from gqa_challenge.run.manifest import FORMAT_VERSION, Manifest, stored_run
from gqa_challenge.run.planning import make_plan
from gqa_challenge.run.run import Run


class Tables(NamedTuple):
    train: QuestionTable
    val: QuestionTable
    test: QuestionTable


def make_environment(flags: Runtime, reasoner: Factory | None = None) -> Environment:
    hardware = Hardware.choose(flags.device, flags.precision)
    return Environment(hardware, Cache(flags.cache), flags.cuda_graphs, reasoner)


def usual_preset(data: DataFolder, hardware: Hardware) -> Preset:
    return "paper" if hardware.is_cuda and not is_toy(data.root) else "small"


@dataclass(frozen=True)
class Job:
    flags: Submit  # resolved
    plan: Plan
    data: DataFolder
    tables: Tables
    environment: Environment
    out: Path
    parent: Run | None
    earlier: Manifest | None = None  # the same run, as far as it has come in `out`

    @classmethod
    def of(cls, flags: Submit, environment: Environment, out: Path) -> Self:
        """Plans a run from resolved flags. A run that `out` holds keeps its preset."""
        cache = environment.cache
        data = open_data(flags.data, cache)
        stored = None if flags.overwrite else stored_run(out)
        plan = make_plan(
            flags,
            data,
            cache,
            usual_preset=stored.plan.preset if stored else usual_preset(data, environment.hardware),
            custom_reasoner=environment.reasoner and reasoner_name(environment.reasoner),
            stored=stored.plan if stored else None,
        )
        data = with_generated(data, plan.generation, cache)
        parent = Run.open(flags.init, environment) if flags.init else None
        job = cls(flags, plan, data, _read_tables(plan, data, cache), environment, out, parent)
        return replace(job, plan=job._fitted(plan))

    @property
    def cache(self) -> Cache:
        return self.environment.cache

    @property
    def trained_on(self) -> frozenset[str]:
        """The training images, with those of the runs that this one starts from."""
        inherited = self.parent.trained_on if self.parent else frozenset()
        return inherited.union(self.tables.train.image_ids)

    @property
    def training_images(self) -> frozenset[str]:
        """Only these images' scene graphs may shape the run."""
        train, val, test = self.tables
        return frozenset(train.image_ids).difference(val.image_ids, test.image_ids)

    @property
    def glove(self) -> Path | None:
        return self.flags.glove or self.data.glove_file

    @cached_property
    def blind_model(self) -> BlindModel:
        return BlindModel.fit(self.tables.train)

    @property
    def complete(self) -> bool:
        """Whether the folder holds this run, finished and intact."""
        stored = self.earlier
        if not (stored and stored.finished):
            return False
        return not find_damage(self.out, stored, stored.learned_files() + stored.output_files())

    def difference(self, stored: Manifest, ignore: Collection[str] = ()) -> str | None:
        """Says how a stored run differs from this one, or returns None if it is the same run.

        `ignore` names settings, and "code", that may differ.
        """
        plan = stored.plan if stored.format_version >= 3 else self._fitted(stored.plan)
        names = _changed(plan.settings(), self.plan.settings(), ignore)
        if names:
            return f"other settings ({names})"
        if bool(plan.init) != bool(self.plan.init):
            return "other settings (init)"

        plan = replace(plan, input=self.plan.input)  # it may have another test split
        inputs = replace(self, plan=plan).input_fingerprints(stored.format_version)
        names = _changed({name: stored.inputs.get(name, "") for name in inputs}, inputs, ignore)
        if names:
            return f"other inputs ({names})"

        unrecorded = not stored.code and self.environment.reasoner is None  # as in format 1
        if "code" in ignore or unrecorded:
            return None
        names = _changed(stored.code, self.code_fingerprints(), ignore)
        return names and f"other code ({names}; add --allow-code-changes if that changes no result)"

    def input_fingerprints(self, version: int = FORMAT_VERSION) -> dict[str, str]:
        """Returns a fingerprint of each input, made as a run of this format version made it."""
        plan = self.plan
        data = self.data
        config = plan.input
        source = KNOWLEDGE[config.knowledge]
        inputs: dict[str, object] = {"GloVe": self.glove, "detectors": self.flags.detectors}
        for split in plan.splits:
            inputs[f"{split} questions"] = data.question_files(split)
        if self.parent:
            folder = self.parent.folder
            learned = [folder / name for name in self.parent.manifest.learned_files()]
            inputs["--init"] = learned if version >= 3 else folder / MODEL
        if "streams" in source.provides or config.detector:
            inputs["scene graphs"] = plan.train_graphs(data)
        if version == 2:  # it simulated the val images that have no photo
            config = replace(config, simulated=config.simulated + config.photos_only)
        inputs |= source.inputs(config, data, plan.splits)
        if config.reads_features:
            with data.object_features() as features:
                inputs["object features"] = features.files
        if config.reads_photos and version > 1:  # format 1 knew them by their time
            inputs["photos"] = [self._photo_inputs(table, version) for table in self.tables]
        return {name: self.cache.fingerprint(v, version=version) for name, v in inputs.items()}

    def code_fingerprints(self) -> dict[str, str]:
        plan = self.plan
        code: dict[str, object] = {
            "knowledge": (describe_code(KNOWLEDGE[plan.input.knowledge]), data_code),
            "gqa-knowledge": (gqa_knowledge, gqa_vocab),
            "gqa-detect": gqa_detect if plan.input.detector else None,
        }
        for name in plan.answerers:
            code[name] = describe_code(ANSWERERS[name]), ANSWERERS[name].code
        if self.flags.reasoner:
            spec = REASONERS[self.flags.reasoner]
            code["reasoner"] = describe_code(self.environment.reasoner or spec.build), spec.code
        return {name: fingerprint(value) for name, value in code.items()}

    def _photo_inputs(self, table: QuestionTable, version: int) -> object:
        ids = list(filter(self.data.has_photo, table.image_ids))
        if self.plan.input.detects_in_photos and version > 2:  # format 2 knew only the files
            return SOURCES[str(self.plan.input.detector)].inputs(self.data, ids)
        return list(map(self.data.photo, ids))

    def _fitted(self, plan: Plan) -> Plan:
        """Returns the plan with the epochs and the width of word vectors that its inputs give."""
        if plan.recipe is None:
            return plan
        recipe = plan.recipe.fitted_to(len(self.tables.train))
        width = self._given_word_width or recipe.word_width
        if width != recipe.word_width and f"word_width {recipe.word_width}" in plan.overrides:
            raise RunError(f"--model.word-width has no effect: the given vectors are {width} wide")
        return replace(plan, recipe=replace(recipe, word_width=width))

    @cached_property
    def _given_word_width(self) -> int | None:
        if self.parent and self.parent.plan.recipe:
            return self.parent.model.table.shape[1]
        if self.glove is None:
            return None
        vectors = load_glove(self.glove, self.tables.train.words)
        if not vectors:
            raise RunError(f"{self.glove} has none of the training words; give GloVe's own file")
        return len(next(iter(vectors.values())))


def reasoner_name(reasoner: Factory) -> str:
    name = str(getattr(getattr(reasoner, "func", reasoner), "__name__", "custom")).strip("<>")
    return f"custom-{name}" if name in REASONERS else name


def _read_tables(plan: Plan, data: DataFolder, cache: Cache) -> Tables:
    def read(*splits: str) -> QuestionTable:
        return question_table([file for s in splits for file in data.question_files(s)], cache)

    train = read(*plan.train)
    if plan.train_images:
        train = train.about(choose(train.image_ids, plan.train_images))
    val = answerable(read(plan.val), plan.input, data, plan.val)
    test = answerable(read(plan.test), plan.input, data, plan.test)
    if plan.limit is None:
        return Tables(train, val, test)

    def first(table: QuestionTable) -> QuestionTable:
        # Image by image, so that a trial also prepares few images.
        return table.select(table.image.argsort(kind="stable")[: plan.limit])

    return Tables(first(train), first(val), first(test))


def _changed(then: dict[str, Any], now: dict[str, Any], ignore: Collection[str]) -> str:
    names = (name for name in then | now if then.get(name) != now.get(name))
    return ", ".join(name for name in names if name not in ignore)
