"""The `anatomykit` command. Until a job starts, only the standard library is imported, so that help is quick."""

import gc
import sys
import traceback

from anatomykit.errors import InputError
from anatomykit_cli.command import Command
from anatomykit_cli.imports import import_for_a_job
from anatomykit_cli.parser import build_parser
from anatomykit_cli.signals import Terminated, unwinding_on_signals
from anatomykit_cli.terminal import print_report

DONE, FAILED, BAD_INPUT = 0, 1, 2


def main(argv: list[str]) -> int:
    """Run one command in this process and return its exit status."""
    return _run(argv, owns_process=False)


def console() -> None:
    status = _run(sys.argv[1:], owns_process=True)
    gc.freeze()  # Or Python would search every module's objects for garbage on its way out.
    sys.exit(status)


def _run(argv: list[str], *, owns_process: bool) -> int:
    try:
        arguments = build_parser().parse_args(argv)
        if owns_process and isinstance(arguments.command, Command):
            import_for_a_job()
        with unwinding_on_signals():
            report = arguments.command.execute(arguments)
        print_report(report, as_json=arguments.json)
    except Terminated:
        print("anatomykit: stopped by a signal", file=sys.stderr)
        raise
    except SystemExit:  # argparse has printed the help or the version.
        return DONE
    except InputError as error:
        print("anatomykit:", *str(error).splitlines(), file=sys.stderr)
        return BAD_INPUT
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        print(f"anatomykit: stopped: {str(error) or type(error).__name__}", file=sys.stderr)
        return FAILED
    except Exception:
        traceback.print_exc()
        return FAILED
    return DONE if arguments.command.succeeded(report) else FAILED
