"""Results as plain tables."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.files.outputs import whole_file

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def write_face_labels(path: Path, labels: Array) -> None:
    """One label from 0 a line, as `.seg` files have them. A face that is in no part has -1."""
    with whole_file(path) as temporary:
        temporary.write_text("%d\n" * len(labels) % tuple(np.asarray(labels).tolist()), "ascii", newline="")


def write_table(path: Path, columns: Mapping[str, Sequence[Any] | Array]) -> None:
    """CSV with a header row. None is an empty cell, and text never runs as a formula."""
    text = io.StringIO()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        csv.writer(text).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    content = text.getvalue()
    with whole_file(path) as temporary:
        temporary.write_text(content, encoding=spreadsheet_encoding(content.isascii()), errors="replace", newline="")


def as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def spreadsheet_encoding(is_ascii: bool) -> str:
    """Excel needs a byte-order mark to read UTF-8, and simple parsers trip on one, so it is written only if needed."""
    return "utf-8" if is_ascii else "utf-8-sig"
