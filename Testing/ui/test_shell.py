"""The stand-in refuses what Slicer would, and its tests keep to their own process."""

import functools
import sys

import pytest
import slicer


def test_a_test_without_the_shell_runs_on_bare_slicer_core():
    assert not hasattr(slicer, "app") and "qt" not in sys.modules


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        ("qt.QLabel().text()", TypeError),
        ("qt.QLabel().colour = 'red'", AttributeError),
        ("qt.QLabel().text = 3", AttributeError),
        ("qt.QComboBox().count = 3", AttributeError),
        ("qt.QComboBox().addItems([1])", ValueError),
        ("qt.QTimer().singleShot = True", AttributeError),
        ("qt.QPushButton().connect('pushed()', print)", ValueError),
        ("qt.QWidget().visible = True", AssertionError),
        ("qt.QTreeView", AttributeError),
        ("slicer.qMRMLNodeComboBox().setCurrentNode('name')", ValueError),
        ("slicer.app.layoutManager()", AttributeError),
    ],
)
def test_a_broken_rule_raises(shell, misuse, error):
    with pytest.raises(error):
        exec(misuse, {"qt": sys.modules["qt"], "slicer": slicer})


def test_signal_arguments_are_trimmed_only_for_plain_functions(shell):
    box, got = sys.modules["qt"].QCheckBox(), []
    box.connect("toggled(bool)", lambda: got.append("trimmed"))
    box.connect("toggled(bool)", lambda key="default": got.append(key))
    box.connect("toggled(bool)", functools.partial(lambda *arguments: got.append(arguments), "bound"))
    box.checked = True
    assert got == ["trimmed", True, ("bound", True)]


@pytest.mark.parametrize("place", ["slot", "observer"])
def test_an_exception_in_a_callback_is_not_swallowed(shell, place):
    box, node = sys.modules["qt"].QCheckBox(), slicer.vtkMRMLModelNode()
    box.connect("toggled(bool)", lambda: 1 / (place != "slot"))
    node.AddObserver("ModifiedEvent", lambda *_: 1 / (place != "observer"))
    box.checked = True
    node.Modified()
    with pytest.raises(ZeroDivisionError):
        shell.settle()
