"""Choosing where the cases run: in worker processes, on a cluster, or in this process."""

import contextlib
import functools
from collections.abc import Generator, Sequence

from anatomykit.batch.chain import Chain, Outcome
from anatomykit.batch.cluster import on_cluster
from anatomykit.batch.settings import CohortSettings
from anatomykit.batch.workers import in_workers
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.scene import host
from anatomykit.scene.logic import reporting_to

_CRASHED = "its worker process died, from a crash or for lack of memory"


def finish(chains: Sequence[Chain], settings: CohortSettings, progress: Progress) -> list[Outcome]:
    """Each chain's outcome. No worker is started for those that have finished before."""
    progress("Looking for finished cases", 0)
    outcomes = map_on_cores(Chain.if_finished, chains, like=None)
    waiting = [index for index, outcome in enumerate(outcomes) if outcome is None]
    # A worker may have died of its neighbours' appetite for memory, so its case gets one more try alone.
    rounds = [waiting]
    for number, indices in enumerate(rounds):
        work = [chains[index] for index in indices]
        done = len(chains) - outcomes.count(None)
        progress(f"{done} of {len(chains)} cases", done / len(chains))
        share = progress.part(done / len(chains), 1)
        with contextlib.closing(_answers(work, settings, share)) as answers:
            for place, outcome in answers:
                outcomes[indices[place]] = outcome
                done += outcome is not None
                progress(f"{done} of {len(chains)} cases", done / len(chains))
                if outcome is None and number == 0 and len(indices) > 1 and settings.workers != 1:
                    rounds.append([indices[place]])
    return [outcome or Outcome(chain.case, _CRASHED) for chain, outcome in zip(chains, outcomes, strict=True)]


def _answers(
    chains: Sequence[Chain], settings: CohortSettings, progress: Progress
) -> Generator[tuple[int, Outcome | None], None, None]:
    work = [functools.partial(Chain.run, chain) for chain in chains]
    if not work:
        return
    if settings.scheduler:
        yield from on_cluster(work, settings.scheduler)
    # Slicer's child processes are PythonSlicer, which lacks the application's module logics, and Slicer has no joblib.
    elif settings.workers == 0 or host.IN_APPLICATION:
        for index, chain in enumerate(chains):
            listener = functools.partial(_heard, progress, chain.case.name, index / len(work))
            yield index, chain.run(reporting_to(listener))
    else:
        yield from in_workers(work, settings.workers)


def _heard(progress: Progress, case: str, share: float, stage: str, _fraction: float) -> None:
    progress(f"{case}: {stage}", share)
