"""A folder of results, each under the digest of what it was computed from."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gqa_data import DataError, open_artifact, save_artifact
from numpy.typing import NDArray

logger = logging.getLogger(__name__)

Arrays = Mapping[str, NDArray[Any]]
_VERSION = 1


class Cache:
    """Entries appear whole, so several processes may share it. With no `root`, it keeps nothing."""

    def __init__(self, root: str | Path | None, kind: str, inputs: str) -> None:
        self._kind = kind
        self._folder = None if root is None else Path(root) / kind / inputs

    def __contains__(self, key: str) -> bool:
        return (path := self._path(key)) is not None and path.is_file()

    def get(self, key: str) -> Arrays | None:
        if (path := self._path(key)) is None or not path.is_file():
            return None
        try:
            arrays = open_artifact(path, self._kind, _VERSION).arrays
        except DataError:
            logger.warning("%s is damaged, and is computed again", path)
            return None
        return {name: np.array(array) for name, array in arrays.items()}

    def put(self, key: str, arrays: Arrays) -> None:
        if (path := self._path(key)) is not None:
            save_artifact(path, self._kind, _VERSION, arrays, {})

    def _path(self, key: str) -> Path | None:
        # A write lists its folder, so entries are spread over 256 of them.
        return self._folder and self._folder / key[:2] / f"{key}.safetensors"
