import importlib.util

import pytest

# A GPU server runs the tests marked `gpu` with only pytest, NumPy, SciPy, scikit-learn and CuPy.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
    settings.load_profile("quick")


@pytest.fixture
def scene():
    """An empty MRML scene. Imported late, because the GPU tests run where there is no Slicer."""
    from anatomykit.scene.startup import private_scene

    with private_scene() as fresh:
        yield fresh


def pytest_ignore_collect(collection_path, config):
    """Under `-m gpu`, leave unread the files with no such test, since they may import what that server lacks."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        source = collection_path.read_text(encoding="utf-8")
        if not any(f"@{mark}" in source for mark in ("gpu_variants", "pytest.mark.gpu")):
            return True
    return None
