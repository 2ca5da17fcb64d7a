"""The commands that check, compare and choose among saved fits."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from gcstan.cli import figures, options
from gcstan.cli.output import note, print_table
from gcstan.errors import ModelError
from gcstan.output import Readers

_GRAPH_OPTIONS = ("id", "contiguity", "snap", "graph-encoding", "layer", "first")


def add_commands(commands: options.Commands) -> None:
    parser = options.add_table_command(
        commands, "criteria", criteria, "print DIC, WAIC and leave-one-out scores"
    )
    parser.add_argument("--pointwise", action="store_true", help="print each row's share, CPO and PIT")
    parser.add_argument("--refit", action="store_true", help="refit without each row that is flagged")

    parser = options.add_table_command(
        commands, "residuals", residuals, "print leave-one-out quantile residuals"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="by default the fit's own")
    parser.add_argument("--refit", action="store_true", help="refit without each row that is flagged")

    purpose = "check the residuals for autocorrelation in time and space"
    parser = options.add_table_command(commands, "autocorrelation", autocorrelation, purpose)
    parser.add_argument("--time", metavar="COLUMN", help="by default, the model's own times")
    parser.add_argument("--region", metavar="COLUMN", help="by default, the model's own regions")
    parser.add_argument("--by", metavar="COLUMN", help="also check within each of its levels")
    parser.add_argument("--seed", type=int, metavar="N", help="by default the fit's own")
    parser.add_argument("--graph", metavar="FILE", help="the regions' neighbours, if the model has none")
    for name in _GRAPH_OPTIONS:
        parser.add_argument(f"--{name}", dest=name, metavar="VALUE", help="for --graph, as in 'gcstan fit'")
    figures.add_fitted_table(parser)

    parser = options.add_table_command(commands, "test", test, "test a whole factor, interaction or smooth")
    parser.add_argument(
        "terms", metavar="TERM", nargs="+", help="such as 'a:b' or 's(x)'; several are tested jointly"
    )

    parser = options.add_command(commands, "compare", compare, "rank fits of the same counts, best first")
    parser.epilog = (
        "To choose a family, save a fit of each with 'gcstan fit ... --family F --out F.nc', and run "
        "'gcstan compare *.nc'. An elpd_diff under 4, or under twice its standard error, is a tie."
    )
    parser.add_argument("fits", metavar="FIT", nargs="+", type=options.named, help="a saved fit, or NAME=FIT")
    options.add_format(parser)

    parser = options.add_table_command(commands, "cv", cross_validate, "cross-validate by refitting")
    parser.add_argument("--folds", type=int, metavar="N", help="by default 10, or one for each group of --by")
    parser.add_argument("--by", metavar="COLUMN", help="keep the rows of each group in one fold")
    parser.add_argument("--rows", action="store_true", help="print each held-out row, not the totals")
    parser.add_argument("--method", help="for the refits; by default the fit's own")
    parser.add_argument("--seed", type=int, metavar="N", help="by default the fit's own")
    parser.add_argument("--draws", type=int, metavar="N", help="draws to keep from each chain")
    parser.add_argument("--cores", type=int, metavar="N", help="the most folds to fit at once")
    options.add_prob(parser)

    parser = options.add_table_command(commands, "selection", selection, "print which slopes are selected")
    parser.add_argument("--rule", default="interval", help="interval (the default) or shrinkage")
    options.add_prob(parser)
    figures.add_plot_option(parser)

    parser = options.add_table_command(
        commands, "sensitivity", sensitivity, "print the estimates and criteria under other priors"
    )
    purpose = "a prior to try; repeat it, also for one label (default: six on alpha by six on the scales)"
    options.add_pairs(parser, "prior", options.labelled_prior, "LABEL=PRIOR", purpose)
    options.add_prob(parser)
    figures.add_plot_option(parser)


def criteria(arguments: Namespace) -> None:
    fit = options.load_fit(arguments.fit)
    ask = fit.pointwise if arguments.pointwise else fit.criteria
    print_table(ask(refit=arguments.refit), arguments.format)


def residuals(arguments: Namespace) -> None:
    found = options.load_fit(arguments.fit).residuals(seed=arguments.seed, refit=arguments.refit)
    print_table(found.to_frame(), arguments.format)


def autocorrelation(arguments: Namespace) -> None:
    from gcstan.inputs.graph import GraphFile

    chosen = options.given(arguments, "time", "region", "by", "seed") | figures.fitted_table(arguments)
    given = options.given(arguments, *_GRAPH_OPTIONS)
    if arguments.graph is not None:
        settings = {
            name.removeprefix("graph-"): options.map_setting(name, text) for name, text in given.items()
        }
        chosen["graph"] = GraphFile(arguments.graph, settings)
    elif given:
        raise ModelError(f"--{next(iter(given))} needs a --graph to apply to.")
    print_table(options.load_fit(arguments.fit).autocorrelation(**chosen), arguments.format)


def test(arguments: Namespace) -> None:
    result = options.load_fit(arguments.fit).test(arguments.terms)
    note(f"A test of {result.name}.")
    print_table(result.rename("value"), arguments.format)


def compare(arguments: Namespace) -> None:
    from gcstan.results.compare import compare

    stems = Counter(Path(path).stem for _, path in arguments.fits)
    names = [
        (name or (Path(path).stem if stems[Path(path).stem] == 1 else path), path)
        for name, path in arguments.fits
    ]
    fits = {name: options.load_fit(path) for name, path in options.unique(names, "A fit").items()}
    print_table(compare(fits), arguments.format)


def cross_validate(arguments: Namespace) -> None:
    chosen = options.given(arguments, "folds", "by", "method", "seed", "draws", "prob")
    result = options.load_fit(arguments.fit).cross_validate(workers=arguments.cores, **chosen)
    print_table(result.rows if arguments.rows else result.summary(), arguments.format)


def selection(arguments: Namespace) -> None:
    if arguments.plot is not None:
        figures.check_figure(arguments.plot, [arguments.fit])
    table = options.load_fit(arguments.fit).selection(**options.given(arguments, "rule", "prob"))
    print_table(table, arguments.format)
    note(table.attrs["rule"])
    if arguments.plot is not None:
        from gcstan.plots import canvas
        from gcstan.plots.priors import selection_figure

        canvas.save_figure(selection_figure(table), arguments.plot, Readers.of(arguments.fit))


def sensitivity(arguments: Namespace) -> None:
    if arguments.plot is not None:
        figures.check_figure(arguments.plot, [arguments.fit])
    grid: dict[str, list[str]] = {}
    for label, prior in arguments.prior:
        grid.setdefault(label, []).append(prior)
    fit = options.load_fit(arguments.fit)
    interval = options.given(arguments, "prob")
    table = fit.sensitivity(grid or None, **interval)
    if arguments.format != "table":
        print_table(table, arguments.format)
    else:
        # Five columns for each parameter would not fit on a screen.
        print_table(table[[*fit.summary().index, "dic", "waic", "elpd_loo", "source"]], "table")
    for priors, problems in table["problems"].items():
        if problems:
            note(f"Warning: with {' and '.join(priors)}: {problems}")
    if arguments.plot is not None:
        from gcstan.plots import canvas
        from gcstan.plots.priors import sensitivity_figure

        canvas.save_figure(sensitivity_figure(table, **interval), arguments.plot, Readers.of(arguments.fit))
