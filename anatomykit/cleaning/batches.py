"""Work on many rows, in pieces that fit the processor's cache and leave time to cancel."""

from collections.abc import Callable

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import core_count, map_on_cores

_HOST_ROWS, _DEVICE_ROWS = 16_384, 1 << 21
_BATCHES_PER_CORE = 4


def in_batches(
    work: Callable[[slice], tuple[Array, ...]], rows: Array, stage: str = "", progress: Progress = SILENT
) -> list[Array]:
    """Each of the arrays that `work` gives for a slice of `rows`, joined over all slices."""
    size = _DEVICE_ROWS if on_device(rows) else _HOST_ROWS
    batches = [slice(start, start + size) for start in range(0, max(len(rows), 1), size)]
    together, parts = _BATCHES_PER_CORE * core_count(), []
    for first in range(0, len(batches), together):
        progress(stage, first / len(batches))
        parts += map_on_cores(work, batches[first : first + together], rows)
    return [namespace(rows).concatenate(column) for column in zip(*parts, strict=True)]
