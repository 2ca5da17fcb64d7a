"""The commands that print what a saved fit says of its parameters and terms."""

from argparse import Namespace
from typing import TYPE_CHECKING

from gcstan.cli import options
from gcstan.cli.output import note, print_table, show
from gcstan.errors import ModelError, some

if TYPE_CHECKING:
    from gcstan.fitted import Fit


def add_commands(commands: options.Commands) -> None:
    parser = options.add_estimate_command(commands, "summary", summary, "print a saved fit's summary")
    parser.add_argument("--model", action="store_true", help="also describe the terms, maps and priors")

    parser = options.add_estimate_command(
        commands, "effect", effect, "print a term's effect at each region, level or grid point"
    )
    parser.add_argument(
        "term", metavar="TERM", nargs="?", help="such as 's(x)'; optional if there is only one"
    )
    purpose = "the points to show, such as 25,30; repeat it with COLUMN= for a term of two columns"
    options.add_pairs(parser, "at", options.point, "[COLUMN=]VALUES", purpose)
    options.add_pairs(parser, "reference", options.point, "[COLUMN=]VALUE", "the point to compare with")
    parser.add_argument("--scale", help="link (the default), or ratio for the exponential")

    parser = options.add_estimate_command(commands, "ratios", ratios, "print the rate ratio of each slope")
    purpose = "a step other than one unit, such as smoking=0.1; may be repeated"
    options.add_pairs(parser, "per", options.labelled_number, "SLOPE=STEP", purpose)


def print_summary(fit: "Fit", form: str, **interval: float) -> None:
    from gcstan.results.display import as_text, heading

    table = fit.summary(**interval)
    try:
        if form == "table":
            show(as_text(fit.specification, fit.draws, table))
        else:
            note("\n".join(heading(fit.specification, fit.draws)))
            print_table(table, form)
    finally:
        # Whoever reads only the first lines through a pipe still needs the verdicts.
        note(f"\n{fit.verdicts}")


def summary(arguments: Namespace) -> None:
    from gcstan.fitted import load
    from gcstan.formula.build import describe

    if arguments.draws:
        print_table(options.load_fit(arguments.fit).parameter_draws(), arguments.format)
        return
    fit = load(arguments.fit)
    if arguments.model:
        (show if arguments.format == "table" else note)(f"{describe(fit.specification)}\n")
    print_summary(fit, arguments.format, **options.given(arguments, "prob"))


def effect(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    if arguments.term is None and len(fit.terms) != 1:
        raise ModelError(
            f"Name one of the terms: {some(fit.terms, 20)}."
            if fit.terms
            else "This model has only linear terms, which 'gcstan summary' shows."
        )
    chosen = options.given(arguments, "scale", "prob", "draws")
    for name in ("at", "reference"):
        points = options.unique(getattr(arguments, name), f"--{name}")
        if None in points and len(points) > 1:
            raise ModelError(f"With several columns, write each as --{name} COLUMN=VALUES.")
        chosen[name] = points.get(None, points or None)
    print_table(fit.effect(arguments.term or fit.terms[0], **chosen), arguments.format)


def ratios(arguments: Namespace) -> None:
    per, chosen = options.unique(arguments.per, "--per"), options.given(arguments, "prob", "draws")
    print_table(options.load_fit(arguments.fit).rate_ratios(per, **chosen), arguments.format)
