"""``gcstan fit`` and ``gcstan code``: the commands that start from a formula."""

import json
import secrets
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcstan.cli import options
from gcstan.cli.estimates import print_summary
from gcstan.cli.output import note
from gcstan.errors import GcstanError, ModelError
from gcstan.output import FIT, check_destination

if TYPE_CHECKING:
    from gcstan.fitted import Fit
    from gcstan.model import Model


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "fit", fit, "fit a model and print its summary")
    _add_model_options(parser)
    parser.add_argument("--out", metavar="FILE", help="save the fit for the other commands, such as fit.nc")
    options.add_format(parser)
    options.add_prob(parser)
    parser.add_argument("--quiet", action="store_true", help="show neither the model nor the progress")
    group = parser.add_argument_group("sampling")
    group.add_argument("--method", help="nuts (exact; the default), laplace (fast) or gibbs")
    for name, meaning in (
        ("seed", "makes the fit repeatable"),
        ("chains", "the number of Markov chains"),
        ("draws", "draws to keep from each chain"),
        ("warmup", "iterations to discard from each chain"),
        ("cores", "the most chains to run at once"),
    ):
        group.add_argument(f"--{name}", type=int, metavar="N", help=meaning)

    parser = options.add_command(commands, "code", code, "print a model's Stan program")
    _add_model_options(parser)
    parser.add_argument("--stan-data", action="store_true", help="print the program's data as JSON instead")
    parser.add_argument("--sampler", action="store_true", help="the whitened program that NUTS runs")


def _add_model_options(parser: options.Parser) -> None:
    parser.add_argument(
        "formula", metavar="FORMULA", help="such as 'y ~ s(x) + mrf(region) + offset(log(E))'"
    )
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV, Excel or Parquet file")
    group = parser.add_argument_group("model")
    meaning = "gammacount (the default), poisson, negbinomial, negbinomial1 or compoisson"
    group.add_argument("--family", help=f"{meaning}, alone or after hurdle_ or zero_inflated_; or jittered")
    group.add_argument("--link", help="mean (the default), or rate for the GCSA paper's and R-INLA's model")
    meaning = "such as 'alpha=PCDispersion(3)'; may be repeated"
    options.add_pairs(group, "prior", options.labelled_prior, "LABEL=PRIOR", meaning)
    group.add_argument("--dispersion", metavar="FORMULA", help="for the log of the dispersion, such as '~ z'")
    group.add_argument("--zero", metavar="FORMULA", help="for the logit of the probability of zero")
    options.add_suppressed(group)

    group = parser.add_argument_group(
        "maps", "For several maps, repeat an option with COLUMN= before its value."
    )
    for name, value, meaning in (
        ("graph", "FILE", "polygons; an INLA, GAL, GWT or GeoBUGS file; an edge list or a matrix"),
        ("id", "NAME", "the polygons' column of ids; for a numbered graph, a file with an id on each line"),
        ("contiguity", "KIND", "polygons share a point (queen, the default) or a border (rook)"),
        ("snap", "DISTANCE", "the widest gap between polygons that counts as contact, in the map's units"),
        ("graph-encoding", "NAME", "that of the map's file, if it differs from the table's"),
        ("layer", "NAME", "the layer of a file that has several"),
        ("first", "N", "renumber the graph's regions to start at 0 or at 1"),
    ):
        options.add_pairs(group, name, options.named, value, meaning)
    options.add_reader_options(parser)


def fit(arguments: Namespace) -> int:
    if arguments.out is not None:
        check_destination(arguments.out, FIT, [arguments.data, *(path for _, path in arguments.graph)])
    if arguments.prob is not None:
        from gcstan.results.tables import levels

        # A mistake must show before the fit, which may take long.
        levels(arguments.prob)
    model = _model(arguments)
    settings = options.given(arguments, "method", "seed", "chains", "draws", "warmup", "cores")
    result = model.fit(progress=not arguments.quiet, **settings)
    saved = arguments.out is None or _save(result, arguments.out)
    if not arguments.quiet:
        note(f"{model}\n")
    print_summary(result, arguments.format, **options.given(arguments, "prob"))
    return 0 if saved else 1


def code(arguments: Namespace) -> None:
    model = _model(arguments)
    if arguments.stan_data:
        data = model.sampler_data if arguments.sampler else model.stan_data
        print(json.dumps(data, default=lambda array: array.tolist()))
    else:
        print((model.sampler_code if arguments.sampler else model.stan_code).rstrip("\n"))


def _model(arguments: Namespace) -> "Model":
    from gcstan.model import Model

    return Model(
        arguments.formula,
        options.table_file(arguments),
        graph=_graphs(arguments),
        priors=options.unique(arguments.prior, "--prior"),
        suppressed=options.unique(arguments.suppressed, "--suppressed"),
        **options.given(arguments, "family", "link", "dispersion", "zero"),
    )


def _graphs(arguments: Namespace) -> Any:
    """``graph=`` for the library: nothing, one file, or a file for each column."""
    from gcstan.inputs.graph import GraphFile
    from gcstan.inputs.layers import declares_encoding

    paths = options.unique(arguments.graph, "--graph")
    if None in paths and len(paths) > 1:
        raise ModelError("With several maps, write each as --graph COLUMN=FILE.")
    chosen: dict[str | None, dict[str, Any]] = {column: {} for column in paths}
    for column, path in paths.items():
        if arguments.encoding and not declares_encoding(Path(path).expanduser()):
            chosen[column]["encoding"] = arguments.encoding
    for name in ("id", "contiguity", "snap", "graph-encoding", "layer", "first"):
        given = options.unique(getattr(arguments, name.replace("-", "_")), f"--{name}")
        if given and (not paths or set(given) - {None, *paths}):
            raise ModelError(f"--{name} needs a --graph to apply to, under the same COLUMN= if it has one.")
        for column, settings in chosen.items():
            if (value := given.get(column, given.get(None))) is not None:
                settings[name.removeprefix("graph-")] = options.map_setting(name, value)
    files = {column: GraphFile(path, chosen[column]) for column, path in paths.items()}
    return files.get(None, files or None)


def _save(result: "Fit", path: str) -> bool:
    """Save where asked, or else wherever possible: the draws may have taken hours."""
    try:
        result.save(path)
    except GcstanError as error:
        note(f"gcstan: {error}")
    else:
        return True
    for folder in (Path(), Path(tempfile.gettempdir()), Path.home()):
        with suppress(GcstanError, OSError):
            rescued = folder.absolute() / f"gcstan-rescued-{secrets.token_hex(6)}.nc"
            result.save(rescued)
            note(f"The fit was saved to {rescued} instead.")
            return False
    note("The fit could not be saved anywhere else either. Its seed, shown below, repeats it.")
    return False
