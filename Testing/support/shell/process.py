"""Runs the tests that need the shell in a second pytest, one by one, and hands each report back to the first."""

import functools
import multiprocessing
import os
import subprocess
import sys

import pytest
from _pytest.runner import runtestprotocol


class ShellProcess:
    """Started by the first test that needs it, and again after a test that crashed it."""

    def __init__(self):
        self._process = self._connection = None

    def run(self, item):
        if self._process is None:
            self._start(item)
        try:
            self._connection.send(item.nodeid)
            answers = self._connection.recv()
        except (EOFError, OSError):
            reason = f"The shell's process ended with status {self.stop()}"
            return [pytest.TestReport(item.nodeid, item.location, {}, "failed", reason, "call")]
        return [item.config.hook.pytest_report_from_serializable(config=item.config, data=data) for data in answers]

    def stop(self):
        if self._process is None:
            return None
        process, self._process = self._process, None
        self._connection.close()
        process.join()
        return process.exitcode

    def _start(self, item):
        context, config = multiprocessing.get_context("spawn"), item.config
        files = dict.fromkeys(str(other.path) for other in item.session.items if needs_shell(other))
        options = [
            "-p",
            "no:cacheprovider",
            "-p",
            "no:xdist",
            f"--tb={config.option.tbstyle}",
            f"--rootdir={config.rootpath}",
        ]
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, [*files, *options]))
        self._process.start()
        far_end.close()


class _Server:
    def __init__(self, connection):
        self._connection = connection

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        items, config = {item.nodeid: item for item in session.items}, session.config
        while True:
            try:
                item = items[self._connection.recv()]
            except EOFError:
                return True
            reports = runtestprotocol(item, log=False)
            self._connection.send([config.hook.pytest_report_to_serializable(config=config, report=r) for r in reports])


@functools.cache
def lacks_qt_libraries():
    """Whether this is a bare server on which Qt cannot start. CI has the libraries, and must not skip."""
    trial = [
        sys.executable,
        "-c",
        "from PySide6 import QtWidgets; QtWidgets.QApplication(['', '-platform', 'offscreen'])",
    ]
    return "CI" not in os.environ and subprocess.run(trial, capture_output=True, check=False).returncode != 0


def skip_without_qt():
    if lacks_qt_libraries():
        pytest.skip("Qt cannot start; .ci/run lists the system packages that it needs")


def needs_shell(item):
    return "shell" in getattr(item, "fixturenames", ())


def _serve(connection, arguments):
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())  # The first pytest does the reporting.
    from support.shell.application import running

    running()
    sys.exit(pytest.main(arguments, plugins=[_Server(connection)]))
