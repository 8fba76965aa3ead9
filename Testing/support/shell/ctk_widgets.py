"""CTK's widgets, with the defaults and limits of the real ones."""

from PySide6 import QtCore, QtGui, QtWidgets

_HEADER_HEIGHT = 24
_NO_LIMIT = 2**24 - 1


class ctkCollapsibleButton(QtWidgets.QWidget):
    def __init__(self):
        super().__init__()
        self.text = ""
        self.setContentsMargins(0, _HEADER_HEIGHT, 0, 0)

    @property
    def collapsed(self):
        return self.maximumHeight() == _HEADER_HEIGHT

    @collapsed.setter
    def collapsed(self, collapsed):
        self.setMaximumHeight(_HEADER_HEIGHT if collapsed else _NO_LIMIT)

    def paintEvent(self, _):
        with QtGui.QPainter(self) as painter:
            header = QtCore.QRect(0, 0, self.width(), _HEADER_HEIGHT)
            painter.fillRect(header, self.palette().midlight())
            painter.drawText(header, QtCore.Qt.AlignVCenter, f" {'▸' if self.collapsed else '▾'} {self.text}")


def _of_spin_box(name):
    return property(lambda self: self.spin_box.property(name), lambda self, value: self._change(name, value))


class ctkSliderWidget(QtWidgets.QWidget):
    valueChanged = QtCore.Signal(float)
    decimals, minimum, maximum = map(_of_spin_box, ("decimals", "minimum", "maximum"))
    singleStep, suffix, value = map(_of_spin_box, ("singleStep", "suffix", "value"))

    def __init__(self):
        super().__init__()
        self._slider, self.spin_box = QtWidgets.QSlider(QtCore.Qt.Horizontal), QtWidgets.QDoubleSpinBox()
        side_by_side(self, self._slider, self.spin_box)
        self.spin_box.valueChanged.connect(self._move_handle)
        self.spin_box.valueChanged.connect(self.valueChanged)

    def _change(self, name, value):
        if name == "singleStep" and max(abs(self.minimum), abs(self.maximum)) / value >= 2**31:
            raise ValueError("The real slider counts its steps in an int, and ignores a step this small")
        self.spin_box.setProperty(name, value)
        self._move_handle()

    def _move_handle(self):
        self._slider.setValue(round(99 * (self.value - self.minimum) / (self.maximum - self.minimum or 1)))


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = QtCore.Signal(str)
    currentPath = property(lambda self: self.line.text(), lambda self, path: self.line.setText(path))

    def __init__(self):
        super().__init__()
        self.filters, self.line = 0, QtWidgets.QLineEdit()
        side_by_side(self, self.line, QtWidgets.QToolButton(text="..."))
        self.line.textChanged.connect(self.currentPathChanged)


def side_by_side(parent, *widgets):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
