"""Artifacts: one safetensors file that says what it is, opened without reading its arrays."""

import json
import shutil
import zlib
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
_BLOCK_BYTES = 2**20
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
    version: int
    offsets: dict[str, int]  # where each array starts in the file, in bytes


def save_artifact(
    path: str | Path,
    kind: str,
    version: int,
    arrays: Mapping[str, NDArray[Any]],
    meta: Mapping[str, Any],
) -> None:
    """Write `arrays` and JSON-able `meta` atomically, with a kind, a version and checksums."""
    # safetensors copies an array's memory as it lies, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    checksums = {name: zlib.crc32(dense[name].ravel().data) for name in sorted(dense)}
    label = json.dumps({"kind": kind, "version": version, "meta": dict(meta), "crc32": checksums})
    with atomic_path(path) as temporary:
        # safetensors makes a temporary file of its own, which a kill would leave behind. In this
        # folder, whose name marks it as partial, the next write to `path` removes it.
        scratch = temporary.with_name(f"{temporary.name}.d")
        scratch.mkdir()
        try:
            written = scratch / "artifact"
            written.touch()
            mode = written.stat().st_mode
            save_file(dense, written, metadata={_LABEL: label})
            written.chmod(mode)  # safetensors may ignore the umask.
            written.rename(temporary)
        except SafetensorError as error:
            raise DataError(f"{path}: could not be written ({error})") from error
        finally:
            shutil.rmtree(scratch)


def open_artifact(
    path: str | Path, kind: str, version: int, *, oldest: int | None = None
) -> Artifact:
    """Map an artifact's arrays read-only, after checking them against their checksums.

    Another kind is refused, and so is any format version but those from `oldest` to `version`.
    """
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
    if found_version not in range(oldest or version, version + 1):
        raise DataError(
            f"{path}: has {kind} format version {found_version}, and this release reads version "
            f"{version}; make it again, or use the release that wrote it"
        )
    arrays, offsets = _map_arrays(path)
    # Files of release 0.1 have no checksums.
    for name, checksum in label.get("crc32", {}).items():
        if name not in arrays or _crc32(path, offsets[name], arrays[name].nbytes) != checksum:
            raise DataError(
                f"{path}: is damaged: array {name!r} does not match its checksum; "
                "restore the file, or make it again"
            )
    return Artifact(arrays, meta, found_version, offsets)


def _map_arrays(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, int]]:
    """The library's numpy loader copies; its documented layout lets us map instead."""
    content = np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    del header["__metadata__"]
    arrays, offsets = {}, {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise DataError(f"{path}: array {name!r} has the unsupported type {entry['dtype']}")
        begin, end = entry["data_offsets"]
        raw = content[start + begin : start + end]
        arrays[name] = raw.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        offsets[name] = start + begin
    return arrays, offsets


def _crc32(path: Path, offset: int, size: int) -> int:
    """Reads the file and not its map, whose pages would all count as resident memory."""
    checksum = 0
    with path.open("rb") as file:
        file.seek(offset)
        for done in range(0, size, _BLOCK_BYTES):
            checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, size - done)), checksum)
    return checksum


def pack_strings(strings: Sequence[str]) -> NDArray[np.uint8]:
    """A list of strings as one array (its JSON), for lists too long for an artifact's meta."""
    return np.frombuffer(msgspec.json.encode(list(strings)), dtype=np.uint8)


def unpack_strings(packed: NDArray[np.uint8]) -> list[str]:
    try:
        return msgspec.json.decode(packed.tobytes(), type=list[str])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(f"a stored list of strings is damaged ({error}); make it again") from error
