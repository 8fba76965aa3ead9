"""What the stand-in offers, and so all that the product uses of the application, is in the real one."""

import ast
import functools
import inspect
import os
import re
import runpy
import sys

import pytest

from support.extension import each_slicer, run, sources_of
from support.headers import Headers
from support.shared import CHECKOUT, MODULES
from support.shell import surface

PRODUCT = [*(CHECKOUT / "anatomykit").rglob("*.py"), *(CHECKOUT / name / f"{name}.py" for name in MODULES)]
OUTSIDE_QT = {**surface.CTK, **surface.SLICER, **{k: v for k, v in surface.APPLICATION.items() if k != "QApplication"}}


@functools.cache
def headers_of(version):
    return Headers(*sources_of(version))


def faults_of(headers, name, api):
    """Each member that PythonQt would not offer as the surface lists it."""
    lineage = headers.lineage(name)
    properties = {key: value for found in reversed(lineage) for key, value in found.properties.items()}
    qt_enums = set().union(*(found.qt_enums for found in lineage))
    if not lineage or (api.base in OUTSIDE_QT and headers.get(api.base) not in lineage):
        yield name
    for member, kind in api.properties.items():
        declared, is_writable = properties.get(member, (None, False))
        if not (declared in qt_enums if kind == "enum" else declared == kind) or not (is_writable or member == "path"):
            yield member
    for signatures, roles in (api.methods, ("slot", "invokable")), (api.signals, ("signal",)):
        for signature in signatures:
            member, types = surface.parsed(signature)
            fitting = (
                item for item in headers.functions(name, member) if item.role in roles and item.takes(len(types))
            )
            if member in properties or not any(list(item.types[: len(types)]) == types for item in fitting):
                yield signature
    for member, value in api.enums.items():
        enum_name, declared = headers.enumerator(name, member) or (None, None)
        if declared != value or not {enum_name, f"{enum_name}s"} & qt_enums:
            yield member


@each_slicer
@pytest.mark.parametrize("name", OUTSIDE_QT)
def test_each_listed_member_is_in_the_real_header(version, name):
    assert list(faults_of(headers_of(version), name, OUTSIDE_QT[name])) == []


@each_slicer
def test_the_header_check_finds_what_pythonqt_cannot_reach(version):
    wrong = surface.Api(
        properties={"value": "int", "colour": "int"},
        methods=("setMinimum(double)", "setValue(double,double)", "value()"),
        signals=("valueChanged(int)", "setValue(double)"),
        enums={"Dirs": 1},
    )
    faults = list(faults_of(headers_of(version), "ctkSliderWidget", wrong))
    assert faults == [*wrong.properties, *wrong.methods, *wrong.signals, *wrong.enums]


def test_the_surface_lists_nothing_that_the_product_does_not_use():
    words = set(re.findall(r"\w+", " ".join(path.read_text(encoding="utf-8") for path in PRODUCT)))
    listed = {*surface.UTIL, *surface.FILE_DIALOGS, *surface.CTK, *surface.SLICER}
    for api in surface.CLASSES.values():
        listed |= {*api.properties, *api.enums, *(surface.parsed(item)[0] for item in api.methods + api.signals)}
    assert listed - words == set()


@each_slicer
def test_each_call_to_slicer_util_fits_its_real_signature(version):
    real = ast.parse((sources_of(version)[0] / "Base/Python/slicer/util.py").read_text(encoding="utf-8"))
    signatures = {node.name: node for node in real.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    nodes = (node for path in PRODUCT for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    calls = [
        node
        for node in nodes
        if isinstance(node, ast.Call) and re.fullmatch(r"slicer\.util\.\w+", ast.unparse(node.func))
    ]
    assert {call.func.attr for call in calls} > set(surface.UTIL)
    for call in calls:
        definition = signatures[call.func.attr]
        arguments = list(call.args)
        if isinstance(definition, ast.ClassDef):
            definition = next(node for node in definition.body if getattr(node, "name", "") == "__init__")
            arguments.insert(0, "self")
        exec(f"from __future__ import annotations\ndef stub({ast.unparse(definition.args)}): ...", names := {})
        inspect.signature(names["stub"]).bind(*arguments, **dict.fromkeys(item.arg for item in call.keywords))


@each_slicer
def test_dropping_the_checkout_on_the_window_finds_the_five_modules(version):
    wizard = sources_of(version)[0] / "Modules/Scripted/ExtensionWizard/ExtensionWizardLib"
    found = runpy.run_path(str(wizard / "ModuleInfo.py"))["ModuleInfo"].findModules(str(CHECKOUT), 1)
    assert sorted(module.key for module in found) == sorted(MODULES)


@each_slicer
def test_the_panels_pass_on_slicers_own_base_classes_and_sample_data(version):
    environment = {**os.environ, surface.REAL_BASES_VARIABLE: str(sources_of(version)[0])}
    report = run(
        sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", "Testing/ui", cwd=CHECKOUT, env=environment
    )
    assert " passed" in report.splitlines()[-1] and "skipped" not in report.splitlines()[-1]
