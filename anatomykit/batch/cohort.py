"""Running a chain of jobs over a cohort."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anatomykit.batch.chain import Chain, Gathering
from anatomykit.batch.dispatch import finish
from anatomykit.batch.folder import Folder
from anatomykit.batch.page import write_page
from anatomykit.batch.plan import plan
from anatomykit.batch.results import FAILED, STATUSES, compared, write_tables
from anatomykit.batch.settings import CohortSettings
from anatomykit.batch.steps import Step, check_chain
from anatomykit.compute.progress import Progress
from anatomykit.report import Report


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
    found, notes = plan(source, steps, folder, chosen)
    with folder.in_use(step.job for step in steps):
        per_case, last = [step for step in steps if not step.job.gathers], steps[-1]
        share = Progress(progress).part(0, len(per_case) / len(steps))
        outcomes = finish([Chain(case, per_case, folder) for case in found], chosen, share)
        if last.job.gathers:
            if left_out := sum(outcome.file is None for outcome in outcomes):
                notes.append(f"{last.verb} went without the cases that failed: {left_out} of {len(outcomes)}.")
            gathering = Gathering.of(last, outcomes, folder)
            outcomes += finish([gathering], chosen, Progress(progress).part(share.stop, 1))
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
