"""What a person sees on the terminal."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator

from anatomykit.report import Report

_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str, float], None] | None]:
    """A listener that keeps one line of a terminal up to date, or None where standard error is not one."""
    if not sys.stderr.isatty():
        yield None
        return

    def show(stage: str, fraction: float) -> None:
        bar = ("#" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
        print(f"{_CLEAR_LINE}[{bar}] {fraction:4.0%} {stage}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def print_report(report: Report, *, as_json: bool) -> None:
    for warning in report.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps({**report.figures, "device": report.device, "warnings": report.warnings}, indent=2))
        return
    rows = report.readable()
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        # Redirected output on Windows has a code page that lacks most of the world's names.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(f"{label.ljust(width)}  {value}".encode(encoding, "backslashreplace").decode(encoding))
