"""Work on many rows, in pieces that fit the processor's cache and leave time to cancel."""

from collections.abc import Callable, Sequence

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import Answer, Item, core_count, map_on_cores

#: Numbers that the widest array of a batch holds. Smaller batches would keep threads waiting for each other.
HOST_BATCH = 1 << 19
_DEVICE_BATCH = 1 << 24
#: Between reports of progress. Each report waits for every thread.
_BATCHES_PER_CORE = 16


def map_with_progress(
    work: Callable[[Item], Answer], items: Sequence[Item], like: object, stage: str, progress: Progress
) -> list[Answer]:
    together, answers = _BATCHES_PER_CORE * core_count(), []
    for first in range(0, len(items), together):
        progress(stage, first / len(items))
        answers += map_on_cores(work, items[first : first + together], like)
    return answers


def batches_of(rows: Array, width: int) -> list[slice]:
    """Equal slices that cover `rows`, for work that handles `width` numbers at once for each row."""
    size, multiple = (_DEVICE_BATCH, 1) if on_device(rows) else (HOST_BATCH, 2)
    count = len(rows) * width // size + 1
    # An even number shares well among cores. It may not follow their count, since a batch's size sways rounding.
    count += -count % min(multiple, count)
    return [slice(len(rows) * batch // count, len(rows) * (batch + 1) // count) for batch in range(count)]


def each_batch(
    work: Callable[[slice], Answer], rows: Array, width: int, stage: str = "", progress: Progress = SILENT
) -> list[Answer]:
    return map_with_progress(work, batches_of(rows, width), rows, stage, progress)


def in_batches(
    work: Callable[[slice], tuple[Array, ...]], rows: Array, width: int, stage: str = "", progress: Progress = SILENT
) -> list[Array]:
    """Each of the arrays that `work` gives in `each_batch`, joined along the last axis."""
    parts = each_batch(work, rows, width, stage, progress)
    return [namespace(rows).concatenate(column, axis=-1) for column in zip(*parts, strict=True)]
