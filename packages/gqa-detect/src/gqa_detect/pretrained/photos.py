"""The frozen features of photo files, computed in batches and kept in a cache."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gqa_data import fingerprint, read_photo
from gqa_engine import Hardware

from gqa_detect.config import PretrainedSettings
from gqa_detect.pretrained.backbones import Backbones, PhotoFeatures
from gqa_detect.pretrained.cache import Cache
from gqa_detect.pretrained.hub import Checkpoint, find_checkpoints

# On a CPU a batch is no faster, and rounding would make a photo's result depend on its batch.
BATCH = {"cpu": 1, "cuda": 32}


class PhotoReader:
    """Finds and loads the frozen models on first use. It refuses weights other than `digests`."""

    def __init__(
        self,
        settings: PretrainedSettings,
        hardware: Hardware,
        digests: Mapping[str, str] | None = None,
    ) -> None:
        self._settings, self._hardware, self._expected = settings, hardware, digests or {}

    @cached_property
    def checkpoints(self) -> dict[str, Checkpoint]:
        found = find_checkpoints({"siglip": self._settings.siglip, "detr": self._settings.detr})
        for family, digest in self._expected.items():
            found[family].require(digest)
        return found

    @property
    def digests(self) -> dict[str, str]:
        return {family: checkpoint.digest for family, checkpoint in self.checkpoints.items()}

    @cached_property
    def backbones(self) -> Backbones:
        siglip, detr = self.checkpoints.values()
        return Backbones(siglip, detr, self._settings.detr_side, self._hardware)

    def cache(self, root: str | Path | None) -> Cache:
        code, digests = sys.modules[Backbones.__module__], self._expected or self.digests
        inputs = fingerprint(digests, self._settings.detr_side, self._hardware.bfloat16, code)
        return Cache(root, "photo-features", inputs)

    def read(self, files: Sequence[Path], cache: Cache, keep: bool) -> Iterator[PhotoFeatures]:
        """The features of a data folder's photos, in order. `keep` adds new ones to the cache."""
        device = self._hardware.device
        for start in range(0, len(files), size := BATCH[device.type]):
            keys = {file: fingerprint(file) for file in files[start : start + size]}
            stored = {file: arrays for file, key in keys.items() if (arrays := cache.get(key))}
            found = {file: PhotoFeatures.from_arrays(stored[file], device) for file in stored}
            if new := [file for file in keys if file not in found]:
                # GQA's boxes refer to the pixels as stored, so EXIF rotation is not applied.
                photos = [read_photo(file, upright=False) for file in new]
                found.update(zip(new, self.backbones.encode(photos), strict=True))
            for file in new if keep else ():
                cache.put(keys[file], found[file].to_arrays())
            yield from (found[file] for file in files[start : start + size])
