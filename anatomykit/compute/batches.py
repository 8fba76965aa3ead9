"""Work on many rows or items, in batches that fit the processor's cache and leave time to cancel."""

import threading
from collections.abc import Callable, Sequence

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import Answer, Item, map_on_cores

#: Numbers that the widest array of a batch holds. Smaller batches would keep threads waiting for each other.
HOST_BATCH = 1 << 19
#: The same for a loop in one thread, which is fastest while its arrays stay in the core's own cache.
SERIAL_BATCH = 1 << 16
_DEVICE_BATCH = 1 << 25
#: A GPU takes as many items at once as have about so many rows in all, and no more than so many.
_DEVICE_GROUP_ROWS, _DEVICE_GROUP_ITEMS = 1_000_000, 32


def map_long_tasks(
    work: Callable[[Item, Progress], Answer], items: Sequence[Item], like: object, progress: Progress
) -> list[Answer]:
    """`map_on_cores`, for work that names its stage as it goes. Only finished items count towards the fraction done."""
    finished: list[Item] = []
    lock = threading.Lock()

    def report(stage: str, _: float) -> None:
        with lock:
            progress(stage, len(finished) / len(items))

    def run(item: Item) -> Answer:
        answer = work(item, Progress(report))
        finished.append(item)
        return answer

    return map_on_cores(run, items, like)


def map_with_progress(
    work: Callable[[Item], Answer], items: Sequence[Item], like: object, stage: str, progress: Progress
) -> list[Answer]:
    """`map_on_cores`, with a report before each item."""

    def run(item: Item, report: Progress) -> Answer:
        report(stage, 0)
        return work(item)

    return map_long_tasks(run, items, like, progress)


def map_in_groups(
    work: Callable[[Sequence[Item], Progress], Sequence[Answer]],
    items: Sequence[Item],
    rows: Array,
    progress: Progress,
    on_host: int = 1,
) -> list[Answer]:
    """`map_long_tasks`, for work that answers for a group of items at once, each of them about as large as `rows`.

    A GPU takes large groups, and each core of a CPU up to `on_host` items at a time.
    """
    step = min(max(_DEVICE_GROUP_ROWS // len(rows), 1), _DEVICE_GROUP_ITEMS) if on_device(rows) else on_host
    count = -(-len(items) // step)
    groups = [items[part] for part in _equal_slices(len(items), count, 1 if on_device(rows) else 2)]
    return [answer for answers in map_long_tasks(work, groups, rows, progress) for answer in answers]


def joinable_groups(items: Sequence[Item], like: object) -> list[Sequence[Item]]:
    """All the items together for a GPU, where joining them saves launches, and each by itself for a CPU."""
    return [items] if on_device(like) else [items[at : at + 1] for at in range(len(items))]


def batches_of(rows: Array, width: int, *, axis: int = 0, is_serial: bool = False) -> list[slice]:
    """Equal slices that cover an axis of `rows`, for work that handles `width` numbers at once for each row."""
    host = (SERIAL_BATCH, 1) if is_serial else (HOST_BATCH, 2)
    total, (size, multiple) = rows.shape[axis], (_DEVICE_BATCH, 1) if on_device(rows) else host
    return _equal_slices(total, total * width // size + 1, multiple)


def _equal_slices(total: int, count: int, multiple: int) -> list[slice]:
    # An even number shares well among cores. It may not follow their count, since a batch's size sways rounding.
    count += -count % multiple if 1 < count < total else 0
    return [slice(total * batch // count, total * (batch + 1) // count) for batch in range(count)]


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
