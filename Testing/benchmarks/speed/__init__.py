"""Times every job beside its peer. `python Testing/benchmarks/run_speed.py --help` says how."""

#: The phantoms' seeds start here. They are used nowhere else, so nothing was tuned to them.
SEED = 7000
SIZES = ("small", "usual", "large")
