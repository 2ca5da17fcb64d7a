"""The commands that print expected counts, and the numbers that are made of them."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from gcstan.cli import options
from gcstan.cli.output import print_table

if TYPE_CHECKING:
    import pandas as pd

    from gcstan.fitted import Fit

_SHARED = ("by", "prob", "draws")
_SCOPE = ("per", "exclude", "groups")


def add_commands(commands: options.Commands) -> None:
    parser = options.add_estimate_command(commands, "predict", predict, "predict rows, or their totals")
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table of new rows")
    parser.add_argument("--kind", help="mean (the default), rate, link, count, zero or dispersion")
    _add_by(parser, "give each subgroup's total; with no column, that of all the rows")
    parser.add_argument("--threshold", type=float, metavar="X", help="add the probability of exceeding it")
    _add_scope(parser)
    purpose = "the table's columns to print beside each row (default: all)"
    parser.add_argument("--keep", nargs="*", metavar="COLUMN", help=purpose)
    options.add_reader_options(parser)

    purpose = "print the expected count at each level or value, averaged over the other covariates"
    parser = options.add_estimate_command(commands, "means", means, purpose)
    parser.add_argument("columns", metavar="COLUMN", nargs="*", help="those to set to each level or value")
    _add_settings(parser)

    parser = options.add_estimate_command(commands, "contrasts", contrasts, "compare a column's means")
    parser.add_argument("column", metavar="COLUMN", help="the one whose levels or values to compare")
    parser.add_argument("--kind", help="reference (the default) or pairwise")
    parser.add_argument("--scale", help="ratio (the default) or difference")
    _add_settings(parser)

    parser = options.add_estimate_command(
        commands, "marginal", marginal, "print each column's average effect on the expected count"
    )
    parser.add_argument("columns", metavar="COLUMN", nargs="*", help="by default, all")

    purpose = "print the cases that would go if a column were capped"
    parser = options.add_estimate_command(commands, "attributable", attributable, purpose)
    parser.add_argument("caps", metavar="COLUMN=CAP", nargs="+", type=options.setting, help="such as pm10=10")
    _add_by(parser, "one row for each subgroup")
    parser.add_argument("--kind", help="cases (the default), or fraction for their share")
    parser.add_argument("--data", metavar="DATA", help="a table of rows, in place of the fitted ones")
    options.add_reader_options(parser)

    parser = options.add_estimate_command(commands, "risk", risk, "print each region's relative risk")
    parser.add_argument("term", metavar="TERM", nargs="?", help="the map, if there are several")
    _add_by(parser, "one row for each combination, such as --by region year")
    options.add_risk_options(parser)
    _add_fitted_table(parser)

    parser = options.add_table_command(commands, "score", score, "score the predictions of a test set")
    parser.add_argument("data", metavar="DATA", help="a table of new rows with their counts")
    options.add_suppressed(parser)
    options.add_prob(parser)
    options.add_reader_options(parser)

    purpose = "print observed and expected counts by indirect standardisation"
    parser = options.add_command(commands, "expected", expected, purpose)
    parser.add_argument("data", metavar="DATA", help="a table with rows for each region and stratum")
    parser.add_argument("--cases", required=True, metavar="COLUMN", help="the counts")
    parser.add_argument("--population", required=True, metavar="COLUMN", help="the people or time at risk")
    parser.add_argument("--strata", required=True, nargs="*", metavar="COLUMN", help="such as age sex")
    parser.add_argument("--by", required=True, nargs="+", metavar="COLUMN", help="such as region")
    options.add_prob(parser)
    options.add_format(parser)
    options.add_reader_options(parser)


def _add_by(parser: options.Parser, purpose: str) -> None:
    parser.add_argument("--by", nargs="*", action="extend", metavar="COLUMN", help=purpose)


def _add_scope(parser: options.Parser) -> None:
    parser.add_argument("--per", type=float, metavar="X", help="give rates for so much exposure, such as 1e5")
    parser.add_argument("--exclude", action="append", metavar="TERM", help="leave it out; may be repeated")
    parser.add_argument("--groups", help="own (the default), average over the population, or zero")


def _add_settings(parser: options.Parser) -> None:
    _add_by(parser, "average within each subgroup")
    purpose = "values for a column, such as dose=0,1,2; may be repeated"
    options.add_pairs(parser, "at", options.setting, "COLUMN=VALUES", purpose)
    _add_scope(parser)
    _add_fitted_table(parser)


def _add_fitted_table(parser: options.Parser) -> None:
    parser.add_argument(
        "--data", metavar="DATA", help="the fitted table, if --by names a column not in the model"
    )
    options.add_reader_options(parser)


def predict(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    new = _new_rows(arguments, fit)
    table = fit.predict(new, **options.given(arguments, "kind", "threshold", *_SCOPE, *_SHARED))
    if arguments.by is None and not arguments.draws:
        table = _identified(table, fit.specification.data if new is None else new, arguments.keep)
    print_table(table, arguments.format)


def means(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    print_table(fit.means(arguments.columns, **_settings(arguments, fit)), arguments.format)


def contrasts(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    chosen = _settings(arguments, fit) | options.given(arguments, "kind", "scale")
    print_table(fit.contrasts(arguments.column, **chosen), arguments.format)


def marginal(arguments: Namespace) -> None:
    chosen = options.given(arguments, "columns", "prob", "draws")
    print_table(options.load_fit(arguments.fit).marginal_effects(**chosen), arguments.format)


def attributable(arguments: Namespace) -> None:
    fit, caps = options.load_fit(arguments.fit), options.unique(arguments.caps, "A cap")
    table = fit.attributable(
        caps, new=_new_rows(arguments, fit), **options.given(arguments, "kind", *_SHARED)
    )
    print_table(table, arguments.format)


def risk(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    chosen = options.given(arguments, *options.RISK_OPTIONS, *_SHARED) | _subgroups(arguments, fit)
    print_table(fit.relative_risk(**chosen), arguments.format)


def score(arguments: Namespace) -> None:
    words, chosen = options.unique(arguments.suppressed, "--suppressed"), options.given(arguments, "prob")
    scores = options.load_fit(arguments.fit).score(options.table_file(arguments), suppressed=words, **chosen)
    print_table(scores, arguments.format)


def expected(arguments: Namespace) -> None:
    from gcstan.results.standardisation import expected_counts

    chosen = options.given(arguments, "cases", "population", "strata", "by", "prob")
    print_table(expected_counts(options.table_file(arguments), **chosen), arguments.format)


def _settings(arguments: Namespace, fit: "Fit") -> dict[str, Any]:
    chosen = options.given(arguments, *_SCOPE, *_SHARED) | _subgroups(arguments, fit)
    return chosen | {"at": options.unique(arguments.at, "--at")}


def _subgroups(arguments: Namespace, fit: "Fit") -> dict[str, Any]:
    """``by``, with the values of the columns that the fit does not hold."""
    from gcstan.results.residuals import row_values

    if arguments.by is None:
        return {}
    spec, table = fit.specification, None if arguments.data is None else options.table_file(arguments)
    return {
        "by": [
            name
            if name in spec.data
            else row_values(spec, name, table, name="by", ids=True).set_axis(spec.data.index)
            for name in arguments.by
        ]
    }


def _new_rows(arguments: Namespace, fit: "Fit") -> "pd.DataFrame | None":
    from gcstan.formula.columns import text_columns
    from gcstan.inputs.table import read_table

    if arguments.data is None:
        return None
    return read_table(options.table_file(arguments), text=text_columns(fit.specification.data))


def _identified(table: "pd.DataFrame", rows: "pd.DataFrame", keep: list[str] | None) -> "pd.DataFrame":
    """With the rows' own columns in front. One that is named like a figure gets a prefix."""
    import pandas as pd

    from gcstan.inputs.table import require_column

    own = rows if keep is None else rows[[require_column(rows, column).name for column in keep]]
    return pd.concat([own.rename(columns={name: f"data:{name}" for name in table}), table], axis=1)
