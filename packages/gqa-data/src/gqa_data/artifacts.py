"""Artifacts: one safetensors file that says what it is, opened without reading its arrays."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gqa_data.atomic import atomic_path
from gqa_data.errors import DataError, require_file, unreadable

# One metadata entry, because safetensors writes several in no fixed order, and equal artifacts
# must be equal files for `fingerprint`.
_LABEL = "gqa"
_DTYPES = {
    "BOOL": "?",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"I{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}


@dataclass(frozen=True, eq=False)
class Artifact:
    arrays: dict[str, NDArray[Any]]
    meta: dict[str, Any]


def save_artifact(
    path: str | Path,
    kind: str,
    version: int,
    arrays: Mapping[str, NDArray[Any]],
    meta: Mapping[str, Any],
) -> None:
    """Write `arrays` and JSON-able `meta` atomically, labelled with a kind and format version."""
    label = json.dumps({"kind": kind, "version": version, "meta": dict(meta)})
    # safetensors copies an array's memory as it lies, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic_path(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(dense, temporary, metadata={_LABEL: label})
        except SafetensorError as error:
            raise DataError(f"{path}: could not be written ({error})") from error
        temporary.chmod(mode)  # safetensors may ignore the umask.


def open_artifact(path: str | Path, kind: str, version: int) -> Artifact:
    """Map an artifact's arrays read-only. Any other kind or format version is refused."""
    path = Path(path)
    require_file(path)
    try:
        with safe_open(path, framework="numpy") as file:  # Checks offsets against the file's size.
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise unreadable(
            path, f"is truncated, or is no safetensors file ({error}); make it again"
        ) from error
    try:
        label = json.loads(metadata[_LABEL])
        found_kind, found_version, meta = label["kind"], label["version"], label["meta"]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise DataError(
            f"{path}: is a safetensors file, but not of kind {kind!r}; check the path"
        ) from error
    if found_kind != kind:
        raise DataError(f"{path}: is of kind {found_kind!r}, not {kind!r}; check the path")
    if found_version != version:
        raise DataError(
            f"{path}: has {kind} format version {found_version}, and this release reads version "
            f"{version}; make it again, or use the release that wrote it"
        )
    return Artifact(_map_arrays(path), meta)


def _map_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The library's numpy loader copies; its documented layout lets us map instead."""
    content = np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    del header["__metadata__"]
    arrays = {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise DataError(f"{path}: array {name!r} has the unsupported type {entry['dtype']}")
        begin, end = entry["data_offsets"]
        raw = content[start + begin : start + end]
        arrays[name] = raw.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def pack_strings(strings: Sequence[str]) -> NDArray[np.uint8]:
    """A list of strings as one array (its JSON), for lists too long for an artifact's meta."""
    return np.frombuffer(msgspec.json.encode(list(strings)), dtype=np.uint8)


def unpack_strings(packed: NDArray[np.uint8]) -> list[str]:
    try:
        return msgspec.json.decode(packed.tobytes(), type=list[str])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(f"a stored list of strings is damaged ({error}); make it again") from error
