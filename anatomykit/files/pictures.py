"""What ITK gets wrong in pictures: it accepts a truncated BMP or TIFF, and refuses grey PNG with transparency."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.files.inputs import CUT_SHORT
from anatomykit.files.native import silenced

#: The bit depth and colour type in a PNG's header.
_GREY_WITH_ALPHA = b"\x08\x04"
#: A TIFF tag and its values for a whole image and for a page. SimpleITK 2.5 can crash if the first page has another.
_PAGE_KIND, _FULL_IMAGES = 254, (0, 2)
_BYTES_OF_TIFF_TYPE = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8, 17: 8}


def decoded(path: Path, mode: str, cause: str) -> Array:
    """The pixels through Pillow, in one of its modes."""
    from PIL import Image

    try:
        with silenced(), warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            return np.asarray(picture.convert(mode))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{cause} ({error})") from error


@contextlib.contextmanager
def fit_for_itk(path: Path, suffix: str) -> Iterator[Path]:
    """The file itself, or a copy that ITK can read."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(26)
        if suffix == ".bmp" and start[:2] == b"BM" and int.from_bytes(start[2:6], "little") > size:
            raise InputError(CUT_SHORT)
        if suffix in (".tif", ".tiff") and start[:2] in (b"II", b"MM") and not _has_all_pages(stream, start, size):
            raise InputError(CUT_SHORT)
    if suffix != ".png" or start[24:] != _GREY_WITH_ALPHA:
        yield path
        return
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(decoded(path, "L", "it is damaged or cut short")).save(
            Path(folder, "grey.png"), compress_level=1
        )
        yield Path(folder, "grey.png")


def _has_all_pages(stream: BinaryIO, start: bytes, size: int) -> bool:
    """A page is a list of tags, each holding a value or its position, and then the position of the next page."""
    order: Literal["little", "big"] = "little" if start[:2] == b"II" else "big"
    count_bytes, word = (8, 8) if int.from_bytes(start[2:4], order) == 43 else (2, 4)

    def take(length: int) -> int:
        if len(data := stream.read(length)) < length:
            raise EOFError
        return int.from_bytes(data, order)

    seen = set()
    stream.seek(word)
    try:
        while page := take(word):
            if page in seen or page > size:
                return False
            seen.add(page)
            stream.seek(page)
            for _ in range(take(count_bytes)):
                tag, kind, count, position = take(2), take(2), take(word), take(word)
                length = count * _BYTES_OF_TIFF_TYPE.get(kind, 1)
                if tag == _PAGE_KIND and length == word and len(seen) == 1 and position not in _FULL_IMAGES:
                    raise InputError("it is damaged, or its first page is a thumbnail or a mask")
                if length > word and position + length > size:
                    return False
    except EOFError:
        return False
    return True
