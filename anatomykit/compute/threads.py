"""Independent pieces of array work, spread over the cores."""

import contextvars
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from anatomykit.compute.arrays import on_device
from anatomykit.compute.blas import single_blas_thread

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
