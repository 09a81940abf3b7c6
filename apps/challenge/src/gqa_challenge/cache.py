"""Prepared data, built once and shared between runs and processes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from gqa_data import fingerprint
from gqa_vocab import RULES_VERSION
from platformdirs import user_cache_path

CACHE_VERSION = 1


def default_cache() -> Path:
    return user_cache_path("gqa")


@dataclass(frozen=True)
class Cache:
    root: Path

    def path(self, name: str, *inputs: object) -> Path:
        """An entry's place. Changed inputs give another place, so nothing stale is ever found."""
        return self.root / fingerprint(CACHE_VERSION, RULES_VERSION, name, *inputs) / name

    def fill(self, path: Path, build: Callable[[Path], object]) -> Path:
        """`build` writes `path` atomically. A second process waits for the first one's result."""
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / "lock"):
                if not path.exists():
                    build(path)
        return path
