"""Reads and writes HDF5 transforms in a child process, since damage or a full disk can crash or hang that library."""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from anatomykit.errors import InputError
from anatomykit.files.native import python_child

#: Far more than a sound file needs, on a slow and busy computer.
_SPARE_SECONDS, _BYTES_PER_SECOND = 30, 1_000_000


_waiting = ContextVar[list[subprocess.Popen[bytes]]]("children_started_ahead")


@contextlib.contextmanager
def started_ahead() -> Iterator[None]:
    """The child for the block's first file loads its libraries while the block works."""
    with _child() as child:
        token = _waiting.set([child])
        try:
            yield
        finally:
            _waiting.reset(token)


def in_child(function: str, path: Path, *arguments: Any, cause: str) -> Any:
    """That function of `itk_stages`, on a path in a temporary folder. `cause` is the error if the child dies."""
    exchange, waiting = path.with_suffix(".pickle"), _waiting.get([])
    exchange.write_bytes(pickle.dumps((function, path, arguments)))
    seconds = _SPARE_SECONDS + sum(file.stat().st_size for file in path.parent.iterdir()) / _BYTES_PER_SECOND
    running = contextlib.nullcontext(waiting.pop()) if waiting else _child()
    with running as child, contextlib.suppress(subprocess.TimeoutExpired):
        child.communicate(os.fsencode(exchange), seconds)
        if child.returncode == 0:
            if isinstance(answer := pickle.loads(exchange.read_bytes()), str):
                raise InputError(answer)
            return answer
    raise InputError(cause)


@contextlib.contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    command, nowhere = python_child(f"import {__name__} as child; child.serve_request()"), subprocess.DEVNULL
    with subprocess.Popen(**command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere) as child:
        try:
            yield child
        finally:
            child.kill()


def serve_request() -> None:
    """Its input names the file that holds the request, and is empty if none came."""
    from anatomykit.files.transforms import itk_stages

    if name := sys.stdin.buffer.read():
        exchange = Path(os.fsdecode(name))
        function, path, arguments = pickle.loads(exchange.read_bytes())
        try:
            answer = getattr(itk_stages, function)(path, *arguments)
        except InputError as error:
            answer = str(error)
        exchange.write_bytes(pickle.dumps(answer))
    os._exit(0)  # Unloading the libraries would keep the parent waiting.
