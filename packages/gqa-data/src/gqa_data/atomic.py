"""Writes that appear whole or not at all."""

import glob
import os
import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gqa_data.errors import DataError


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield an unused hidden sibling of `path`, for the caller to make as a file or a folder.

    On success it is flushed to disk and takes the place of `path`; on failure it is removed and
    `path` is untouched. It keeps the suffix, for writers that choose their format by it.
    """
    path = Path(path).resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise DataError(f"{path}: is a pipe or a device; write to a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:40]}.partial-{socket.gethostname()[:40]}-"
    _remove_abandoned(path.parent, prefix)

    def sibling() -> Path:
        return path.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}{path.suffix}")

    temporary, replaced = sibling(), sibling()
    try:
        yield temporary
        for written in (*temporary.rglob("*"), temporary):
            _flush(written)
        if path.is_dir():
            if not temporary.is_dir():
                raise DataError(f"{path}: is a folder; give the name of a file to write")
            path.rename(replaced)  # A rename cannot replace a folder that holds files.
        temporary.replace(path)
        _flush(path.parent)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        _remove(temporary)
        _remove(replaced)


def _flush(path: Path) -> None:
    if os.name != "posix" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Free the space that killed writers of the same path, on this host, left behind."""
    if os.name != "posix":  # Elsewhere, signal 0 is no harmless probe.
        return
    for leftover in folder.glob(f"{glob.escape(prefix)}*"):
        try:
            os.kill(int(leftover.name.removeprefix(prefix).split("-")[0]), 0)
        except ProcessLookupError:
            _remove(leftover)
        except (PermissionError, ValueError, OverflowError):
            continue  # Another user's live process, or not one of our names.
