"""Working on the training bones side by side."""

from collections.abc import Callable, Sequence

from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import Answer, Item, map_on_cores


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
