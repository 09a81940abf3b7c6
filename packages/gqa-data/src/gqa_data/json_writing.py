"""Writes a JSON object or array one record at a time, atomically."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from gqa_data.atomic import atomic_path

_encode = msgspec.json.Encoder().encode


def write_json_array(path: str | Path, items: Iterable[object]) -> None:
    _write(path, b"[", map(_encode, items), b"]\n")


def write_json_object(path: str | Path, members: Iterable[tuple[str, object]]) -> None:
    _write(path, b"{", (_encode(key) + b":" + _encode(value) for key, value in members), b"}\n")


def _write(path: str | Path, opening: bytes, records: Iterable[bytes], closing: bytes) -> None:
    with atomic_path(path) as temporary, temporary.open("wb", buffering=2**20) as file:
        file.write(opening)
        separator = b""
        for record in records:
            file.write(separator + record)
            separator = b","
        file.write(closing)
