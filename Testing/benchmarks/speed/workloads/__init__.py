"""Each job's real input files at three sizes, with its command and its peer. The last is ten times the second."""

from benchmarks.speed.workloads import cleaning, parts, registration, shape_model, shape_prior

WORKLOADS = {
    name: workload
    for module in (shape_model, shape_prior, cleaning, registration, parts)
    for name, workload in module.WORKLOADS.items()
}
