"""Slicer's own CMake macros and CPack, run on the extension."""

import json
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from support import extension
from support.extension import each_slicer, run, sources_of
from support.shared import CHECKOUT, MODULES

PROGRAMS = Path(sysconfig.get_path("scripts"))
ADDRESS = "https://example.invalid/SlicerAnatomyKit"


@each_slicer
@pytest.mark.parametrize("address", ["", ADDRESS], ids=["no address", "address"])
def test_the_extension_build_ships_what_the_archive_builder_does(tmp_path, version, address):
    slicer, ctk = sources_of(version)
    checkout, build = tmp_path / "checkout", tmp_path / "build"
    wanted = extension.copy_checkout(checkout)
    extension.give_address(checkout, address)
    variables = {"SLICER_SOURCES": slicer, "CTK_SOURCES": ctk, "SLICER_VERSION": version}
    variables |= {"Slicer_DIR": Path(__file__).parent / "SlicerBuild", "PYTHON_EXECUTABLE": sys.executable}
    run(PROGRAMS / "cmake", "-S", checkout, "-B", build, *(f"-D{name}={value}" for name, value in variables.items()))
    run(PROGRAMS / "cmake", "--build", build, "--target", "package")
    shutil.unpack_archive(*build.glob("*.tar.gz"), tmp_path / "package")
    (top,) = (tmp_path / "package").iterdir()

    shipped = extension.files_in(extension.modules_folder(top, version))
    assert shipped == wanted | {f"{name}c" for name in wanted if name.endswith(".py")}
    theirs = extension.description(top, version)
    ours = extension.description(extension.build_and_unpack(checkout, tmp_path), version)
    for key in "description", "contributors", "depends", "homepage", "iconurl", "screenshoturls":
        assert theirs[key] == ours.get(key, ""), key
    tests = run(PROGRAMS / "ctest", "--test-dir", build, "--show-only")
    assert all(f"py_{name}\n" in tests and f"{name}ModuleGenericTest" in tests for name in MODULES)


@each_slicer
def test_the_index_entry_fits_the_schema_that_it_names(version):
    entry = json.loads((CHECKOUT / "Extension/AnatomyKit.json.in").read_text())
    schema = json.loads((sources_of(version)[0] / "Schemas" / entry["$schema"].rpartition("/")[2][:-1]).read_text())
    kinds = {"string": str, "array": list, "integer": int}
    assert schema["$id"] == entry["$schema"] and set(schema["required"]) <= entry.keys()
    assert all(isinstance(value, kinds[schema["properties"][key]["type"]]) for key, value in entry.items())
