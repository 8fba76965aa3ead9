"""Working on the training bones side by side."""

from collections.abc import Callable, Sequence

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import Answer, Item, map_on_cores

#: A GPU takes as many bones at once as have about so many vertices in all, and no more than so many.
_DEVICE_VERTICES, _DEVICE_BONES = 1_000_000, 32


def in_parallel(
    work: Callable[[Item, Progress], Answer], items: Sequence[Item], progress: Progress, like: object
) -> list[Answer]:
    """`work` on each item. Its progress names the stage, and only finished items count towards the share done."""
    finished: list[Item] = []
    waiting = Progress(lambda stage, _: progress(stage, len(finished) / len(items)))

    def run(item: Item) -> Answer:
        answer = work(item, waiting)
        finished.append(item)
        return answer

    return map_on_cores(run, items, like)


def in_groups(
    work: Callable[[Sequence[Item], Progress], Sequence[Answer]],
    items: Sequence[Item],
    progress: Progress,
    vertices: Array,
    on_host: int = 1,
) -> list[Answer]:
    """As `in_parallel`, for work on a batch of bones with a template of these vertices, which answers for each.

    A GPU takes large batches, and each core of a CPU `on_host` bones at a time.
    """
    step = min(max(_DEVICE_VERTICES // len(vertices), 1), _DEVICE_BONES) if on_device(vertices) else on_host
    groups = [items[start : start + step] for start in range(0, len(items), step)]
    return [answer for answers in in_parallel(work, groups, progress, vertices) for answer in answers]
