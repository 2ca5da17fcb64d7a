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
    "coefficients, risk, exceedance, priors, rootogram, pit, predicted, convergence, sensitivity, selection"
)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "plot", plot, "draw a saved fit's terms, maps or checks")
    options.add_fit(parser)
    purpose = f"effects (the default), a term such as 's(x)', or one of {_PLOTS}"
    parser.add_argument("what", metavar="PLOT", nargs="?", default="effects", help=purpose)
    parser.add_argument("--out", required=True, metavar="FILE", help="ending in .png, .pdf or .svg")
    parser.add_argument("--term", help="the map whose risks to draw, if there are several")
    options.add_risk_options(parser)
    purpose = "one to show in convergence or sensitivity; may be repeated"
    parser.add_argument("--parameter", dest="parameters", action="append", metavar="LABEL", help=purpose)
    _add_shapes(parser)

    parser = options.add_command(commands, "report", report, "write one self-contained HTML page on a fit")
    options.add_fit(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="such as report.html")
    parser.add_argument("--labels", action="store_true", help="name the groups and rows, which may be people")
    _add_shapes(parser)


def add_plot_option(parser: options.Parser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="also draw the table, as .png, .pdf or .svg")


def check_figure(path: str, inputs: Iterable[str]) -> None:
    from gcstan.plots.canvas import format_of

    check_destination(path, FIGURES[format_of(path)], inputs)


def plot(arguments: Namespace) -> None:
    from gcstan.plots.canvas import save_figure

    check_figure(arguments.out, _inputs(arguments))
    fit = options.load_fit(arguments.fit)
    chosen = options.given(arguments, *options.RISK_OPTIONS, "parameters")
    if shapes := _shapes(arguments, fit):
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


def _shapes(arguments: Namespace, fit: "Fit") -> Any:
    from gcstan.inputs.graph import read_outlines
    from gcstan.plots.maps import region_column

    paths, ids, layers, encodings = (
        options.unique(getattr(arguments, name.replace("-", "_")), f"--{name}")
        for name in ("shapes", "id", "layer", "graph-encoding")
    )
    if not {*ids, *layers, *encodings} <= set(paths):
        raise ModelError(
            "--graph-encoding, --id and --layer describe a file of --shapes, and need the same "
            "COLUMN= as it has."
        )
    columns = {key: region_column(fit.specification) if key is None else key for key in paths}
    return {
        column: read_outlines(
            paths[key], id=ids.get(key), layer=layers.get(key), encoding=encodings.get(key), hint=column
        )
        for key, column in columns.items()
    } or None
