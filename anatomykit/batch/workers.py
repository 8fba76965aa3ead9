"""Worker processes on this computer, from joblib.

`joblib.Parallel` loses every running case when one worker dies, so each worker here is a pool of its own.
"""

import contextlib
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar

Answer = TypeVar("Answer")

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "VTK_SMP_MAX_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def in_workers(work: Sequence[Callable[[], Answer]], count: int | None) -> Iterator[tuple[int, Answer | None]]:
    """Each piece's index and answer as it ends, with None for one whose process died. None for `count` is all cores."""
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    count = min(count or cpu_count(), len(work))
    cores = max(cpu_count() // max(count, 1), 1)
    limits = {name: os.environ.get(name, str(cores)) for name in _THREAD_LIMITS}
    lifeline, held = Pipe(duplex=False)
    waiting, idle = list(enumerate(work))[::-1], list[Any]()
    running: dict[Future[Answer], tuple[int, Any]] = {}
    with lifeline, held, warnings.catch_warnings():
        # A worker that a large case has swollen is replaced, which is as it should be.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        try:
            while waiting or running:
                while waiting and len(running) < count:
                    pool = (
                        idle.pop()
                        if idle
                        else ProcessPoolExecutor(1, initializer=_start, initargs=(lifeline, cores), env=limits)
                    )
                    with contextlib.suppress(BrokenExecutor):  # It died while idle, which is no case's fault.
                        future = pool.submit(waiting[-1][1])
                        running[future] = waiting.pop()[0], pool
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index, pool = running.pop(future)
                    has_died = isinstance(future.exception(), BrokenExecutor)
                    idle += [] if has_died else [pool]
                    yield index, None if has_died else future.result()
        finally:
            for _, pool in running.values():
                pool.shutdown(kill_workers=True)
            for pool in idle:
                pool.shutdown()


def _start(lifeline: Connection, cores: int) -> None:
    from anatomykit.compute.threads import limit_cores

    def end_with_the_run() -> None:
        """An orphan would hold its memory for ever, and write beside the next run."""
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    limit_cores(cores)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The run itself answers Ctrl+C.
    threading.Thread(target=end_with_the_run, daemon=True).start()
