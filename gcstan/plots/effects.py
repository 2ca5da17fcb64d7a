"""Each term's effect, and the linear coefficients."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from gcstan.arrays import Floats, Mask
from gcstan.errors import ModelError
from gcstan.inputs.graph import Outlines
from gcstan.plots import maps
from gcstan.plots.canvas import GREY, INK, Panel, Target, assemble, literal
from gcstan.plots.intervals import band, bounds, clear_of, ranked_panel, slopes_panel
from gcstan.plots.scales import whole_ticks
from gcstan.results.covariates import splines_of
from gcstan.results.effects import find_term
from gcstan.results.posterior import Posterior
from gcstan.results.tables import PROB
from gcstan.specification import Predictor, Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm
from gcstan.terms.process import Process
from gcstan.terms.smooth import Smooth, TensorSmooth

_MOST_MARKS = 1000
# A surface is blank beyond this distance from the data. Any nearer, and its grid could miss the data too.
_TOO_FAR, _NEAREST = 0.1, 0.05
# The data's places are rounded to so many cells a side.
_CELLS = 200


def plot_effects(
    fit: Posterior,
    *,
    term: str | None = None,
    shapes: Any = None,
    too_far: float = _TOO_FAR,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """One term, or every term and then the linear coefficients."""
    if not (isinstance(too_far, Real) and too_far >= _NEAREST):
        raise ModelError(f"too_far is a share of a surface's side, of at least {_NEAREST}, not {too_far!r}.")
    spec = fit.specification
    terms = spec.terms if term is None else (find_term(spec, term),)
    panels = term_panels(fit, terms, maps.outlines_by_term(spec, shapes), too_far=too_far, prob=prob)
    if term is None:
        panels += coefficient_panels(fit, intercepts=not panels, prob=prob)
    return assemble(panels, ax)


def plot_coefficients(fit: Posterior, *, prob: float = PROB, ax: Target = None) -> Figure:
    """The slopes of each predictor in the data's units; the intercept only where it stands alone."""
    panels = coefficient_panels(fit, intercepts=True, prob=prob)
    if not panels:
        raise ModelError("The model has no linear coefficients.")
    return assemble(panels, ax, columns=1, width=6)


def term_panels(
    fit: Posterior,
    terms: tuple[Term, ...],
    outlines: Mapping[str, Outlines],
    names_levels: Callable[[Term], bool] = lambda _: True,
    *,
    too_far: float = _TOO_FAR,
    prob: float = PROB,
) -> list[Panel]:
    spec, panels = fit.specification, []
    tables = {term.label: fit.effect(term.label, prob=prob) for term in terms}
    places = {t.label: _places(spec, t) for t in terms if isinstance(t, Smooth | Process | TensorSmooth)}
    for term in terms:
        if isinstance(term, TensorSmooth):
            table = tables[term.label]
            table.loc[~_near(table.index, places[term.label], too_far)] = np.nan
    for term in terms:
        table, title, label = tables[term.label], literal(term.label), _effect_label(spec, term)
        shapes, named = outlines.get(term.label), names_levels(term)
        # The levels of one by= share a scale, so that they can be compared.
        alike = pd.concat([tables[other.label] for other in terms if _family(other) == _family(term)])
        scale = maps.effect_scale(alike["mean"].to_numpy(), label)
        if isinstance(term, Smooth | Process):
            low, high = bounds(alike)
            limits = (min(low.min(), 0), max(high.max(), 0))
            panels.append(Panel(partial(_curve, table, _marks(places[term.label])[0], limits, title, label)))
        elif isinstance(term, TensorSmooth):
            marks, heading = _marks(places[term.label]), f"{title}: uncertainty"
            panels.append(Panel(partial(_surface, table["mean"], marks, scale, title), 3.5))
            panels.append(Panel(partial(_surface, table["sd"], marks, None, heading), 3.5, extra=True))
        elif term.layout != "map over time" and table.index.nlevels == 2:
            for name in table.index.unique(level=1):
                part, heading = table.xs(name, level=1), f"{title}: {literal(name)}"
                slope = label if name == "Intercept" else f"Slope of {literal(name)}"
                scale = maps.effect_scale(part["mean"].to_numpy(), slope)
                panels.append(_levels(part, shapes, scale, heading, named=named))
        else:
            panels.append(_levels(table, shapes, scale, title, named=named))
    return panels


def coefficient_panels(fit: Posterior, *, intercepts: bool, prob: float = PROB) -> list[Panel]:
    """An intercept would dwarf the slopes, so it is drawn only if there are none, and only on request."""
    spec, summary, panels = fit.specification, fit.summary(prob=prob), []
    slopes = [[name for name in p.linear.labels if not _is_intercept(p, name)] for p in spec.predictors]
    if intercepts and not any(slopes):
        slopes = [list(predictor.linear.labels) for predictor in spec.predictors]
    for predictor, names in zip(spec.predictors, slopes, strict=True):
        if names:
            table, label = summary.loc[names], f"Effect of one unit on {_link(spec, predictor)}"
            title = "Coefficients" + ("" if predictor.name == "mean" else f" of {predictor.name}")
            panels.append(slopes_panel(table, clear_of(table), title, label))
    return panels


def _is_intercept(predictor: Predictor, label: str) -> bool:
    return label in ("Intercept", f"{predictor.name}:Intercept")


def _family(term: Term) -> str:
    by = term.by if isinstance(term, BasisTerm) else None
    if by is None or by.level is None:
        return term.label
    return "".join(term.label.rpartition(f":{by.expression.name}[")[:2])


def _link(spec: Specification, predictor: Predictor) -> str:
    dispersion = "α" if spec.likelihood.family.dispersion == "alpha" else spec.likelihood.family.dispersion
    mean = "log event rate" if spec.likelihood.family.models_rate else "log mean"
    return {"mean": mean, "dispersion": f"log {dispersion}", "zero": "log odds of zero"}[predictor.name]


def _effect_label(spec: Specification, term: Term) -> str:
    link = _link(spec, next(p for p in spec.predictors if any(own is term for own in p.terms)))
    if isinstance(term, BasisTerm) and term.by is not None and term.by.level is None:
        return f"Slope of {literal(term.by.text)} on {link}"
    return f"Effect on {link}"


def _places(spec: Specification, term: Smooth | Process | TensorSmooth) -> pd.DataFrame:
    """The covariates' values at the distinct places where the term has a count."""
    lines = [term.timeline.axis] if isinstance(term, Process) else [own.axis for own in splines_of(term)]
    data = spec.data[spec.likelihood.observed]
    data = data if term.by is None else data[term.by.weights(data) != 0]
    places = pd.DataFrame({i: line.expression.values(data).array for i, line in enumerate(lines)})
    return places.drop_duplicates()


def _marks(places: pd.DataFrame) -> pd.DataFrame:
    return places.sample(min(len(places), _MOST_MARKS), random_state=0)


def _near(grid: pd.MultiIndex, places: pd.DataFrame, too_far: float) -> Mask:
    """The grid's points that have data within ``too_far``, when each side of the grid is 1 long."""
    sides = [grid.unique(level) for level in range(2)]
    cells = np.rint(_CELLS * np.array([_along(side, places[i]) for i, side in enumerate(sides)])).astype(int)
    occupied = np.zeros((_CELLS + 1, _CELLS + 1), dtype=bool)
    occupied[tuple(cells)] = True
    points = np.column_stack([_along(side, grid.get_level_values(i)) for i, side in enumerate(sides)])
    return np.asarray(KDTree(np.argwhere(occupied) / _CELLS).query(points)[0] <= too_far)


def _along(side: pd.Index, values: Any) -> Floats:
    """Numbers or dates as shares of the way along a side, whose points need not be evenly spaced."""
    span = side[-1] - side[0]
    return np.asarray(
        np.interp((values - side[0]) / span, (side - side[0]) / span, np.linspace(0, 1, len(side)))
    )


def _curve(
    table: pd.DataFrame, rug: pd.Series, limits: tuple[float, float], title: str, label: str, axes: Axes
) -> None:
    points = table.index
    band(axes, table)
    axes.axhline(0, color=GREY, linewidth=0.6, linestyle="--")
    edge = axes.get_xaxis_transform()
    axes.vlines(rug, 0, 0.025, transform=edge, color=INK, linewidth=0.4, alpha=0.5, rasterized=len(rug) > 150)
    span = limits[1] - limits[0]
    axes.set(xlim=(points[0], points[-1]), ylim=(limits[0] - 0.08 * span, limits[1] + 0.04 * span))
    axes.set(title=title, xlabel=literal(points.name), ylabel=label)
    whole_ticks(axes, points)


def _surface(
    values: pd.Series, places: pd.DataFrame, scale: maps.Scale | None, title: str, axes: Axes
) -> None:
    """Without a scale, the values are standard deviations."""
    grid = values.unstack().T
    across, up = grid.columns, grid.index
    if scale is None:
        filled = axes.contourf(across, up, grid, levels=8, cmap="Purples")
    else:
        reach = float(np.max([abs(values).max(), scale.norm.vmax]))
        levels = ticker.MaxNLocator(14, symmetric=True).tick_values(-reach, reach)
        filled = axes.contourf(across, up, grid, levels=levels, cmap=scale.colours)
    axes.scatter(places[0], places[1], s=2, color=INK, alpha=0.35, linewidths=0, rasterized=True)
    axes.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
    axes.set(title=title, xlabel=literal(across.name), ylabel=literal(up.name))
    bar = axes.figure.colorbar(filled, axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label("Posterior sd" if scale is None else scale.label)
    bar.ax.tick_params(labelsize=8, width=0.6, length=2)


def _levels(
    table: pd.DataFrame, outlines: Outlines | None, scale: maps.Scale, title: str, *, named: bool
) -> Panel:
    mapped = maps.region_panel(table["mean"], outlines, scale, title, named=named)
    return mapped or ranked_panel(table, title, scale.label, named=named)
