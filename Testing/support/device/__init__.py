"""A strict stand-in for CuPy, on which GPU code runs with no GPU. It finds porting faults and says nothing of speed.

    with standin_gpu(host_stages={"minimum cut"}) as device:
        result = run_method(method, inputs, Settings(device="gpu"))
    assert device.waits < 200

Inside the block, `import cupy` gives the stand-in, which is also `device.xp`. It refuses what CuPy refuses, and fails
the test on a download of more than `small` elements outside the listed host stages, or if one of them is never entered.
`device` counts `uploads`, `downloads`, `uploaded_bytes`, `downloaded_bytes`, `waits` and `operations`. A view is no
operation, and a fused formula is one. `peak_bytes` is the most that device arrays held at once.

Where a GPU promises less than NumPy does, the stand-in differs on purpose: eigenvectors and singular vectors have the
other sign, and of several values assigned to one index the first stays. `answers.py` has the rest.

Our kernels' own CUDA source runs, built by the host's C++ compiler, one thread after another. Unless `run_threads` is
set, two are computed for all their threads at once: geodesic relaxation, which then needs the most sweeps, and a
convolution's rows, which are too many.

One test body can serve the stand-in and, marked `gpu`, a real GPU. Its file must import without VTK, ITK or hypothesis:

    @gpu_variants
    def test_the_gpu_agrees_with_the_cpu(gpu):
        expected = run_method(method, inputs, Settings(device="cpu"))
        with gpu(host_stages={"minimum cut"}):
            found = run_method(method, inputs, Settings(device="gpu"))
        assert_allclose(found.points, expected.points, atol=1e-4)

The block has a driver, `device.machine`, and an empty cache. With `trusted=False` its GPU has yet to be checked.

`run_on(gpu, function, *arguments)` uploads the arguments, calls the function and downloads its result.
"""

from support.device.session import gpu_variants, real_gpu, run_on, standin_gpu

__all__ = ["gpu_variants", "real_gpu", "run_on", "standin_gpu"]
