"""Substitutes for Slicer's four scripted-module base classes, which slicer-core lacks."""

import unittest
from typing import Any


class ScriptedLoadableModule:
    def __init__(self, parent: Any) -> None:
        self.parent = parent


class ScriptedLoadableModuleWidget:
    layout: Any

    def __init__(self, parent: Any = None) -> None:
        raise RuntimeError("Panels need the 3D Slicer application. In plain Python, use the module's Logic class.")

    def setup(self) -> None:
        """The application's base class adds its developer buttons here."""

    def cleanup(self) -> None:
        """Called when the module is unloaded."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent: Any = None) -> None:
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Logic")


class ScriptedLoadableModuleTest(unittest.TestCase):
    def runTest(self) -> None:
        """Run every test method, as the application's Test button does."""
        for name in unittest.defaultTestLoader.getTestCaseNames(type(self)):
            self.setUp()
            getattr(self, name)()
            self.tearDown()
