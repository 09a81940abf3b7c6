"""A study's cells on disk: which are finished, and whether they belong to this study."""

from dataclasses import dataclass
from pathlib import Path

from gqa_data import DataFolder, fingerprint
from gqa_detect import DetectError, require_detectron2

from gqa_challenge.cache import Cache
from gqa_challenge.errors import RunError
from gqa_challenge.manifest import Manifest, earlier_run, flat_settings
from gqa_challenge.plan import Plan, find_glove
from gqa_challenge.prepare import input_prints, read_tables
from gqa_challenge.settings import Submit
from gqa_challenge.voice import Voice

# Above this size a file's fingerprint includes its time, which a copy need not keep.
_BY_CONTENT = 64 * 2**20


@dataclass(frozen=True)
class Cell:
    folder: Path
    flags: Submit
    plan: Plan

    def finished(self) -> Manifest | None:
        manifest = earlier_run(self.folder)
        return manifest if manifest and manifest.finished else None

    def obstacle(self) -> str | None:
        """Why this machine cannot run the cell, which another may still have finished."""
        if self.plan.sight.detector == "detectron2":
            try:
                require_detectron2()
            except DetectError as error:
                return str(error)
        return None

    def check(self, data: DataFolder, cache: Cache, voice: Voice) -> list[str]:
        """Refuses a run with other settings or data. Returns the inputs that may differ.

        A finished run may have submitted any split, so `gqa submit` can fill a cell.
        """
        manifest = earlier_run(self.folder)
        if manifest is None:
            return []
        theirs, ours = flat_settings(manifest.plan), flat_settings(self.plan)
        free = ("test",) if manifest.finished else ()
        if changed := [name for name in ours if name not in free and theirs[name] != ours[name]]:
            raise RunError(
                f"{self.folder} holds a run with other settings ({', '.join(changed)}); "
                "repeat the flags that it was made with, or choose another --out"
            )
        glove = find_glove(self.flags.glove, data)
        tables = read_tables(self.plan, data, cache, voice)
        prints = input_prints(self.plan, data, tables, glove, self.flags.detectors)
        then = {name: manifest.inputs.get(name, now) for name, now in prints.items()}
        unequal = [name for name, now in prints.items() if then[name] != now]
        for name in unequal:
            given_once = fingerprint(None) in (then[name], prints[name])
            if given_once or self._by_content(name, data, glove):
                raise RunError(
                    f"{self.folder} holds a run with other inputs ({name}); "
                    "give the files that it was made from, or choose another --out"
                )
        return unequal

    def _by_content(self, name: str, data: DataFolder, glove: Path | None) -> bool:
        files: list[Path | None]
        if name.endswith(" questions"):
            files = [*data.question_files(name.removesuffix(" questions"))]
        elif name == "scene graphs":
            files = [data.scene_graphs_file(split) for split in self.plan.splits]
        elif name == "object features":
            with data.object_features() as features:
                files = [*features.files]
        elif name == "detectors" and self.flags.detectors:
            files = [*self.flags.detectors.rglob("*")]
        elif name == "GloVe":
            files = [glove]
        else:
            return False
        return all(file.stat().st_size <= _BY_CONTENT for file in files if file)
