"""Prepared data, built once and shared between runs and processes."""

import fcntl
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from filelock import FileLock
from gqa_data import atomic_path, fingerprint
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)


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

    def _use(self, key: str) -> None:
        """Holds a shared lock while this object lives, so that nothing removes the entry."""
        if key not in self._in_use:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            self._in_use[key] = (self.root / "locks" / key).open("ab")
            fcntl.flock(self._in_use[key], fcntl.LOCK_SH)

    def __del__(self) -> None:
        for file in self._in_use.values():
            file.close()
