"""Slicer's own ScriptedLoadableModule.py in place of `bases`, with the little more of the shell that it needs."""

import importlib.util
import sys
import types

import slicer
from PySide6 import QtCore, QtGui

from support.shell.surface import CLASSES, Api


class qSlicerModuleManager(QtCore.QObject):
    moduleAboutToBeUnloaded = QtCore.Signal(str)


def load(source, application_class):
    CLASSES["qSlicerModuleManager"] = Api("QObject", signals=("moduleAboutToBeUnloaded(QString)",))
    CLASSES["QApplication"] = Api("QObject", methods=(*CLASSES["QApplication"].methods, "moduleManager()"))
    CLASSES["qSlicerScriptedLoadableModule"].properties["icon"] = "QVariant"
    manager = qSlicerModuleManager()
    application_class.moduleManager = lambda _: manager
    sys.modules["qt"].QIcon = lambda path: str(QtGui.QIcon(path).availableSizes()[0])
    sys.modules["slicer.i18n"] = types.SimpleNamespace(tr=str)
    slicer.util.settingsValue = lambda key, default, converter=None: default
    spec = importlib.util.spec_from_file_location(
        "slicer.ScriptedLoadableModule", source / "Base/Python/slicer/ScriptedLoadableModule.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
