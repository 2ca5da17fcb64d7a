"""One self-contained HTML page on a fit."""

import base64
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gcstan import __version__, output
from gcstan.engines.draws import Draws
from gcstan.errors import GcstanWarning
from gcstan.formula.build import describe
from gcstan.inputs.graph import Outlines
from gcstan.plots import chains, checks, effects, maps, means, priors, residuals, risks
from gcstan.plots.anonymity import Anonymity
from gcstan.plots.canvas import assemble, rendered
from gcstan.plots.layout import FittingLayout
from gcstan.printed import PrintedProgram
from gcstan.results import criteria, display
from gcstan.results.covariates import covariates, partners
from gcstan.results.effects import maps_among
from gcstan.results.posterior import Posterior
from gcstan.results.rows import RowDraws
from gcstan.results.tables import PROB
from gcstan.specification import Specification
from gcstan.stancode import source_folder
from gcstan.terms.linear import NotEstimable
from gcstan.terms.spacetime import SpaceTime

_MOST_ROWS = 250
_EXTREME_REGIONS = 10
# The page should cost little more than a fast fit. So its checks simulate a share of the usual counts; its
# curves take some columns, rows and draws; the risks of many rows take some draws; and trends are drawn for
# up to so many regions × times.
_EFFORT = 0.05
_MOST_CURVES, _MOST_LEVELS, _CURVE_ROWS, _CURVE_DRAWS = 2, 7, 2000, 500
_MANY_ROWS, _RISK_DRAWS, _MOST_CELLS = 5000, 1000, 20_000
# In the printed model, after the spaces that follow its label.
_PRIOR = re.compile(r"(?<=\S  ) *[A-Z]\w+\(.*\)")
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
            "Checks": list(_checks(fit, maps.outlines_by_term(fit.specification, shapes), anonymity)),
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
        model=_PRIOR.sub(
            lambda found: priors.rounded_prior(found[0]), anonymity.text(describe(shown.specification))
        ),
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
    sample = _sample(fit)
    with warnings.catch_warnings(action="ignore", category=GcstanWarning):
        panels = [
            means.means_panel(sample, column, by) for column, by in _curves(fit.specification, anonymity)
        ]
    if panels:
        caption = "Expected counts, averaged over the other covariates, with the counts as points."
        if len(rows := sample.specification.data) < len(fit.specification.data):
            caption += f" Both are of {len(rows):,} sampled rows."
        yield _image(caption, assemble(panels, width=4.4 if len(panels) > 1 else 6.5))


def _curves(spec: Specification, anonymity: Anonymity) -> list[tuple[str, str | None]]:
    """The first covariates, numbers before factors, each by a factor that changes its effect."""
    expressions = [
        *covariates(spec),
        *(own for predictor in spec.predictors for own in predictor.linear.offsets),
    ]
    # A column that is part of a ratio, say, cannot take any value while the others stay.
    bound = {column for own in expressions if len(own.columns) > 1 for column in own.columns}
    read = dict.fromkeys(column for own in covariates(spec) for column in own.columns)
    columns = [column for column in read if column not in bound and anonymity.names_values(column)]
    numbers = [column for column in columns if not means.is_discrete(spec, column)]
    factors = [c for c in columns if c not in numbers and spec.data[c].nunique() <= _MOST_LEVELS]
    chosen: list[tuple[str, str | None]] = []
    # Among hundreds of shrunk slopes, the first are of no special interest.
    for column in [] if spec.predictors[0].linear.shrinkage else [*numbers, *factors]:
        if len(chosen) < _MOST_CURVES and column not in dict(chosen).values():
            chosen.append((column, next((own for own in partners(spec, [column]) if own in factors), None)))
    return chosen


def _sample(fit: Posterior) -> Posterior:
    spec, rng = fit.specification, np.random.default_rng([fit.draws.seed, *b"curves"])
    exposed = np.flatnonzero(~spec.empty)
    rows = np.sort(rng.choice(exposed, min(len(exposed), _CURVE_ROWS), replace=False))
    draws = _thinned(fit, _CURVE_DRAWS)
    return Posterior(replace(spec, data=spec.data.iloc[rows], likelihood=spec.likelihood.take(rows)), draws)


def _thinned(fit: Posterior, most: int) -> Draws:
    return RowDraws.fitted(fit.specification, fit.draws).thinned(most).draws


def _risks(fit: Posterior, outlines: dict[str, Outlines], anonymity: Anonymity) -> Iterator[Part]:
    terms = [term for term in fit.specification.predictors[0].terms if getattr(term, "by", None) is None]
    thinned = len(fit.specification.data) > _MANY_ROWS
    fit = Posterior(fit.specification, _thinned(fit, _RISK_DRAWS)) if thinned else fit
    for term in maps_among(terms):
        shapes, named = outlines.get(term.label), anonymity.names_levels(term)
        # Rows may lie between the times of a space-time term, which then has no total risks.
        kind = "total" if term.layout == "map" else "residual"
        try:
            table = fit.relative_risk(term.label, kind=kind)
        except NotEstimable:
            kind, table = "residual", fit.relative_risk(term.label, kind="residual")
        panels = [
            risks.risk_panel(table, shapes, kind, named=named),
            risks.exceedance_panel(table, shapes, kind, 1, named=named),
        ]
        if kind == "total" and table["observed"].gt(0).any():
            panels.append(risks.smoothing_panel(table, PROB))
        meaning = (
            "each region's expected count per unit of exposure, over that of all the counts together"
            if kind == "total"
            else "the risk that the rest of the model leaves unexplained"
        )
        meaning += f"; {table.columns.name}" if table.columns.name else ""
        yield _image(f"{term.label}: {meaning}.", assemble(panels))
        highest = table.nlargest(_EXTREME_REGIONS, "mean")
        if not named:
            highest = highest.set_axis(pd.RangeIndex(1, len(highest) + 1, name="rank"))
        basis = f", from up to {_RISK_DRAWS:,} of the draws" * thinned
        yield _table(
            f"The highest risks{basis}; p_exceed is the probability that a risk is above 1.", highest
        )
    for term in terms:
        if isinstance(term, SpaceTime) and (time := term.timeline.axis.expression.column) is not None:
            yield from _trends(fit, term, time, outlines.get(term.label), anonymity.names_levels(term))


def _trends(
    fit: Posterior, term: SpaceTime, time: str, shapes: Outlines | None, named: bool
) -> Iterator[Part]:
    if len(term.regions) * fit.specification.data[time].nunique() > _MOST_CELLS:
        return
    with suppress(NotEstimable):
        table = fit.relative_risk(term.label, by=[term.column, time])
        panels = [risks.trends_panel(table, named=named)._replace(wide=True)]
        panels += [] if shapes is None else [risks.risk_panel(risks.labelled(table), shapes, "total")]
        yield _image(
            f"The risk of each {term.column} through time, with 95% bands for the steepest.", assemble(panels)
        )


def _checks(fit: Posterior, outlines: dict[str, Outlines], anonymity: Anonymity) -> Iterator[Part]:
    spec, pointwise = fit.specification, fit.leave_one_out(pit=True)
    criteria.warn_if_unreliable(spec, pointwise, labels=anonymity.labels)
    pit = criteria.randomised_pit(spec, pointwise, fit.draws.seed)
    scores = criteria.criteria(spec, fit.draws, pointwise)
    caption = "Criteria for comparing models. Lower DIC, WAIC and log score are better."
    yield Table(caption, ["", *scores.index], [["", *(f"{value:,.1f}" for value in scores)]])
    figure = assemble(
        [checks.rootogram_panel(fit, PROB, _EFFORT), checks.predicted_panel(fit, PROB, _EFFORT)]
    )
    yield _image("The counts beside data simulated from the fit. These checks use the fitted rows.", figure)
    caption = (
        "If the model is right, PIT values are uniform and residuals show no pattern. A hump in the PIT "
        "means that predictions are too wide, and a U that they are too narrow."
    )
    found = residuals.scores(fit)
    panels = [checks.pit_panel(pit, PROB), residuals.fit_panel(fit, found, PROB)]
    yield _image(
        caption,
        assemble([*panels, *residuals.model_panels(fit, found, outlines, PROB, anonymity.names_values)]),
    )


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
    # Laid out here, the figure is not drawn a second time for that.
    FittingLayout().execute(figure)
    figure.set_layout_engine(None)
    svg = rendered(figure, "svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    width, height = (round(105 * inches) for inches in figure.get_size_inches())
    return Image(caption, base64.b64encode(svg).decode(), width, height)
