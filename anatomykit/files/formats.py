"""Which file names mean which formats. Only the standard library is imported, so that `--help` is quick."""

from collections.abc import Iterator
from pathlib import Path

from anatomykit.errors import InputError

POINT_TABLES = (".xyz", ".pts", ".csv", ".tsv", ".txt")
MESH_OUTPUTS = (".ply", ".vtp", ".vtk", ".obj", ".stl", ".off")
CLOUD_OUTPUTS = (".ply", ".vtp", ".vtk", ".obj", *POINT_TABLES, ".mrk.json")
POLYMESH_INPUTS = (*MESH_OUTPUTS, *POINT_TABLES, ".mrk.json", ".fcsv")
IMAGE_OUTPUTS = (".nrrd", ".seg.nrrd", ".nii", ".nii.gz", ".mha", ".png", ".tif", ".tiff")
IMAGE_INPUTS = (*IMAGE_OUTPUTS, ".nhdr", ".mhd", ".jpg", ".jpeg", ".bmp", ".dcm")
TRANSFORM_OUTPUTS = (".tfm", ".h5", ".txt")
ARCHIVE_OUTPUTS = (".npz",)

_DOUBLE_SUFFIXES = (".nii.gz", ".seg.nrrd", ".mrk.json")


def suffix_of(path: Path) -> str:
    """The suffix in lower case, with both parts of `.nii.gz`, `.seg.nrrd` and `.mrk.json`."""
    name = path.name.lower()
    return next((suffix for suffix in _DOUBLE_SUFFIXES if name.endswith(suffix)), path.suffix.lower())


def require_suffix(path: Path, suffixes: tuple[str, ...], source: str | None = None) -> str:
    """The suffix, if it is one of those given. The error names the path, or else `source`."""
    suffix = suffix_of(path)
    if suffix not in suffixes:
        found = f"{suffix} is not a format for this file" if suffix else "its name has no extension"
        raise InputError(f"{found}; use {', '.join(suffixes)}", path if source is None else source)
    return suffix


def is_dicom(path: Path) -> bool:
    """Told by the content, since these files often have no extension."""
    with path.open("rb") as stream:
        start = stream.read(132)
    # Old files have no preamble, and begin with a tag of group 8.
    return start[128:] == b"DICM" or start[:2] == b"\x08\0" or path.suffix.lower() == ".dcm"


def dicom_files(folder: Path) -> Iterator[Path]:
    """Those in the folder and in the folders inside it, hidden ones aside."""
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not is_hidden and path.is_file() and is_dicom(path):
            yield path


def data_files(
    folder: Path, suffixes: tuple[str, ...] = (*POLYMESH_INPUTS, *IMAGE_INPUTS), *, dicom_folders: bool = False
) -> list[Path]:
    """The files directly in the folder that have one of the suffixes, in name order, hidden files aside.

    Tables and notes lie beside training data, so `.csv`, `.tsv` and `.txt` count only where there is nothing else.
    With `dicom_folders`, each folder in it that holds DICOM files counts as one file.
    """
    try:
        visible = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=lambda path: path.name)
        files = [
            path
            for path in visible
            if (dicom_folders and any(dicom_files(path)) if path.is_dir() else suffix_of(path) in suffixes)
        ]
    except OSError as error:
        raise InputError(f"the folder cannot be read ({error.strerror})", folder) from error
    if not files:
        raise InputError(f"the folder holds no {', '.join(suffixes)} files", folder)
    return [path for path in files if suffix_of(path) not in (".csv", ".tsv", ".txt")] or files
