"""The command line: a thin caller of the library.

Each module in `MODULES` has ``add_commands(commands)``, and imports the library only inside the functions
that run its commands, so that ``--help`` needs no numerical library.
"""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gcstan import __version__
from gcstan.cli.options import Parser
from gcstan.cli.output import note
from gcstan.errors import FitError, GcstanError, GcstanWarning, ToolchainError
from gcstan.output import cause
from gcstan.scratch import remove_abandoned

MODULES = ("fitting", "estimates", "predictions", "checking", "figures", "study", "installation")


def build_parser() -> Parser:
    parser = Parser(
        prog="gcstan",
        description="Bayesian additive regression for under- and over-dispersed counts.",
        epilog="'gcstan COMMAND --help' lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"gcstan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in MODULES:
        import_module(f"gcstan.cli.{module}").add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0, 2 for a mistake in the input, or 1 for any other failure."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding, unlike the default of dying at once, stops the samplers and removes their files.
    previous = {
        number: signal.signal(number, lambda number, _: sys.exit(128 + number))
        for number in signal.Signals
        # Under nohup, a closed terminal must go on being ignored.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN
    }
    remove_abandoned()
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except GcstanError as error:
        note(f"gcstan: {error}")
        return 1 if isinstance(error, FitError | ToolchainError) else 2
    except OSError as error:
        note(f"gcstan: {f'{error.filename}: ' if error.filename else ''}{cause(error)}.")
        if not error.filename:
            _discard_output()
        return 1
    except MemoryError:
        note("gcstan: Out of memory. Use fewer draws or chains, or a smaller model.")
        return 1
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return status


def _run(argv: Sequence[str]) -> int:
    try:
        arguments = build_parser().parse_args(argv or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}")

    with warnings.catch_warnings(action="always", category=GcstanWarning):
        warnings.showwarning = show
        return int(arguments.run(arguments) or 0)


def _discard_output() -> None:
    """Python flushes standard output once more at exit, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
