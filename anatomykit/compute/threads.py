"""Independent pieces of array work, spread over the cores."""

import collections
import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from anatomykit.compute.arrays import on_device
from anatomykit.compute.blas import single_blas_thread

Item = TypeVar("Item")
Answer = TypeVar("Answer")

#: They are started only as they are needed.
_MOST_HELPERS = 512

_share = contextvars.ContextVar("share_of_cores", default=0)


def core_count() -> int:
    """The cores that this call may use: one inside `map_on_cores`, which has taken the others."""
    if share := _share.get():
        return share
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_cores(count: int) -> None:
    """Keep this thread's work to its share of the cores, since other workers have the rest."""
    _share.set(count)


def side_by_side(like: object, *works: Callable[[], Any]) -> list[Any]:
    """The answer of each of some independent `works`, as in `map_on_cores`."""
    return map_on_cores(lambda work: work(), works, like)


def map_on_cores(work: Callable[[Item], Answer], items: Iterable[Item], like: object) -> list[Answer]:
    """`work` on each item, in order: in threads if `like` is a host array, and in turn on a GPU, which is one queue.

    If any fail, the error of the first of them is raised, once no work is running.
    """
    items = list(items)
    workers = min(core_count(), len(items))
    if on_device(like) or workers < 2:
        return [work(item) for item in items]
    waiting, answers, errors = collections.deque(enumerate(items)), dict[int, Answer](), dict[int, BaseException]()

    def take_turns() -> None:
        limit_cores(1)
        with contextlib.suppress(IndexError):
            while not errors:
                index, item = waiting.popleft()
                try:
                    answers[index] = work(item)
                except BaseException as error:
                    errors[index] = error

    with single_blas_thread():
        helpers = [_helpers(os.getpid()).submit(take_turns) for _ in range(workers - 1)]
        try:
            contextvars.copy_context().run(take_turns)
        finally:
            waiting.clear()
            wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return [answers[index] for index in range(len(items))]


@functools.cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as a small piece of work, so they are kept. A forked process has none of them."""
    return ThreadPoolExecutor(_MOST_HELPERS, "anatomykit")
