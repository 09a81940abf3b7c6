"""Short digests of a stage's inputs, by which a cache knows that it is stale."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Set
from pathlib import Path

import msgspec

from gqa_data.errors import require_file

_WHOLE_BYTES = 64 * 2**20
_SAMPLES = 64
_SAMPLE_BYTES = 2**16


def fingerprint(*parts: object) -> str:
    """Sixteen hex digits over JSON-able values, sets, dataclasses, structs and Paths.

    A file of up to 64 MiB counts by its content alone. A larger one counts by its size, its time
    of change and evenly spaced blocks. A folder counts by its visible entries and their names.
    """
    text = json.dumps(parts, sort_keys=True, default=_describe)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _describe(value: object) -> object:
    if isinstance(value, Path):
        if value.is_dir():
            entries = (entry for entry in value.iterdir() if not entry.name.startswith("."))
            return {"<folder>": {entry.name: entry for entry in entries}}
        return {"<file>": _digest(value)}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(map(fingerprint, value))
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")


def _digest(path: Path) -> str:
    require_file(path)
    status = path.stat()
    with path.open("rb") as file:
        if status.st_size <= _WHOLE_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
        for sample in range(_SAMPLES):
            file.seek((status.st_size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()
