"""The commands that draw a saved fit."""

from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gcstan.cli import options
from gcstan.errors import ModelError
from gcstan.output import FIGURES, REPORT, Readers, check_destination

if TYPE_CHECKING:
    from gcstan.fitted import Fit

_PLOTS = (
    "coefficients, risk, exceedance, smoothing, trends, residuals, qq, rootogram, pit, predicted, priors, "
    "convergence, sensitivity, selection"
)
_PASSED_ON = (
    *("parameters", "prob", "too_far", "column", "per", "exclude", "groups", "points"),
    *("time", "regions", "against", "refit", "rule"),
)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "plot", plot, "draw a saved fit's terms, maps or checks")
    options.add_fit(parser)
    purpose = f"effects (the default), a term such as 's(x)', a column, or one of {_PLOTS}"
    parser.add_argument("what", metavar="PLOT", nargs="?", default="effects", help=purpose)
    parser.add_argument("--out", required=True, metavar="FILE", help="ending in .png, .pdf or .svg")
    options.add_prob(parser)
    purpose = "a curve for each level; for risks, each combination, such as --by region year"
    parser.add_argument("--by", nargs="+", action="extend", metavar="COLUMN", help=purpose)
    parser.add_argument("--too-far", type=float, metavar="X", help="blank a surface so far from data (0.1)")
    parser.add_argument("--refit", action="store_true", default=None, help="for pit, as in criteria")
    parser.add_argument("--rule", help="for selection: interval (the default) or shrinkage")
    purpose = "one to show in convergence or sensitivity; may be repeated"
    parser.add_argument("--parameter", dest="parameters", action="append", metavar="LABEL", help=purpose)

    group = parser.add_argument_group("a column's means", "As in 'gcstan means'.")
    group.add_argument("--column", help="with the plot 'means', for a column that is named like a plot")
    options.add_pairs(group, "at", options.setting, "COLUMN=VALUES", "values for a column; may be repeated")
    group.add_argument("--per", type=float, metavar="X", help="draw rates for so much exposure")
    group.add_argument("--exclude", action="append", metavar="TERM", help="leave it out; may be repeated")
    group.add_argument("--groups", help="own (the default), average or zero")
    group.add_argument("--no-points", dest="points", action="store_false", default=None, help="hide the data")

    parser.add_argument("--term", help="the map whose risks to draw, if there are several")
    options.add_risk_options(parser)
    parser.add_argument("--time", metavar="COLUMN", help="for trends, if not the model's first time")
    parser.add_argument("--regions", nargs="+", metavar="ID", help="for trends, those to mark")
    parser.add_argument("--against", metavar="COLUMN", help="for residuals: fit, or a column")
    add_fitted_table(parser)
    _add_shapes(parser)

    parser = options.add_command(commands, "report", report, "write one self-contained HTML page on a fit")
    options.add_fit(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="such as report.html")
    parser.add_argument("--labels", action="store_true", help="name the groups and rows, which may be people")
    _add_shapes(parser)


def add_plot_option(parser: options.Parser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="also draw the table, as .png, .pdf or .svg")


def add_fitted_table(parser: options.Parser) -> None:
    parser.add_argument(
        "--data", metavar="DATA", help="the fitted table, for columns that the model does not read"
    )
    options.add_reader_options(parser)


def fitted_table(arguments: Namespace) -> dict[str, Any]:
    return {} if arguments.data is None else {"data": options.table_file(arguments)}


def check_figure(path: str, inputs: Iterable[str]) -> None:
    from gcstan.plots.canvas import format_of

    check_destination(path, FIGURES[format_of(path)], inputs)


def plot(arguments: Namespace) -> None:
    from gcstan.plots.canvas import save_figure

    check_figure(arguments.out, [*_inputs(arguments), *filter(None, [arguments.data])])
    fit = options.load_fit(arguments.fit)
    chosen = options.given(arguments, *options.RISK_OPTIONS, *_PASSED_ON) | fitted_table(arguments)
    if arguments.by is not None:
        chosen["by"] = arguments.by[0] if len(arguments.by) == 1 else arguments.by
    if arguments.at:
        chosen["at"] = options.unique(arguments.at, "--at")
    if shapes := _shapes(arguments, fit, arguments.against):
        chosen["shapes"] = shapes
    save_figure(fit.plot(arguments.what, **chosen), arguments.out, Readers.of(arguments.fit))


def report(arguments: Namespace) -> None:
    check_destination(arguments.out, REPORT, _inputs(arguments))
    fit = options.load_fit(arguments.fit)
    fit.report(arguments.out, shapes=_shapes(arguments, fit), labels=arguments.labels)


def _add_shapes(parser: options.Parser) -> None:
    group = parser.add_argument_group("maps", "For a fit whose graph came without polygons.")
    for name, value, purpose in (
        ("shapes", "FILE", "the regions' polygons"),
        ("id", "NAME", "the polygons' column of ids, if it is not named as in the table"),
        ("layer", "NAME", "the layer of a file that has several"),
        ("graph-encoding", "NAME", "that of the polygons' file, if it declares none or a wrong one"),
    ):
        options.add_pairs(group, name, options.named, f"[COLUMN=]{value}", purpose)


def _inputs(arguments: Namespace) -> list[str]:
    return [arguments.fit, *(path for _, path in arguments.shapes)]


def _shapes(arguments: Namespace, fit: "Fit", column: str | None = None) -> Any:
    from gcstan.inputs.graph import read_outlines
    from gcstan.plots.maps import shapes_column

    paths, ids, layers, encodings = (
        options.unique(getattr(arguments, name.replace("-", "_")), f"--{name}")
        for name in ("shapes", "id", "layer", "graph-encoding")
    )
    if not {*ids, *layers, *encodings} <= set(paths):
        raise ModelError(
            "--graph-encoding, --id and --layer describe a file of --shapes, and need the same "
            "COLUMN= as it has."
        )
    columns = {key: key or column or shapes_column(fit.specification) for key in paths}
    return {
        own: read_outlines(
            paths[key], id=ids.get(key), layer=layers.get(key), encoding=encodings.get(key), hint=own
        )
        for key, own in columns.items()
    } or None
