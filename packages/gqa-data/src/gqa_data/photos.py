"""Finds photos, and reads them as RGB arrays."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gqa_data.errors import DataError, require_file, unreadable
from gqa_data.limits import MAX_PHOTO_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_IMAGE_ID = re.compile(r"[^/\\:\0]{1,200}")
PHOTO_SUFFIXES = (".jpg", ".JPG", ".jpeg", ".JPEG", ".png", ".PNG")


def find_photo(folder: Path, image_id: str) -> Path | None:
    """The file in `folder` that is named after an image, if there is one."""
    if not _IMAGE_ID.fullmatch(image_id):
        raise DataError(f"{folder}: {image_id[:80]!r} is not an image id; ids hold no path")
    paths = (folder / f"{image_id}{suffix}" for suffix in PHOTO_SUFFIXES)
    return next((path for path in paths if path.is_file()), None)


def read_photo(path: str | Path, *, upright: bool) -> NDArray[np.uint8]:
    """A photo as (height, width, 3) RGB, with anything transparent laid on white.

    `upright` applies the EXIF rotation. That is right for a user's photo, and wrong for an
    annotated one, whose boxes refer to the pixels as stored.
    """
    from PIL import Image, ImageOps

    with _opened(Path(path)) as file:
        image = ImageOps.exif_transpose(file) if upright else file
        if image.mode.startswith("I;16"):  # Pillow would clip these at 255, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.array(image.convert("RGB"), dtype=np.uint8)


def photo_size(path: Path) -> tuple[int, int]:
    """The width and height of the pixels as stored, read from the file's header."""
    with _opened(path) as file:
        return file.size


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError

    require_file(path)
    too_large = f"{path}: is over the limit of {MAX_PHOTO_PIXELS:,} pixels; scale it down"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PHOTO_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except Image.DecompressionBombError as error:
        raise DataError(too_large) from error
    except UnidentifiedImageError as error:
        raise unreadable(path, "is not a photo that can be read; save it as JPEG or PNG") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise unreadable(path, f"is a damaged photo ({error}); copy it again") from error
