"""Time AnatomyKit. Run it on a machine that is doing nothing else; docs/speed.md explains the tables."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(CHECKOUT / "Testing"), str(CHECKOUT)]


def cpu_rows(options):
    from benchmarks.speed.cpu import apart, measure
    from support.shared import DATA

    if not DATA.is_dir():
        print(f"Skipped: the reference data is not at {DATA}.")
        return
    for job in _chosen(apart(_cpu_jobs), options):
        for size in options.sizes:
            if row := measure(job, size, options.inputs, with_peer=size in options.peer_sizes):
                yield row


def _cpu_jobs():
    from benchmarks.speed.workloads import WORKLOADS

    return list(WORKLOADS)


def _chosen(jobs, options):
    return [job for job in jobs if job in (options.jobs or jobs)]


def feature_rows(options):
    from benchmarks.speed.features import features

    return features(options.inputs)


def mean_shift_rows(_):
    from benchmarks.speed.features import serial_against_parallel

    return serial_against_parallel()


def device_rows(function):
    def rows(options):
        from benchmarks.speed import gpu

        return (getattr(gpu, function)(job) for job in _chosen(gpu.DEVICE_JOBS, options))

    return rows


PARTS = {
    "cpu": cpu_rows,
    "features": feature_rows,
    "mean-shift": mean_shift_rows,
    "stand-in": device_rows("on_standin"),
    "gpu": device_rows("on_gpu"),
}


def main():
    from benchmarks.speed import SIZES

    parser = argparse.ArgumentParser(description=__doc__)
    without_gpu = [part for part in PARTS if part != "gpu"]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=without_gpu, help="Default: all but gpu.")
    parser.add_argument("--jobs", nargs="+", help="Such as build, clean or deformable. Default: all.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--peer-sizes", nargs="*", choices=SIZES, default=SIZES, help="None leaves the peers out.")
    parser.add_argument("--inputs", type=Path, help="Keep the generated inputs in this folder, for the next run.")
    parser.add_argument("--json", type=Path, help="Also write the figures to this file.")
    options = parser.parse_args()
    results = {part: [] for part in options.parts}
    with tempfile.TemporaryDirectory() as scratch:
        options.inputs = options.inputs or Path(scratch)
        for part, rows in results.items():
            print(f"\n{part}")
            for row in PARTS[part](options):
                rows.append(row)
                print(
                    *(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items()),
                    sep="  ",
                    flush=True,
                )
                if options.json:
                    options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
