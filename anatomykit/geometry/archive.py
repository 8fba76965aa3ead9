"""The stored form of a shape model or a prior: plain arrays with a kind, a format version and a frame."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError

FRAME = "RAS"
#: Far above any real model or prior. An archive that claims more is refused before it is unpacked.
MAX_UNPACKED_BYTES = 4 << 30


@dataclass(frozen=True, eq=False)
class Archive:
    """`name` is what messages call the archive. It is never stored."""

    kind: str
    version: int
    arrays: Mapping[str, Array]
    name: str = ""

    def __getitem__(self, key: str) -> Array:
        if key not in self.arrays:
            raise InputError(f"this {self.kind} is damaged: it has no {key}", self.name)
        values = self.arrays[key]
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"this {self.kind} is damaged: its {key} are not all finite", self.name)
        return values

    def require(self, kind: str, newest_version: int) -> None:
        if self.kind != kind:
            raise InputError(f"it holds a {self.kind}, and a {kind} is needed", self.name)
        if self.version > newest_version:
            raise InputError(
                f"it has format version {self.version} and this AnatomyKit reads up to {newest_version}; upgrade it",
                self.name,
            )

    def to_bytes(self) -> bytes:
        """The content of an `.npz` file."""
        header = {"kind": self.kind, "format_version": self.version, "frame": FRAME}
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as bundle:
            for key, values in {**self.arrays, **header}.items():
                # A ZipInfo has a fixed date, so equal archives are equal files.
                with bundle.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Archive":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as packed:
                if sum(member.file_size for member in packed.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB")
            with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as bundle:
                arrays = {key: np.asarray(bundle[key]) for key in bundle.files}
            if not {"kind", "format_version", "frame"} <= arrays.keys():
                raise ValueError("it has no kind, format version and frame")
            if (frame := str(arrays.pop("frame"))) != FRAME:
                raise ValueError(f"its frame is {frame!r}, not {FRAME}")
            return cls(str(arrays.pop("kind")), int(arrays.pop("format_version")), arrays, name)
        except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError, MemoryError, RuntimeError) as error:
            raise InputError(f"it is not an AnatomyKit model or prior ({error})", name) from error
