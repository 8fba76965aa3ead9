"""Independent pieces of array work, spread over the cores."""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from anatomykit.compute.arrays import on_device

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_share = contextvars.ContextVar("share_of_cores", default=0)


def core_count() -> int:
    """The cores that this call may use: one inside `map_on_cores`, which has taken the others."""
    if share := _share.get():
        return share
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_cores(count: int) -> None:
    """Keep this thread's work to its share of the cores, since other workers have the rest."""
    _share.set(count)


@contextlib.contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, which is faster for many small solves and inside worker threads. Also a decorator."""
    libraries = _threaded_libraries(len(sys.modules))
    with contextlib.nullcontext() if libraries is None else libraries.limit(limits=1, user_api="blas"):
        yield


@functools.lru_cache(maxsize=1)
def _threaded_libraries(_module_count: int) -> Any:
    """Finding them takes milliseconds, so it is repeated only after an import, which may have loaded another."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # It comes with scikit-learn, which Slicer does not bundle.
        return None
    return ThreadpoolController()


def map_on_cores(work: Callable[[Item], Answer], items: Iterable[Item], like: object) -> list[Answer]:
    """`work` on each item, in order: in threads if `like` is a host array, and in turn on a GPU, which is one queue."""
    items = list(items)
    workers = min(core_count(), len(items))
    if on_device(like) or workers < 2:
        return [work(item) for item in items]
    with single_blas_thread():
        pool = ThreadPoolExecutor(workers, initializer=limit_cores, initargs=(1,))
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(cancel_futures=True)
