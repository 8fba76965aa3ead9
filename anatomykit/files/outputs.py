"""Outputs are checked before the work starts, and appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from anatomykit.errors import InputError
from anatomykit.files.formats import IMAGE_INPUTS, POLYMESH_INPUTS, require_suffix, suffix_of

#: Inside `together`: for each of its paths, the finished files that wait to replace it.
_waiting: ContextVar[dict[Path, list[Path]]] = ContextVar("waiting outputs")


def check_output(path: Path, suffixes: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse an output path that has the wrong format, cannot be written, or is one of the inputs."""
    with _writing(path):
        if path.is_dir():
            raise InputError("it is a folder; give the name of a file to write", path)
        require_suffix(path, tuple(suffixes))
        if any(_would_replace(path, source) for source in inputs):
            raise InputError("it is also an input or another output; choose another name", path)
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError("it exists and is read-only or not an ordinary file", path)
        _try_writing(path)


def check_output_folder(path: Path) -> None:
    """Refuse a folder that cannot be made or written in. Nothing is made."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"a folder is needed, and {existing.name} is a file", path)
    with _writing(path):
        _try_writing(existing / "trial")


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, with the same suffix in lower case. It replaces `path` only if the block succeeds."""
    with _writing(path):
        temporary = _temporary_beside(path)
        temporary.touch(exist_ok=False)
        try:
            if path.exists():
                shutil.copymode(path, temporary)
            yield temporary
            if path in _waiting.get({}):
                _waiting.get()[path].append(temporary)
            else:
                temporary.replace(os.path.realpath(path))
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise


@contextlib.contextmanager
def together(paths: Iterable[Path]) -> Iterator[None]:
    """What `whole_file` writes for these paths is put in place only when this block has succeeded too."""
    waiting: dict[Path, list[Path]] = {path: [] for path in paths}
    token = _waiting.set(waiting)
    try:
        yield
        for path, temporaries in waiting.items():
            with _writing(path):
                for temporary in temporaries:
                    temporary.replace(os.path.realpath(path))
    finally:
        _waiting.reset(token)
        for temporaries in waiting.values():
            for temporary in temporaries:
                temporary.unlink(missing_ok=True)


def _would_replace(path: Path, source: Path) -> bool:
    """A folder as an input stands for the data files in it."""
    if not (os.path.exists(path) and os.path.exists(source)):  # noqa: PTH110 - Path.exists raises on some bad paths
        return os.path.realpath(path) == os.path.realpath(source)
    if source.is_dir():
        return path.parent.samefile(source) and suffix_of(path) in (*POLYMESH_INPUTS, *IMAGE_INPUTS)
    return path.samefile(source)


def _try_writing(path: Path) -> None:
    # Only trying tells: permissions say nothing of read-only disks, quotas or Windows access lists.
    trial = _temporary_beside(path)
    trial.touch(exist_ok=False)
    trial.unlink()


def _temporary_beside(path: Path) -> Path:
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError("its folder does not exist", path)
    return folder / f".partial-{secrets.token_hex(6)}{suffix_of(path)}"


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"it cannot be written ({error.strerror or error})", path) from error
