"""Prepared data, built once and shared between runs and processes."""

import fcntl
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock
from gqa_data import atomic_path, fingerprint
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)


class Entry(NamedTuple):
    key: str
    name: str
    size: int  # in bytes
    used: float  # the time of its last use


class Cache:
    """An entry is the folder KEY, which holds the entry's file or folder and its digest."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = Path(root or user_cache_path("gqa"))
        self._in_use: dict[str, IO[bytes]] = {}

    def fingerprint(self, *parts: object, version: int = 2) -> str:
        return fingerprint(*parts, memo=self.root / "digests", version=version)

    def path(self, name: str, inputs: object) -> Path:
        """An entry's place. `inputs` must hold all that shapes it, with the modules of its code."""
        return self.root / self.fingerprint(name, inputs) / name

    def entry(self, name: str, inputs: object, build: Callable[[Path], object]) -> Path:
        """The entry, built if it is absent or damaged. A second process waits for the first."""
        path = self.path(name, inputs)
        key, digest = path.parent.name, path.with_name("digest")
        self._use(key)
        with FileLock(self.root / "locks" / f"{key}.build"):
            if path.exists() and digest.exists():
                if digest.read_bytes() == self.fingerprint(path).encode():
                    return path
                logger.info("%s is damaged, and is built again", path)
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            path.parent.mkdir(exist_ok=True)
            build(path)
            with atomic_path(digest) as temporary:
                temporary.write_text(self.fingerprint(path))
        return path

    def folder(self, name: str) -> Path:
        """An entry that its user fills and checks by itself."""
        path = self.path(name, None)
        self._use(path.parent.name)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def entries(self) -> Iterator[Entry]:
        for folder in self.root.glob("[0-9a-f]" * 16 + "/"):
            with suppress(FileNotFoundError):  # another process may be changing it
                names = {path.name for path in folder.glob("[!.]*")} - {"digest", "lock"}
                size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
                lock = self.root / "locks" / folder.name
                used = (lock if lock.exists() else folder).stat().st_mtime
                yield Entry(folder.name, min(names, default="unfinished"), size, used)

    def remove(self, key: str) -> bool:
        """False if a job is using the entry. A job that needs it meanwhile waits, and builds it."""
        (self.root / "locks").mkdir(exist_ok=True)
        with (self.root / "locks" / key).open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            (self.root / key / "digest").unlink(missing_ok=True)  # so that a part is never trusted
            shutil.rmtree(self.root / key)
        return True

    def _use(self, key: str) -> None:
        """Holds a shared lock while this object lives, so that nothing removes the entry."""
        if key not in self._in_use:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            self._in_use[key] = (self.root / "locks" / key).open("ab")
            fcntl.flock(self._in_use[key], fcntl.LOCK_SH)
            os.utime(self._in_use[key].fileno())

    def __del__(self) -> None:
        for file in self._in_use.values():
            file.close()
