"""ITK returns a picture for a truncated BMP, and fewer slices for a truncated TIFF stack. This notices both."""

from pathlib import Path
from typing import BinaryIO, Literal


def is_cut_short(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as stream:
        if path.suffix.lower() == ".bmp":
            return int.from_bytes(stream.read(6)[2:], "little") > size
        return path.suffix.lower() in (".tif", ".tiff") and _lacks_pages(stream, size)


def _lacks_pages(stream: BinaryIO, size: int) -> bool:
    """Each page's list of tags ends with the position of the next one's."""
    order: Literal["little", "big"] = "little" if stream.read(2) == b"II" else "big"
    is_big_tiff = int.from_bytes(stream.read(2), order) == 43
    count_bytes, tag_bytes, link_bytes = (8, 20, 8) if is_big_tiff else (2, 12, 4)
    link, seen = link_bytes, set()
    while link + link_bytes <= size and link not in seen:
        seen.add(link)
        stream.seek(link)
        if not (page := int.from_bytes(stream.read(link_bytes), order)):
            return False
        stream.seek(min(page, size))
        link = page + count_bytes + tag_bytes * int.from_bytes(stream.read(count_bytes), order)
    return True
