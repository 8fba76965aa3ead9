"""Each kernel is compiled for exactly the argument types that the primitives launch it with."""

import importlib
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anatomykit
from anatomykit.compute.fields import central_changes, linear_values
from anatomykit.compute.graphs import Graph, connected_components
from anatomykit.compute.interpolation import interpolated_grid
from anatomykit.compute.labelled_scans import ScanSampler
from anatomykit.compute.neighbourhoods import neighbourhood_rows
from anatomykit.compute.neighbours import NeighbourIndex
from support.device import standin_gpu
from support.device.nvrtc import compile_alone
from support.shared import CHECKOUT


def declared_kernels():
    sources = (path.read_text(encoding="utf-8") for path in Path(anatomykit.__file__).parent.rglob("*.py"))
    return {name for source in sources for name in re.findall(r'= Kernel\(\s*"(\w+)"', source)}


def launched_sources(point_type, query_type):
    with standin_gpu() as device:
        xp = device.xp
        importlib.import_module("anatomykit.compute.gpu.neighbours")._GROUPED_FROM = 0
        points = xp.asarray(np.random.default_rng(0).random((20, 3)), dtype=point_type)
        NeighbourIndex(points).query(points.astype(query_type), 2)
        connected_components(4, xp.arange(3), xp.arange(1, 4))
        Graph(4, xp.arange(3), xp.arange(1, 4), xp.ones(3, dtype=query_type)).nearest_source(xp.arange(1))
        linear_values(points[None].astype(np.float32), points[:2].astype(query_type))
        central_changes(points.astype(np.float32), slice(0, 2))
        neighbourhood_rows(points.reshape(1, 4, 5, 3), (3, 3))
        single = points.astype(np.float32)
        scans = ScanSampler([(single[None], single[None] > 0, single.astype(np.uint8))], np.zeros(2, bool))
        scans.at(np.array([0]), single[None, :2], np.array([[0, 1]]))
        for kind in (point_type, "int16", "bool"):
            for order in (0, 1):
                interpolated_grid(points.astype(kind), np.eye(2, 3), (2, 2), order, outside=0)
    return device.kernels


def test_every_kernel_compiles_in_single_double_and_mixed_precision():
    sources = set()
    for types in itertools.product(("float32", "float64"), repeat=2):
        sources |= launched_sources(*types)
    names = [re.search(r"__global__ void (\w+)", source)[1] for source in sources]
    assert set(names) == declared_kernels()
    for name, source in zip(names, sources, strict=True):
        assert name.encode() in compile_alone(source)


def test_a_kernel_that_leaves_its_array_or_is_given_a_strided_one_fails():
    with standin_gpu() as device:
        shift = importlib.import_module("anatomykit.compute.gpu.launch").Kernel(
            "shift", "values step", "values[thread + step] = 1;"
        )
        values = device.xp.zeros(4)
        shift(3, values, 1)
        assert values.tolist() == [0, 1, 1, 1]
        with pytest.raises(pytest.fail.Exception, match="beyond its array values"):
            shift(3, values, 2)
        with pytest.raises(ValueError, match="strides"):
            shift(1, values[::2], 0)


REPLAY = """
import json, math, numpy, os
from benchmarks.speed.gpu_kernels import Layout, calls_of, idle_cupy, replayed

cupy = idle_cupy()
single, double = (Layout(numpy.dtype(kind), (1, 1), (8, 8)) for kind in "fd")
sampling = "cupyx.scipy.ndimage:map_coordinates", (single, Layout(double.dtype, (2, 1), (8, 8)))
wrong = [(*sampling, dict(order=1, cval=math.nan), None), ("operator:neg", (single,), {}, double)]
kernels, faults = replayed(cupy, calls_of("check", False), compiles=False)
print(json.dumps([len(kernels), faults, replayed(cupy, wrong, compiles=True)[1]]), flush=True)
os._exit(0)
"""


def test_cupy_itself_takes_the_calls_of_the_check_and_shows_the_faults_that_numpy_hides():
    pytest.importorskip("cupy")
    environment = {**os.environ, "CUPY_CACHE_IN_MEMORY": "1"}
    printed = subprocess.check_output([sys.executable, "-c", REPLAY], cwd=CHECKOUT / "Testing", env=environment)
    count, faults, (compiling, typing) = json.loads(printed)
    assert count > 100 and faults == []
    assert "(Y)nan" in compiling and "float32[2], not float64[2]" in typing
