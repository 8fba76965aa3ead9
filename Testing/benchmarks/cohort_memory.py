"""Resident memory of `anatomykit batch register segment` as it works through a cohort of phantom kidney scans.

python Testing/benchmarks/cohort_memory.py [--cases 200] [--workers 2]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.cohorts import results, visit_motion, write_prior, write_scan

VISITS = {"month0": visit_motion(), "month6": visit_motion(1.02, 20)}
STRETCHES = 5


def write_cohort(folder, cases):
    with contextlib.redirect_stdout(None):
        write_prior(folder / "kidney.npz", 3)
    for subject in range(cases // len(VISITS)):
        for visit, motion in VISITS.items():
            write_scan(folder / "scans" / f"P{subject}_{visit}.nrrd", 100 + subject, 3, motion)


def watch(folder, cases, workers):
    """For each stretch of the cohort, the most MB that the command and any one worker held; and the workers' IDs."""
    arguments = ["batch", "scans/{subject}_{visit}", "register", "segment", "--prior", "kidney.npz", "-o", "study"]
    run = psutil.Popen(
        [sys.executable, "-m", "anatomykit_cli", *arguments, "--workers", str(workers)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
    )
    peaks, seen = defaultdict(lambda: [0, 0]), set()
    while run.poll() is None:
        done = len(list(folder.glob("study/masks/*")))
        peak = peaks[min(done * STRETCHES // cases, STRETCHES - 1)]
        with contextlib.suppress(psutil.Error):
            children = [child for child in run.children() if "--process-name" in child.cmdline()]
            seen.update(child.pid for child in children)
            peak[0] = max(peak[0], run.memory_info().rss / 1e6)
            peak[1] = max([peak[1], *(child.memory_info().rss / 1e6 for child in children)])
        time.sleep(0.05)
    return peaks, seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_cohort(folder, options.cases)
        peaks, workers = watch(folder, options.cases, options.workers)
        print("| Cases | Command (MB) | Largest worker (MB) |\n|---|---|---|")
        for stretch, (command, worker) in sorted(peaks.items()):
            first, last = (place * options.cases // STRETCHES for place in (stretch, stretch + 1))
            print(f"| {first + 1} to {last} | {command:.0f} | {worker:.0f} |")
        rows = results(folder / "study").values()
        measured, page = sum(bool(row["change_percent"]) for row in rows), folder / "study" / "report.html"
        print(f"{measured} of {len(rows)} cases measured by {len(workers)} worker processes in all.")
        print(f"The page takes {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
