"""The CPU part: each job's method, Logic, files and whole command, and its peer, each in a fresh process."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from anatomykit.scene.workspace import Workspace
from benchmarks.speed.workloads import WORKLOADS, run_command


def measure(job, size, root, with_peer):
    row = {"job": job, "size": size, **apart(_ours, job, size, root)}
    if with_peer and WORKLOADS[job].peer_name:
        row |= apart(_theirs, job, size, root)
    work = WORKLOADS[job](root, size)
    return row | medians(lambda: cold_command(*work.words, *work.inputs(), "-o", work.folder / work.output))


def cold_command(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "anatomykit_cli", *map(str, arguments), "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return {"command_s": time.perf_counter() - started, "peak_mb": _peak_megabytes(usage)}


def _peak_megabytes(usage):
    return usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def medians(run, enough_seconds=3.0):
    """The median of each figure: of five runs, of three once `enough_seconds` are over, or of one that is very long."""
    started, runs = time.perf_counter(), [run()]
    least = 3 if time.perf_counter() - started < 4 * enough_seconds else 1
    while len(runs) < least or (len(runs) < 5 and time.perf_counter() - started < enough_seconds):
        runs.append(run())
    return {name: statistics.median(figures[name] for figures in runs) for name in runs[0]}


def apart(function, *arguments):
    """A child inherits its parent's peak memory, so the parent does no work itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _ours(job, size, root):
    small, work = (WORKLOADS[job](root, each).ready() for each in ("small", size))
    _timed_command(small)  # Imports are no part of these times.
    figures = {"input": work.describe(), **medians(lambda: _timed_command(work))}
    return figures | ({"quality": work.score(work.folder / work.output)} if work.quality else {})


def _timed_command(work):
    """Seconds in the runner, in the Logic's verb around it, and in the command around that."""
    seconds = dict.fromkeys(("method_s", "logic_s", "files_s"), 0.0)

    def timed(name, function):
        def call(*arguments, **keywords):
            started = time.perf_counter()
            answer = function(*arguments, **keywords)
            seconds[name] += time.perf_counter() - started
            return answer

        return call

    def timed_logic(workspace, logic_class, make=Workspace.logic):
        logic = make(workspace, logic_class)
        logic.runner = timed("method_s", logic.runner)
        setattr(logic, work.verb, timed("logic_s", getattr(logic, work.verb)))
        return logic

    with mock.patch.object(Workspace, "logic", timed_logic):
        timed("files_s", run_command)(*work.words, *work.inputs(), "-o", work.folder / work.output)
    return seconds


def _theirs(job, size, root):
    small, work = (WORKLOADS[job](root, each).ready() for each in ("small", size))
    output = work.folder / f"peer-{work.output}"

    def run():
        started = time.perf_counter()
        work.run_peer(output)
        return {"peer_s": time.perf_counter() - started}

    small.warm_up_peer(output)
    figures = medians(run) | {"peer_peak_mb": _peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))}
    return figures | {"peer_quality": work.score_peer(output)}
