"""`gqa download`: fetch the official archives and GloVe, and unpack them as a data folder."""

import logging
import re
import shutil
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, Never
from zipfile import BadZipFile, ZipFile

import httpx
import tenacity
import tyro
from filelock import FileLock, Timeout
from gqa_data import DataFolder, atomic_path, fingerprint
from tqdm import tqdm

from gqa_challenge.errors import RunError

logger = logging.getLogger(__name__)

PartName = Literal["questions", "scene-graphs", "object-features", "images", "eval", "glove"]


@dataclass(frozen=True)
class Download:
    """Fetch GQA's official archives and GloVe. Run it again to go on after an interruption."""

    dir: tyro.conf.Positional[Path]
    """The data folder to fill. Parts that are already in it are left as they are."""
    parts: tuple[PartName, ...] = ("questions", "scene-graphs", "object-features", "glove")
    """What to fetch. Approximate downloads: questions 1.4 GB, scene-graphs 43 MB, object-features
    21 GB, images 20 GB, eval (answer choices) 0.8 GB, glove 0.9 GB. The default parts need about
    165 GB of disk while they are unpacked, and 145 GB afterwards."""
    mirror: str | None = None
    """A base URL that serves every archive under its official file name."""
    dry_run: bool = False
    """State the sizes and check the free disk, but fetch nothing."""


class _Part(NamedTuple):
    url: str
    target: str  # inside the data folder
    landmark: str  # matches a file at the top of the part, however deep the archive keeps it
    growth: float  # unpacked size over archive size: an estimate, on the high side
    present: Callable[[DataFolder], object]  # whether the readers find the part already


def _has_gqa_photos(data: DataFolder) -> bool:
    """A photo of the user's beside the other files is not a flat copy of GQA's images."""
    if data.photo_folder != data.root:
        return data.has_photos
    return any(re.fullmatch(r"n?\d+", path.stem) for path in data.inputs())


_HOST = "https://downloads.cs.stanford.edu/nlp/data"
_GLOVE = "glove.6B.300d.txt"
_PARTS: dict[PartName, _Part] = {
    "questions": _Part(
        f"{_HOST}/gqa/questions1.2.zip",
        "questions",
        "val_balanced_questions.json",
        12,
        lambda data: data.has_split("val_balanced"),
    ),
    "scene-graphs": _Part(
        f"{_HOST}/gqa/sceneGraphs.zip",
        "sceneGraphs",
        "val_sceneGraphs.json",
        10,
        lambda data: data.scene_graphs_file("val"),
    ),
    "object-features": _Part(
        f"{_HOST}/gqa/objectFeatures.zip",
        "objects",
        "gqa_objects_info.json",
        6,
        lambda data: data.features_file,
    ),
    "images": _Part(f"{_HOST}/gqa/images.zip", "images", "*.jpg", 1.05, _has_gqa_photos),
    "eval": _Part(
        f"{_HOST}/gqa/eval.zip",
        "eval",
        "val_choices.json",
        15,
        lambda data: data.choices_files("val"),
    ),
    "glove": _Part(f"{_HOST}/glove.6B.zip", _GLOVE, _GLOVE, 1.25, lambda data: data.glove_file),
}
_STAGING = ".download"
_ATTEMPTS = 6  # in a row that bring no new byte
_BACKOFF = tenacity.wait_exponential(max=30)
_MAX_WAIT_SECONDS = 3600


class _Archive(NamedTuple):
    """A part as its server describes it."""

    name: PartName
    part: _Part
    url: str
    size: int
    validator: str | None  # changes when the server's file does
    file: Path  # named by size and validator, so bytes of two versions never join

    @property
    def fetched(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0


def run(settings: Download) -> None:
    """State the sizes, check the disk, then fetch and unpack one part after another."""
    root = settings.dir
    if root.exists() and not root.is_dir():
        raise RunError(f"{root} is a file: name a folder to download into")
    wanted = [name for name in dict.fromkeys(settings.parts) if not _present(root, name)]
    if not wanted:
        return
    # Byte ranges count the file's own bytes only if the server does not recompress it.
    headers = {"Accept-Encoding": "identity"}
    with httpx.Client(headers=headers, follow_redirects=True, timeout=60) as client:
        archives = [_describe(client, name, settings) for name in wanted]
        _state_sizes(archives, root)
        if settings.dry_run:
            return
        (root / _STAGING).mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(root / _STAGING / "lock", blocking=False):
                for archive in archives:
                    _fetch(client, archive)
                    _unpack(archive, root)
                    archive.file.unlink()
                    logger.info("%s: ready in %s", archive.name, root / archive.part.target)
        except Timeout:
            raise RunError(f"another download is filling {root}: wait for it to end") from None


def _present(root: Path, name: PartName) -> bool:
    part = _PARTS[name]
    if root.is_dir() and part.present(DataFolder(root)):
        logger.info("%s: already in %s, left as it is", name, root)
        return True
    target = root / part.target
    if target.is_symlink() or target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise RunError(f"{target} is in the way and has no {part.landmark}: move it elsewhere")
    return False


def _describe(client: httpx.Client, name: PartName, settings: Download) -> _Archive:
    part = _PARTS[name]
    file_name = part.url.rpartition("/")[2]
    url = f"{settings.mirror.rstrip('/')}/{file_name}" if settings.mirror else part.url
    try:
        headers = _retrying()(lambda: client.head(url).raise_for_status()).headers
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise RunError(
            f"{url}: {_cause(error)}; check the network, or give a working URL as --mirror"
        ) from error
    if not headers.get("Content-Length", "").isdecimal():
        raise RunError(f"{url}: the server does not state a size; try another --mirror")
    size = int(headers["Content-Length"])
    etag = headers.get("ETag", "W/")  # a weak tag does not promise equal bytes
    validator = headers.get("Last-Modified") if etag.startswith("W/") else etag
    file = settings.dir / _STAGING / f"{file_name}.{fingerprint(size, validator)}.part"
    return _Archive(name, part, url, size, validator, file)


def _state_sizes(archives: list[_Archive], root: Path) -> None:
    row = "%-16s%10s%10s  %s"
    logger.info(row, "part", "archive", "to fetch", "unpacked (approximate)")
    kept = peak = 0.0
    for archive in archives:
        missing, unpacked = archive.size - archive.fetched, archive.size * archive.part.growth
        logger.info(row, archive.name, _size(archive.size), _size(missing), _size(unpacked))
        # Each archive is deleted once it is unpacked.
        peak = max(peak, kept + missing + unpacked)
        kept += unpacked - archive.fetched
    # What a killed run left half unpacked is deleted before unpacking starts again.
    stale = sum(f.stat().st_size for f in root.glob(f"{_STAGING}/unpacking/**/*") if f.is_file())
    logger.info(
        "Needs about %s of disk while unpacking, and %s afterwards; %s is free.",
        *map(_size, (peak, kept, _free(root) + stale)),
    )
    _require_room(root, peak - stale)


def _free(root: Path) -> int:
    root = root.absolute()
    return shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free


def _require_room(root: Path, needed: float) -> None:
    if needed > (free := _free(root)):
        raise RunError(
            f"{root} has {_size(free)} free but needs about {_size(needed)}: "
            "make room, or choose fewer --parts"
        )


def _fetch(client: httpx.Client, archive: _Archive) -> None:
    """Complete the archive's file, for as long as the connection keeps bringing new bytes."""
    for other in archive.file.parent.glob(f"{archive.url.rpartition('/')[2]}.*.part"):
        if other != archive.file:
            other.unlink()
    shutil.rmtree(archive.file.with_name("unpacking"), ignore_errors=True)
    archive.file.touch()
    with _bar(f"fetching {archive.name}", archive.size) as bar:
        while (before := archive.fetched) < archive.size:
            try:
                _retrying()(_advance, client, archive, before, bar)
            except httpx.HTTPError as error:
                raise RunError(
                    f"{archive.url}: {_cause(error)}; {_size(archive.fetched)} of "
                    f"{_size(archive.size)} is kept, so run the same command to go on"
                ) from error


def _advance(client: httpx.Client, archive: _Archive, before: int, bar: "tqdm[Never]") -> None:
    """One request for the missing bytes. A break is no failure if the file grew past `before`."""
    start = archive.fetched
    headers = {"Range": f"bytes={start}-"} if start else {}
    try:
        with client.stream("GET", archive.url, headers=headers) as response:
            told = response.raise_for_status().headers
            if response.status_code == httpx.codes.PARTIAL_CONTENT:
                rest = f"bytes {start}-{archive.size - 1}/{archive.size}"
                skip, fits = 0, told.get("Content-Range") == rest
            else:  # The whole file. Its start is on disk already, and stays there.
                skip, fits = start, told.get("Content-Length") == str(archive.size)
            if not fits or archive.validator not in (told.get("ETag"), told.get("Last-Modified")):
                raise RunError(f"{archive.url} changed on the server: run the same command again")
            bar.update(start - bar.n)
            with archive.file.open("ab") as file:
                for chunk in response.iter_raw():
                    bar.update(file.write(chunk[skip:]))
                    skip = max(skip - len(chunk), 0)
        if archive.fetched < archive.size:
            raise httpx.ReadError("the response ended early")
    except httpx.TransportError:
        if archive.fetched <= before:
            raise


def _retrying() -> tenacity.Retrying:
    """The one policy for every request: try again after a passing fault, as late as told."""

    def failure(state: tenacity.RetryCallState) -> BaseException | None:
        return state.outcome.exception() if state.outcome else None

    def announce(state: tenacity.RetryCallState) -> None:
        logger.info("%s; trying again in %.0f s", _cause(failure(state)), state.upcoming_sleep)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_passing),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=lambda state: max(_BACKOFF(state), _retry_after(failure(state))),
        before_sleep=announce,
        reraise=True,
    )


def _passing(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        busy = error.response.is_server_error or error.response.status_code in (408, 429)
        return busy and _retry_after(error) <= _MAX_WAIT_SECONDS
    wrong_url = isinstance(error, httpx.UnsupportedProtocol)
    return isinstance(error, httpx.TransportError) and not wrong_url


def _retry_after(error: BaseException | None) -> float:
    """The seconds that the server asks us to wait, which it gives as a number or as a date."""
    if not isinstance(error, httpx.HTTPStatusError):
        return 0
    told = error.response.headers.get("Retry-After", "")
    if told.isdecimal():
        return float(told)
    date = parsedate_tz(told)
    return max(mktime_tz(date) - time.time(), 0) if date else 0


def _unpack(archive: _Archive, root: Path) -> None:
    """Unpack out of sight and rename, so that a part in the data folder is always whole."""
    scratch = archive.file.with_name("unpacking")
    try:
        with atomic_path(scratch / "part") as folder:
            unpacked = _extract(archive, folder)
        (scratch / "part" / unpacked).rename(root / archive.part.target)
    except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise RunError(
            f"{archive.file} cannot be unpacked ({error}): delete it to fetch it again"
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _extract(archive: _Archive, folder: Path) -> PurePosixPath:
    """Extract the part, checking each file's CRC, and return where in `folder` it lies."""
    with ZipFile(archive.file) as zipped:
        members = {PurePosixPath(m.filename): m for m in zipped.infolist() if not m.is_dir()}
        for path in members:
            if path.is_absolute() or ".." in path.parts:
                raise RunError(f"{archive.url} holds {path}, which leaves its folder: not unpacked")
        marks = [path for path in members if path.match(archive.part.landmark)]
        if not marks:
            raise RunError(f"{archive.url} holds no {archive.part.landmark}: check the mirror")
        mark = min(marks, key=lambda path: len(path.parts))
        top = mark if archive.part.target == archive.part.landmark else mark.parent
        chosen = [member for path, member in members.items() if path.is_relative_to(top)]
        total = sum(member.file_size for member in chosen)
        _require_room(archive.file.parent.parent, total)
        with _bar(f"unpacking {archive.name}", total) as bar:
            for member in chosen:
                zipped.extract(member, folder)  # writes plain files only, never links
                bar.update(member.file_size)
    return top


def _bar(label: str, total: int) -> "tqdm[Never]":
    return tqdm(desc=label, total=total, unit="B", unit_scale=True, leave=False, disable=None)


def _size(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


def _cause(error: BaseException | None) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return str(error) or type(error).__name__
    status = f"the server answered {error.response.status_code} {error.response.reason_phrase}"
    wait = _retry_after(error)
    return f"{status} and asks for a wait of {wait:,.0f} s" if wait else status
