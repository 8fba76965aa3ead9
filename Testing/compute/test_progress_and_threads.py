import contextvars
import re
import subprocess
import sys
import threading
import time

import pytest

from anatomykit.compute import threads
from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import core_count, limit_cores, map_on_cores
from anatomykit.errors import Cancelled
from support.device import standin_gpu


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(4), raising=False)


def test_a_part_of_a_part_reports_its_share_of_the_whole():
    heard = []
    Progress(lambda *report: heard.append(report)).part(0.5, 1).part(0, 0.5)("fit", 0.5)
    assert heard == [("fit", 0.625)]


def test_work_comes_back_in_order_and_does_not_start_more_threads(four_cores):
    assert map_on_cores(lambda item: (item, core_count()), range(9), like=None) == [(item, 1) for item in range(9)]
    assert core_count() == 4


def test_a_worker_process_keeps_to_its_share_of_the_cores(four_cores):
    worker = contextvars.copy_context()
    worker.run(limit_cores, 2)
    assert (worker.run(core_count), core_count()) == (2, 4)


def test_cancelling_in_a_worker_reaches_the_caller(four_cores):
    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        map_on_cores(cancel, range(9), like=None)


def test_every_core_works_at_once_and_the_first_items_error_is_raised_after_all_have_stopped(four_cores):
    together, ended = threading.Barrier(4, timeout=30), []

    def fail(item):
        together.wait()
        time.sleep(0.05 * (item < 2))
        ended.append(item)
        raise IndexError(item)

    with pytest.raises(IndexError, match="0"):
        map_on_cores(fail, range(9), like=None)
    assert sorted(ended) == [0, 1, 2, 3]


def test_work_inside_work_takes_the_idle_cores_and_no_more(four_cores):
    together, running, most = threading.Barrier(4, timeout=30), [], []

    def inner(item):
        running.append(item)
        most.append(len(running))
        if item < 2:
            together.wait()
        time.sleep(0.002)
        running.pop()
        return item

    assert map_on_cores(lambda _: map_on_cores(inner, range(2), None), range(2), None) == [[0, 1]] * 2
    assert map_on_cores(lambda _: sum(map_on_cores(inner, range(2, 22), None)), range(3), None) == [230] * 3
    assert max(most) == 4


def test_work_on_a_gpu_stays_in_the_calling_thread(four_cores):
    with standin_gpu() as device:
        used = map_on_cores(lambda _: threading.get_ident(), range(9), like=device.xp.zeros(1))
    assert set(used) == {threading.get_ident()}


def test_blas_is_held_to_one_thread_each_time_and_let_go_afterwards():
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)
    from threadpoolctl import threadpool_info, threadpool_limits

    def counts():
        ours = [item for item in threadpool_info() if re.search(r"(numpy|scipy)\W+(dy)?libs", item["filepath"])]
        return {library["num_threads"] for library in ours}

    with threadpool_limits(2, user_api="blas"):
        before = counts()
        for _ in range(2):
            with single_blas_thread():
                assert counts() == {1}
            assert counts() == before


def test_blas_can_be_held_before_scipy_is_imported():
    script = "from anatomykit.compute.blas import single_blas_thread\nwith single_blas_thread(): print('held')"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "held\n"
