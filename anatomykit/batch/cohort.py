"""Running a chain of jobs over a cohort."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anatomykit.batch.cases import Case, find_cases
from anatomykit.batch.chain import Chain, Gathering, Outcome
from anatomykit.batch.cluster import on_cluster
from anatomykit.batch.folder import Folder
from anatomykit.batch.jobs import JOBS, Kind
from anatomykit.batch.page import write_page
from anatomykit.batch.pairing import with_baselines, with_partners
from anatomykit.batch.results import FAILED, STATUSES, compared, write_tables
from anatomykit.batch.settings import CohortSettings
from anatomykit.batch.steps import Step, check_chain
from anatomykit.batch.visits import listed
from anatomykit.batch.workers import in_workers
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.errors import InputError
from anatomykit.files.outputs import check_output, check_output_folder
from anatomykit.report import Report
from anatomykit.scene import host
from anatomykit.scene.logic import reporting_to

_CRASHED = "its worker process died, from a crash or for lack of memory"


@dataclass(frozen=True, kw_only=True, eq=False)
class CohortReport(Report):
    """`rows` are those of the CSV file `table`. `figures` count the cases, and `warnings` name each that failed."""

    rows: list[dict[str, Any]]
    table: Path
    page: Path

    @property
    def succeeded(self) -> bool:
        return all(row["status"] != FAILED for row in self.rows)


def run_cohort(
    cases: str | Path,
    steps: Sequence[Step],
    output: str | Path,
    progress: Callable[[str, float], None] | None = None,
    **settings: Any,
) -> CohortReport:
    """Run the steps on each case of a folder, a pattern or a table, and write what is not yet in `output`.

    `settings` are those of `CohortSettings`. `progress` hears a stage and the share done, and can stop the run by
    raising `Cancelled`. A fault of one case is reported with it; an InputError means that nothing was run.
    """
    source, root = (Path(path).expanduser().absolute() for path in (cases, output))
    chosen, folder = CohortSettings.of(settings), Folder(root)
    check_chain(steps)
    steps = [step.with_defaults(method=chosen.method, device=chosen.device) for step in steps]
    check_output_folder(folder.root)
    found, notes = _plan(source, steps, folder, chosen)
    tables = [root / step.job.table for step in steps if step.job.table]
    for path in filter(Path.exists, (folder.results, folder.page, *tables)):
        check_output(path, [path.suffix], [*filter(Path.is_file, [source]), *_paths(found)])
    with folder.in_use(step.job for step in steps):
        per_case, last = [step for step in steps if not step.job.gathers], steps[-1]
        share = Progress(progress).part(0, len(per_case) / len(steps))
        outcomes = _finish([Chain(case, per_case, folder) for case in found], chosen, share)
        if last.job.gathers:
            if left_out := sum(outcome.file is None for outcome in outcomes):
                notes.append(f"{last.verb} went without the cases that failed: {left_out} of {len(outcomes)}.")
            gathering = Gathering.of(last, outcomes, folder)
            outcomes += _finish([gathering], chosen, Progress(progress).part(share.stop, 1))
        results = compared(outcomes)
        write_tables(results, steps, folder)
        write_page(folder.page, results, steps, notes)
    statuses = Counter(result.status for result in results[: len(found)])
    done = [item for one in outcomes for item in one.steps]
    return CohortReport(
        figures={
            "cases": len(found),
            **{status: statuses[status] for status in STATUSES},
            **({last.verb: results[-1].status} if last.job.gathers else {}),
            "steps_computed": sum(item.was_computed for item in done),
            "steps_kept": sum(not item.was_computed for item in done),
            "table": str(Path(output, folder.results.name)),
            "page": str(Path(output, folder.page.name)),
        },
        warnings=(*notes, *(f"{one.case.name} failed: {one.error}" for one in outcomes if one.error)),
        device="gpu" if any(item.device == "gpu" for item in done) else "cpu",
        rows=[result.row(folder.root) for result in results],
        table=folder.results,
        page=folder.page,
    )


def _plan(
    source: Path, steps: Sequence[Step], folder: Folder, settings: CohortSettings
) -> tuple[list[Case], list[str]]:
    """The cases with their partners, and what the user should know of the cohort as a whole."""
    root = folder.root.resolve()
    reader = next((step.job for step in steps if step.job.gives is not Kind.MOTION), steps[0].job)
    ours = [root / name for name in ("records", *(name for job in JOBS.values() for name in job.outputs))]
    written = [root / name for step in steps for name in step.job.outputs]

    def is_wanted(path: Path) -> bool:
        is_ours = path.is_dir() and (root.is_relative_to(path.resolve()) or path.resolve() in ours)
        return reader.can_take(path) and not is_ours

    cases, left_out = find_cases(source, is_wanted, settings)
    cases = [replace(case, file=replace(case.file, holds_labels=Kind.SCAN not in reader.takes)) for case in cases]
    cases = with_baselines(cases, settings.baseline)
    for step in steps:
        cases = with_partners(cases, step, source, settings)
    used, notes = _paths(cases), []
    for path in used:
        if path.resolve().parent in written:
            raise InputError(
                "it is an input, and lies in a folder that this run writes to; choose another output", path
            )
    if unused := [path.name for path in left_out if path not in used]:
        notes.append(f"Not taken as cases: {listed(unused)} ({len(unused)} in all).")
    visits = {case.visit for case in cases if case.visit}
    if len(visits) > 1 and cases[0].baseline is None and any(step.job.gives is Kind.MASK for step in steps):
        notes.append(
            f"No change is tabulated, since none of {listed(visits)} is known as the baseline; give --baseline."
        )
    return cases, notes


def _paths(cases: Sequence[Case]) -> set[Path]:
    partners = (file for case in cases for files in case.partners.values() for file in files.values())
    return {file.path for file in (*(case.file for case in cases), *partners)}


def _finish(chains: Sequence[Chain], settings: CohortSettings, progress: Progress) -> list[Outcome]:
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
            yield (
                index,
                chain.run(reporting_to(functools.partial(_heard, progress, chain.case.name, index / len(work)))),
            )
    else:
        yield from in_workers(work, settings.workers)


def _heard(progress: Progress, case: str, share: float, stage: str, _fraction: float) -> None:
    progress(f"{case}: {stage}", share)
