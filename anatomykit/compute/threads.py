"""Independent pieces of array work, spread over the cores."""

import collections
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from anatomykit.compute.arrays import on_device
from anatomykit.compute.blas import single_blas_thread

Item = TypeVar("Item")
Answer = TypeVar("Answer")

#: They are started only as they are needed.
_MOST_HELPERS = 512

_share = contextvars.ContextVar("share_of_cores", default=0)
_idle_cores = contextvars.ContextVar[threading.Semaphore | None]("idle_cores", default=None)


def core_count() -> int:
    """The cores that this call can count on: one inside `map_on_cores`, which has taken the others."""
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

    A call inside another's work takes whichever cores fall idle. If any fail, the error of the first of them is
    raised, once no work is running.
    """
    items, idle = list(items), _idle_cores.get()
    if on_device(like) or len(items) < 2 or (idle is None and core_count() < 2):
        return [work(item) for item in items]
    with single_blas_thread() if idle is None else contextlib.nullcontext():
        return _Team(work, items, idle or threading.Semaphore(core_count() - 1)).answers()


class _Team(Generic[Item, Answer]):
    """Threads that take items in turn. Each holds a core while it works, and `idle` counts the others."""

    def __init__(self, work: Callable[[Item], Answer], items: list[Item], idle: threading.Semaphore) -> None:
        self._work, self._waiting, self._idle = work, collections.deque(enumerate(items)), idle
        self._answers, self._errors = dict[int, Answer](), dict[int, BaseException]()
        self._helpers = collections.deque[Future[None]]()

    def answers(self) -> list[Answer]:
        try:
            contextvars.copy_context().run(self._take_turns)
        finally:
            self._waiting.clear()
            self._await_helpers()
        if self._errors:
            raise self._errors[min(self._errors)]
        return [self._answers[index] for index in range(len(self._answers))]

    def _take_turns(self) -> None:
        limit_cores(1)
        _idle_cores.set(self._idle)
        with contextlib.suppress(IndexError):
            while not self._errors:
                index, item = self._waiting.popleft()
                if self._waiting and self._idle.acquire(blocking=False):
                    self._helpers.append(_helpers(os.getpid()).submit(self._help))
                try:
                    self._answers[index] = self._work(item)
                except BaseException as error:
                    self._errors[index] = error

    def _help(self) -> None:
        try:
            contextvars.Context().run(self._take_turns)
        finally:
            self._idle.release()

    def _await_helpers(self) -> None:
        """This thread's core is free meanwhile. A helper may call for another, so the list is read as it grows."""
        if self._helpers:
            self._idle.release()
            while self._helpers:
                if (helper := self._helpers.popleft()).cancel():
                    self._idle.release()
                else:
                    helper.result()
            self._idle.acquire()


@functools.cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as a small piece of work, so they are kept. A forked process has none of them."""
    return ThreadPoolExecutor(_MOST_HELPERS, "anatomykit")
