"""Works a panel as its user does. The package's docstring shows how."""

import contextlib
import html
import re
import threading
from unittest import mock

from PySide6 import QtCore, QtWidgets

from support.shell.ctk_widgets import ctkCollapsibleButton, ctkPathLineEdit, ctkSliderWidget
from support.shell.mrml_widgets import qMRMLCheckableNodeComboBox, qMRMLNodeComboBox

_PATIENCE_SECONDS = 60
_VALUE_PROPERTIES = {
    QtWidgets.QCheckBox: "checked",
    QtWidgets.QComboBox: "currentText",
    QtWidgets.QDoubleSpinBox: "value",
    QtWidgets.QProgressBar: "value",
}


class PanelDriver:
    """`widget` is the module's Widget, and `window` the PySide widget that holds its panel."""

    def __init__(self, shell, widget, window):
        self._shell, self.widget, self.window = shell, widget, window

    def names(self):
        names = (child.objectName() for child in self.window.findChildren(QtWidgets.QWidget))
        return sorted(name for name in names if name and not name.startswith("qt_"))

    def find(self, name):
        found = self.window.findChildren(QtWidgets.QWidget, name)
        assert len(found) == 1, f"{len(found)} controls are called {name}, among {self.names()}"
        return found[0]

    def is_shown(self, name):
        """Whether the control is in view, or would be if its section were opened."""
        return self.find(name).isVisibleTo(self.window)

    def can_use(self, name):
        return self.is_shown(name) and self.find(name).isEnabled()

    def get(self, name):
        control = self.find(name)
        if isinstance(control, qMRMLNodeComboBox):
            return control.checkedNodes() if isinstance(control, qMRMLCheckableNodeComboBox) else control.currentNode()
        control = _editor(control)
        return control.property(_VALUE_PROPERTIES.get(type(control), "text"))

    def set(self, name, value):
        control = _editor(self._reach(name))
        if isinstance(control, qMRMLCheckableNodeComboBox):
            for node in control.nodes():
                (control.check if node in value else control.uncheck)(node)
            assert set(control.checkedNodes()) == set(value), f"{name} does not offer all of these"
        elif isinstance(control, qMRMLNodeComboBox):
            control.pick(value)
        else:
            assert not isinstance(control, QtWidgets.QComboBox) or control.findText(value) >= 0, f"{name} lacks {value}"
            value = value if isinstance(value, int | float) else str(value)
            control.setProperty(_VALUE_PROPERTIES.get(type(control), "text"), value)
        self._shell.settle()

    def click(self, name, *, meanwhile=None, failing=None):
        """`meanwhile` is called once the job shows its progress, and `failing` is raised at its first report."""
        button = self._reach(name)
        with self.holding_the_job(meanwhile, failing) if meanwhile or failing else contextlib.nullcontext():
            button.click()
        self._shell.settle()

    @contextlib.contextmanager
    def holding_the_job(self, meanwhile=None, failing=None):
        """Keep the job that the block starts at its first report until `meanwhile` is done, however quick the job."""
        from anatomykit.compute.progress import Progress

        report, held, released, workers = Progress.__call__, threading.Event(), threading.Event(), set()

        def report_and_wait(progress, stage, fraction):
            report(progress, stage, fraction)
            if progress.listener is not None and threading.current_thread() is not threading.main_thread():
                workers.update(each for each in threading.enumerate() if each.name == "AnatomyKit job")
                held.set()
                if meanwhile:
                    released.wait(_PATIENCE_SECONDS)
                if failing:
                    raise failing

        def act():
            if held.is_set() and any(bar.isVisible() for bar in self.window.findChildren(QtWidgets.QProgressBar)):
                timer.stop()
                try:
                    meanwhile()
                finally:
                    released.set()

        timer = QtCore.QTimer(interval=0)
        if meanwhile:
            timer.timeout.connect(act)
            timer.start()
        with mock.patch.object(Progress, "__call__", report_and_wait):
            yield
        timer.stop()
        self._shell.settle()
        assert released.is_set() if meanwhile else held.is_set(), "No job reported its progress in the background"
        for worker in workers:
            worker.join(_PATIENCE_SECONDS)
            assert not worker.is_alive(), "The job's thread did not end"

    def message(self, verb):
        """The job's stage or its error; "" when all is well. The verb "panel" gives that of Load example."""
        return self._shown_text(f"{verb}.message")

    def warnings(self, verb):
        return self._shown_text(f"{verb}.warnings").splitlines()

    def figures(self, verb):
        """The chief ones, and then the details."""
        tables = self._shown_text(f"{verb}.figures") + self._shown_text(f"{verb}.details")
        cells = [html.unescape(cell).strip() for cell in re.findall("<td.*?>(.*?)</td>", tables)]
        return dict(zip(cells[::2], cells[1::2], strict=True))

    def verdict(self, verb):
        return self._shown_text(f"{verb}.verdict")

    def rows(self, name):
        table = self.find(name)
        return [
            [table.item(row, column).text() for column in range(table.columnCount())] for row in range(table.rowCount())
        ]

    def tick(self, name, row, ticked):
        self._reach(name).item(row, 0).setCheckState(QtCore.Qt.Checked if ticked else QtCore.Qt.Unchecked)
        self._shell.settle()

    def click_row(self, name, row):
        self._reach(name).cellClicked.emit(row, 0)
        self._shell.settle()

    def add_folder(self, name, folder):
        self._shell.answer(folder)
        self.click(f"{name}.addFolder")

    def result(self, verb):
        """What the Logic last returned, or None."""
        return self.widget.panel.forms[verb].result

    def picture(self, path, view="auto"):
        """Save the panel as a PNG, beside the "3D" view, the "slice" view, whichever has more to show, or None."""
        from support.shell.pictures import save_picture

        self._shell.settle()
        save_picture(self.window, path, view)

    def close(self):
        self.widget.cleanup()
        for box in self.window.findChildren(qMRMLNodeComboBox):
            box.setMRMLScene(None)
        self.window.close()

    def _shown_text(self, name):
        return self.get(name) if self.is_shown(name) else ""

    def _reach(self, name):
        assert self.can_use(name), f"{name} is disabled or hidden"
        control = holder = self.find(name)
        while holder := holder.parentWidget():
            if isinstance(holder, ctkCollapsibleButton):
                holder.collapsed = False
        self.window.activateWindow()
        QtWidgets.QApplication.processEvents()
        _editor(control).setFocus(QtCore.Qt.MouseFocusReason)
        return control


def _editor(control):
    if isinstance(control, ctkSliderWidget):
        return control.spin_box
    return control.line if isinstance(control, ctkPathLineEdit) else control
