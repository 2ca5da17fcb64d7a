"""One self-contained HTML page on a fit."""

import base64
import os
import platform
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from gcstan import __version__, output
from gcstan.errors import GcstanWarning
from gcstan.formula.build import describe
from gcstan.inputs.graph import Outlines
from gcstan.plots import chains, checks, effects, maps, priors
from gcstan.plots.anonymity import Anonymity
from gcstan.plots.canvas import assemble, rendered
from gcstan.printed import PrintedProgram
from gcstan.results import criteria, display
from gcstan.results.effects import maps_among
from gcstan.results.posterior import Posterior
from gcstan.stancode import source_folder
from gcstan.terms.linear import NotEstimable

_MOST_ROWS = 250
_EXTREME_REGIONS = 10
_PACKAGES = ("numpy", "scipy", "pandas", "formulaic", "cmdstanpy", "arviz", "matplotlib")
# Text stays text, which the browser can set in any script.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "gcstan", "svg.image_inline": True}
_FONTS: dict[Any, Any] = {"font.family": "sans-serif", "font.sans-serif": ["DejaVu Sans", "Verdana"]}


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


class Image(NamedTuple):
    caption: str
    # Base64, and the size in CSS pixels.
    svg: str
    width: int
    height: int


type Part = Table | Image


def write_report(
    fit: Posterior, path: str | os.PathLike[str], shapes: Any, readers: output.Readers, *, labels: bool
) -> None:
    output.check_destination(path, output.REPORT)
    anonymity = Anonymity(fit.specification, labels)
    shown = Posterior(anonymity.model(), fit.draws)
    outlines = maps.outlines_by_term(shown.specification, shapes)
    with warnings.catch_warnings(record=True) as caught, matplotlib.rc_context(_SVG | _FONTS):
        warnings.simplefilter("always", GcstanWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        sections = {
            "Estimates": list(_estimates(shown)),
            "Effects": list(_effects(shown, outlines, anonymity)),
            "Risk": list(_risks(shown, outlines, anonymity)),
            "Checks": list(_checks(fit, labels)),
            "Priors": list(_priors(shown)),
            "Convergence": list(_convergence(shown)),
        }
    distinct = {str(warning.message): warning for warning in caught}
    for warning in distinct.values():
        warnings.warn(warning.message, stacklevel=3)
    *formulas, facts = display.heading(fit.specification, fit.draws)
    libraries = {name: version(name) for name in _PACKAGES}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(source_folder("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        formulas=formulas,
        facts=facts,
        trustworthy=shown.trustworthy,
        verdicts=shown.verdicts,
        cautions=[text for text, warning in distinct.items() if warning.category is GcstanWarning],
        model=anonymity.text(describe(shown.specification)),
        sections={title: parts for title, parts in sections.items() if parts},
        stan_code=PrintedProgram(fit.specification).code,
        versions={"gcstan": __version__, "Python": platform.python_version()} | libraries,
    )
    output.write(path, page.encode(), output.REPORT, readers)


def _estimates(fit: Posterior) -> Iterator[Part]:
    yield _table("Posterior summaries, in the data's units.", fit.summary())
    linear = fit.specification.predictors[0].linear
    if linear.shrinkage is not None:
        selection = fit.selection()
        yield _image(selection.attrs["rule"], priors.selection_figure(selection))
    elif set(linear.labels) - {"Intercept"}:
        ratios = fit.rate_ratios()
        meaning = ratios.columns.name or "ratios of expected counts"
        yield _table(f"For one unit: {meaning}. p_exceed is the probability of a ratio above 1.", ratios)


def _effects(fit: Posterior, outlines: dict[str, Outlines], anonymity: Anonymity) -> Iterator[Part]:
    panels = effects.term_panels(fit, fit.specification.terms, outlines, anonymity.names_levels)
    if panels := panels + effects.coefficient_panels(fit, intercepts=False):
        caption = "Posterior means, with 95% bands and intervals. A coloured interval excludes zero."
        yield _image(caption, assemble(panels))


def _risks(fit: Posterior, outlines: dict[str, Outlines], anonymity: Anonymity) -> Iterator[Part]:
    terms = [term for term in fit.specification.predictors[0].terms if getattr(term, "by", None) is None]
    for term in maps_among(terms):
        shapes, named = outlines.get(term.label), anonymity.names_levels(term)
        # Rows may lie between the times of a space-time term, which then has no total risks.
        kind = "total" if term.layout == "map" else "residual"
        try:
            risks = fit.relative_risk(term.label, kind=kind)
        except NotEstimable:
            kind, risks = "residual", fit.relative_risk(term.label, kind="residual")
        panels = [
            effects.risk_panel(risks, shapes, kind, named=named),
            effects.exceedance_panel(risks, shapes, kind, 1, named=named),
        ]
        meaning = (
            "each region's expected count per unit of exposure, over that of all the counts together"
            if kind == "total"
            else "the risk that the rest of the model leaves unexplained"
        )
        meaning += f"; {risks.columns.name}" if risks.columns.name else ""
        yield _image(f"{term.label}: {meaning}.", assemble(panels))
        highest = risks.nlargest(_EXTREME_REGIONS, "mean")
        if not named:
            highest = highest.set_axis(pd.RangeIndex(1, len(highest) + 1, name="rank"))
        yield _table("The highest risks; p_exceed is the probability that a risk is above 1.", highest)


def _checks(fit: Posterior, labels: bool) -> Iterator[Part]:
    spec, pointwise = fit.specification, fit.leave_one_out(pit=True)
    criteria.warn_if_unreliable(spec, pointwise, labels=labels)
    pit = criteria.randomised_pit(spec, pointwise, fit.draws.seed)
    scores = criteria.criteria(spec, fit.draws, pointwise)
    caption = "Criteria for comparing models. Lower DIC, WAIC and log score are better."
    yield Table(caption, ["", *scores.index], [["", *(f"{value:,.1f}" for value in scores)]])
    figure = assemble([checks.rootogram_panel(fit), checks.predicted_panel(fit)])
    yield _image("The counts beside data simulated from the fit. These checks use the fitted rows.", figure)
    caption = "PIT values are uniform if the model is right. A hump means that its predictions are too wide"
    yield _image(f"{caption}, and a U that they are too narrow.", assemble(checks.pit_panels(pit)))


def _priors(fit: Posterior) -> Iterator[Part]:
    if fit.specification.hyperparameters:
        caption = "Where a posterior follows its prior, the data say little about that parameter."
        yield _image(caption, priors.plot_priors(fit))


def _convergence(fit: Posterior) -> Iterator[Part]:
    if fit.draws.markov:
        caption = (
            "The parameters with the fewest effective draws. Each colour is a chain; they should overlap."
        )
        yield _image(caption, chains.plot_convergence(fit))


def _table(caption: str, table: pd.DataFrame) -> Table:
    if len(table) > _MOST_ROWS:
        # Hyperparameters come last.
        caption += f" Only the first and last {_MOST_ROWS // 2} of {len(table):,} rows are shown."
        table = pd.concat([table.head(_MOST_ROWS // 2), table.tail(_MOST_ROWS // 2)])
    names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in table.index]
    cells = display.rounded(table.reset_index(drop=True))
    header = [", ".join(map(str, table.index.names)), *cells.columns]
    return Table(caption, header, [[name, *row] for name, row in zip(names, cells.to_numpy(), strict=True)])


def _image(caption: str, figure: Figure) -> Image:
    svg = rendered(figure, "svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    width, height = (round(105 * inches) for inches in figure.get_size_inches())
    return Image(caption, base64.b64encode(svg).decode(), width, height)
