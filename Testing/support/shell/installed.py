"""Starts the stand-in application on one folder of installed modules, with the checkout off the path.

    python installed.py FOLDER start-up|self-tests

Prints, as JSON, what the modules imported and cost at start-up, and the self-tests that ran.
"""

import importlib.util
import json
import sys
import time
from pathlib import Path

#: Installed here but not in a fresh Slicer, so importing one fails.
_NOT_BUNDLED = ("sklearn", "threadpoolctl", "joblib", "cupy", "cupyx", "trimesh", "matplotlib", "h5py")


def main(folder, action):
    # An editable install puts the checkout and its module folders on the path.
    others = [
        entry for entry in sys.path[1:] if not any(Path(entry, up, "pyproject.toml").exists() for up in (".", ".."))
    ]
    sys.path[:] = [str(folder), str(Path(__file__).resolve().parents[2]), *others]
    assert importlib.util.find_spec("anatomykit_cli") is None, "The checkout is still on the path"
    sys.modules.update(dict.fromkeys(_NOT_BUNDLED))
    import numpy  # noqa: F401  (Slicer has loaded these two before it comes to an extension)
    import vtk  # noqa: F401

    from support.shell.application import running

    with running().session() as shell:
        for name in [name for name in sys.modules if name.startswith("anatomykit")]:
            del sys.modules[name]
        before, started = set(sys.modules), time.process_time()
        modules = [shell.load(path) for path in sorted(folder.glob("*.py"))]
        shell.finish_start_up()
        report = {"cpu_seconds": time.process_time() - started, "imported": sorted(sys.modules.keys() - before)}
        report |= {"already_loaded": sorted(before - {*_NOT_BUNDLED}), "samples": len(shell.samples), "passed": {}}
        for module in modules if action == "self-tests" else ():
            shell.open(module.moduleName)
            module.runTest()
            tests = getattr(sys.modules[module.moduleName], f"{module.moduleName}Test")
            report["passed"][module.moduleName] = [name for name in vars(tests) if "test" in name]
        report["package"] = sys.modules["anatomykit"].__file__
    print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
