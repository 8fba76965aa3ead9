"""Which file names mean which formats. Only the standard library is imported, so that `--help` is quick."""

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


def data_files(folder: Path, suffixes: tuple[str, ...] = (*POLYMESH_INPUTS, *IMAGE_INPUTS)) -> list[Path]:
    """The files directly in the folder that have one of the suffixes, in name order, hidden files aside.

    Tables and notes lie beside training data, so `.csv`, `.tsv` and `.txt` count only where there is nothing else.
    """
    try:
        visible = [path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir()]
    except OSError as error:
        raise InputError(f"the folder cannot be read ({error.strerror})", folder) from error
    files = sorted((path for path in visible if suffix_of(path) in suffixes), key=lambda path: path.name)
    if not files:
        raise InputError(f"the folder holds no {', '.join(suffixes)} files", folder)
    return [path for path in files if suffix_of(path) not in (".csv", ".tsv", ".txt")] or files
