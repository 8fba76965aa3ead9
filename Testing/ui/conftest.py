import hashlib
import pickle
from pathlib import Path

import pytest

from support.shell.process import ShellProcess, lacks_qt_libraries, needs_shell, skip_without_qt

_process = ShellProcess()


_trained = {}


@pytest.fixture
def remembered_training(monkeypatch):
    """Training is repeatable, so each set of inputs, such as the example's, is trained on once."""
    from anatomykit.shape_prior.train import job

    def train_once(label_maps, images, settings, progress, train=job.train_prior, **named):
        key = hashlib.sha256(pickle.dumps((label_maps, images, settings, named))).digest()
        if key not in _trained:
            _trained[key] = train(label_maps, images, settings, progress, **named)
        progress("Training the networks", 1)
        return _trained[key]

    monkeypatch.setattr(job, "train_prior", train_once)


@pytest.fixture
def shell(remembered_training):
    """The stand-in application. `support.shell` says how to use it."""
    skip_without_qt()
    from support.shell.application import running

    with running().session() as application:
        yield application


@pytest.fixture
def toy_file():
    return Path(__file__).parent / "Toy" / "Toy.py"


@pytest.fixture
def toy(shell, toy_file):
    """The panel of a module made for the toolkit's tests."""
    return shell.open(toy_file)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    if not needs_shell(item) or lacks_qt_libraries():
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in _process.run(item):
        item.ihook.pytest_runtest_logreport(report=report)
    # The last test in this process left set up what it shares with this one.
    item.session._setupstate.teardown_exact(nextitem)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_sessionfinish():
    _process.stop()
