"""Shape models and priors as `.npz` files."""

import dataclasses
from pathlib import Path

from anatomykit.files.formats import ARCHIVE_OUTPUTS, require_suffix
from anatomykit.files.inputs import reading
from anatomykit.files.outputs import whole_file
from anatomykit.geometry.archive import Archive


def read_archive(path: Path) -> Archive:
    with reading(path, ARCHIVE_OUTPUTS):
        return dataclasses.replace(Archive.from_bytes(path.read_bytes(), ""), name=path.name)


def write_archive(path: Path, archive: Archive) -> None:
    require_suffix(path, ARCHIVE_OUTPUTS)
    with whole_file(path) as temporary:
        temporary.write_bytes(archive.to_bytes())
