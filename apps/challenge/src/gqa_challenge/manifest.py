"""A run's folder: its files, its manifest, and the guard against mixing two runs in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout
from gqa_data import atomic_path

from gqa_challenge.errors import RunError
from gqa_challenge.plan import Plan

FORMAT_VERSION = 1
MANIFEST, MODEL, CHECKPOINT = "run.json", "model.safetensors", "checkpoint.safetensors"
SUBMISSION_FILE, VAL_PREDICTIONS = "submission.json", "val_predictions.json"
METRICS, DETECTORS = "metrics.json", "detectors"
RUN_FILES = (MANIFEST, MODEL, CHECKPOINT, SUBMISSION_FILE, VAL_PREDICTIONS, METRICS, DETECTORS)


@dataclass(frozen=True)
class Result:
    accuracy: float
    interval: tuple[float, float] | None
    file: str  # all of the split's metrics


@dataclass(frozen=True)
class Manifest:
    plan: Plan
    inputs: dict[str, str]
    data: str  # where the data was; later commands look there unless told otherwise
    results: dict[str, Result] = field(default_factory=dict)  # by split, once finished
    predictions: int = 0
    format_version: int = FORMAT_VERSION

    @property
    def finished(self) -> bool:
        return self.predictions > 0

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        if not path.is_file():
            raise RunError(f"{folder} has no {MANIFEST}; give a folder that `gqa submit` wrote")
        try:
            fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
            if (version := fields.get("format_version")) != FORMAT_VERSION:
                raise RunError(
                    f"{path} has format version {version}, and this release reads "
                    f"{FORMAT_VERSION}; upgrade gqa-challenge"
                )
            return msgspec.convert(fields, cls)
        except msgspec.DecodeError as error:
            raise RunError(f"{path} is damaged ({error}); restore it, or train again") from None


def write_json(path: Path, value: object) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """The system holds the lock for the process, so a kill leaves none behind."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise RunError(
            f"{folder} is in use by another run; wait, or choose another --out"
        ) from None
    with held:
        yield


def earlier_run(folder: Path) -> Manifest | None:
    """The run that `folder` holds, unless it stopped before there was anything to lose."""
    if not (folder / MANIFEST).exists():
        if found := [name for name in RUN_FILES if (folder / name).exists()]:
            raise RunError(f"{folder} holds a {found[0]} of no known run; choose another --out")
        return None
    manifest = Manifest.load(folder)
    trained = (folder / CHECKPOINT).exists() or (folder / MODEL).exists()
    return manifest if trained or manifest.finished else None


def require_same(folder: Path, earlier: dict[str, Any], now: dict[str, Any], what: str) -> None:
    if changed := [name for name in earlier | now if earlier.get(name) != now.get(name)]:
        raise RunError(
            f"{folder} holds a run with other {what} ({', '.join(changed)}); "
            "choose another --out, or delete that folder"
        )


def flat_settings(plan: Plan) -> dict[str, Any]:
    fields = asdict(plan)
    return {**fields.pop("sight"), **fields.pop("recipe"), **fields}
