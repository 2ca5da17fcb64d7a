"""``gcstan study``."""

from argparse import Namespace
from pathlib import Path

from gcstan.cli import options
from gcstan.cli.output import note, print_table
from gcstan.output import refuse_inputs


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "study", study, "run or resume a simulation study")
    parser.add_argument("study", metavar="STUDY", help="a TOML file of scenarios, replications and priors")
    parser.add_argument(
        "--results", metavar="FILE", help="where results are kept; by default STUDY with the ending .jsonl"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="local processes; by default one a core")
    where.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to use instead")
    parser.add_argument("--retry-failed", action="store_true", help="run the failed fits again")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    options.add_format(parser)
    # Dozens of columns and thousands of rows are for a program to read.
    parser.set_defaults(format="csv")


def study(arguments: Namespace) -> int:
    from gcstan.studies.studyfile import read_study

    described = read_study(arguments.study)
    results = arguments.results or Path(arguments.study).with_suffix(".jsonl")
    refuse_inputs(results, [arguments.study])
    if not arguments.quiet:
        note(f"Results are kept in {results}. If the study stops, the same command resumes it.")
    chosen = options.given(arguments, "workers", "cluster", "retry_failed")
    table = described.run(results, progress=not arguments.quiet, **chosen)
    print_table(table.set_index(["scenario", "replication"]), arguments.format)
    return int((table["failure"] != "").all())
