"""The CPU part: each job through its Logic, with its files and as a command, and its peer, each in a fresh process."""

import inspect
import multiprocessing
import os
import pickle
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks.speed import SIZES

_ENOUGH_SECONDS, _LONG_SECONDS = 1.0, 4.0


def measure(job, size, root, with_peer):
    """Each figure is the mean over the job's cases. None if the job has no input of that size."""
    description, races, peer = apart(prepared, job, size, root)
    if not races:
        return None
    row = {"job": job, "size": size, "input": description, **apart(_ours, job, size, root)}
    row |= _means(lambda race: cold_command(*race), races)
    if with_peer and peer:
        row |= apart(_theirs, job, size, root)
        row["ratio"] = row["peer_s"] / row["files_s"]
    return row


def prepared(job, size, root):
    """The description, our commands and the peer. The files are written unless an earlier run left them."""
    description, races, peer = _inputs(job, size, root)
    return description, [race.ours for race in races], peer


def _inputs(job, size, root):
    from benchmarks.speed.workloads import WORKLOADS

    record, workload = root / job / f"{size}.pickle", WORKLOADS[job]
    if not record.exists():
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(pickle.dumps(workload.write(record.parent, SIZES.index(size))))
    return *pickle.loads(record.read_bytes()), workload.peer


def cold_command(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "anatomykit_cli", *map(str, arguments), "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    peak = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return {"command_s": time.perf_counter() - started, "cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": peak}


def medians(run):
    """The median of each figure: of five runs, of three once `_ENOUGH_SECONDS` are over, or of one that is long."""
    started, runs = time.perf_counter(), [run()]
    least = 3 if time.perf_counter() - started < _LONG_SECONDS else 1
    while len(runs) < least or (len(runs) < 5 and time.perf_counter() - started < _ENOUGH_SECONDS):
        runs.append(run())
    return {name: statistics.median(figures[name] for figures in runs) for name in runs[0]}


def _means(run, cases):
    rows = [medians(lambda case=case: run(case)) for case in cases]
    return {name: statistics.mean(row[name] for row in rows) for name in rows[0]}


def apart(function, *arguments):
    """A child inherits its parent's peak memory, so the parent does no work itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _ours(job, size, root):
    races = _inputs(job, size, root)[1]
    _timed_command((_inputs(job, SIZES[0], root)[1] or races)[0])  # Imports are no part of these times.
    return _means(_timed_command, races)


def _timed_command(race):
    """Seconds in the Logic's verbs, and in the command around them."""
    from anatomykit.scene.workspace import Workspace
    from benchmarks.speed.races import run_command

    seconds, open_calls = {"logic_s": 0.0, "files_s": 0.0}, []

    def timed(name, function):
        def call(*arguments, **keywords):
            open_calls.append(name)
            started = time.perf_counter()
            answer = function(*arguments, **keywords)
            open_calls.pop()
            seconds[name] += (time.perf_counter() - started) * (name not in open_calls)
            return answer

        return call

    def timed_logic(workspace, logic_class, make=Workspace.logic):
        logic = make(workspace, logic_class)
        for verb, _ in inspect.getmembers(logic_class, inspect.isfunction):
            if not verb.startswith("_"):
                setattr(logic, verb, timed("logic_s", getattr(logic, verb)))
        return logic

    with mock.patch.object(Workspace, "logic", timed_logic):
        timed("files_s", run_command)(*race.ours)
    return seconds


def _theirs(job, size, root):
    from benchmarks.speed.races import peer_function

    _, races, peer = _inputs(job, size, root)
    function = peer_function(*peer)

    def run(race):
        started = time.perf_counter()
        function(*race.theirs)
        return {"peer_s": time.perf_counter() - started}

    # The peer's imports are no part of its time either.
    getattr(function, "warm_up", function)(*_inputs(job, SIZES[0], root)[1][0].theirs)
    return _means(run, races)
