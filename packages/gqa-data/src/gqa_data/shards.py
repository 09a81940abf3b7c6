"""Turns a file, a folder of shards or a list of either into files, in order and complete."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gqa_data.errors import DataError, require_file

Source = str | Path | Sequence[str | Path]

_NUMBERED = re.compile(r"(.*?[_-])(\d+)(?:-of-(\d+))?\.(?:json|parquet)")
# The official train_all files do not say how many they are. Their size, over 1 GB each, tells
# them from a smaller folder of the same name that has fewer shards by design.
_OFFICIAL_STEM = "train_all_questions_"
_OFFICIAL_SHARDS = 10
_OFFICIAL_SHARD_BYTES = 900_000_000


def source_files(source: Source) -> list[Path]:
    """The files that `source` stands for. A missing file or shard is an error."""
    if not isinstance(source, str | Path):
        return [file for part in source for file in source_files(part)]
    path = Path(source)
    if not path.is_dir():
        require_file(path)
        return [path]
    files = [
        file
        for file in path.iterdir()
        if file.suffix in (".json", ".parquet") and not file.name.startswith(".")
    ]
    if not files:
        raise DataError(f"{path}: holds no .json or .parquet shards; give a file or their folder")
    return ordered_shards(files)


def ordered_shards(files: Sequence[Path]) -> list[Path]:
    """Sort the shards of one series by number. Gaps and unrelated files are refused."""
    if len(files) == 1 and not _NUMBERED.fullmatch(files[0].name):
        return list(files)
    folder = files[0].parent
    series: dict[str, dict[int, Path]] = defaultdict(dict)
    total = 0
    for file in sorted(files):
        match = _NUMBERED.fullmatch(file.name)
        if match is None or int(match[2]) in series[match[1]] or len(series) > 1:
            raise DataError(
                f"{folder}: {file.name} is not one of a series of numbered shards; "
                "name the file that you mean, or move that one away"
            )
        series[match[1]][int(match[2])] = file
        total = max(total, int(match[3] or 0), int(match[2]) + 1)
    [(stem, shards)] = series.items()
    if stem == _OFFICIAL_STEM and min(f.stat().st_size for f in files) > _OFFICIAL_SHARD_BYTES:
        total = max(total, _OFFICIAL_SHARDS)
    for number in range(total):
        if number not in shards:
            raise DataError(
                f"{folder}: shard {number} ({stem}{number}) is missing; unpack the archive again"
            )
    return [shards[number] for number in range(total)]
