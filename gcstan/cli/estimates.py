"""The commands that print what a saved fit estimates."""

from argparse import Namespace
from typing import TYPE_CHECKING

from gcstan.cli import options
from gcstan.cli.output import note, print_table, show
from gcstan.errors import ModelError, some

if TYPE_CHECKING:
    from gcstan.fitted import Fit


def add_commands(commands: options.Commands) -> None:
    parser = options.add_table_command(commands, "summary", summary, "print a saved fit's summary")
    parser.add_argument("--model", action="store_true", help="also describe the terms, maps and priors")

    parser = options.add_table_command(commands, "predict", predict, "predict the fitted rows, or new ones")
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table of new rows")
    parser.add_argument("--kind", default="mean", help="mean (the default), rate, link or count")
    options.add_reader_options(parser)

    parser = options.add_table_command(
        commands, "effect", effect, "print a term's effect at each region, level or grid point"
    )
    parser.add_argument(
        "term", metavar="TERM", nargs="?", help="such as 's(x)'; optional if there is only one"
    )

    parser = options.add_table_command(commands, "risk", risk, "print each region's relative risk")
    parser.add_argument("term", metavar="TERM", nargs="?", help="the map, if there are several")
    options.add_risk_options(parser)

    options.add_table_command(commands, "ratios", ratios, "print the rate ratio of each slope")

    parser = options.add_table_command(
        commands, "marginal", marginal, "print each column's average effect on the expected count"
    )
    parser.add_argument("columns", metavar="COLUMN", nargs="*", help="by default, all")


def print_summary(fit: "Fit", form: str) -> None:
    from gcstan.results.display import as_text, heading

    try:
        if form == "table":
            show(as_text(fit.specification, fit.draws, fit.summary()))
        else:
            note("\n".join(heading(fit.specification, fit.draws)))
            print_table(fit.summary(), form)
    finally:
        # Whoever reads only the first lines through a pipe still needs the verdicts.
        note(f"\n{fit.verdicts}")


def summary(arguments: Namespace) -> None:
    from gcstan.fitted import load
    from gcstan.formula.build import describe

    fit = load(arguments.fit)
    if arguments.model:
        (show if arguments.format == "table" else note)(f"{describe(fit.specification)}\n")
    print_summary(fit, arguments.format)


def predict(arguments: Namespace) -> None:
    new = None if arguments.data is None else options.table_file(arguments)
    print_table(options.load_fit(arguments.fit).predict(new, arguments.kind), arguments.format)


def effect(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    if arguments.term is None and len(fit.terms) != 1:
        raise ModelError(
            f"Name one of the terms: {some(fit.terms, 20)}."
            if fit.terms
            else "This model has only linear terms, which 'gcstan summary' shows."
        )
    print_table(fit.effect(arguments.term or fit.terms[0]), arguments.format)


def risk(arguments: Namespace) -> None:
    chosen = options.given(arguments, *options.RISK_OPTIONS)
    print_table(options.load_fit(arguments.fit).relative_risk(**chosen), arguments.format)


def ratios(arguments: Namespace) -> None:
    print_table(options.load_fit(arguments.fit).rate_ratios(), arguments.format)


def marginal(arguments: Namespace) -> None:
    print_table(options.load_fit(arguments.fit).marginal_effects(arguments.columns), arguments.format)
