"""Each term's effect, the linear coefficients and the regions' risks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcstan.errors import ModelError
from gcstan.inputs.graph import Outlines
from gcstan.plots import maps
from gcstan.plots.canvas import BLUE, GREY, INK, RED, Panel, assemble, literal
from gcstan.plots.intervals import MOST_VECTORS, clear_of, ranked_panel, slopes_panel
from gcstan.results.covariates import splines_of
from gcstan.results.effects import find_term, term_or_only_map
from gcstan.results.posterior import Posterior
from gcstan.specification import Predictor, Specification
from gcstan.terms.base import Term
from gcstan.terms.basis import BasisTerm
from gcstan.terms.process import Process
from gcstan.terms.smooth import Smooth, TensorSmooth

_MOST_MARKS = 1000


def plot_effects(fit: Posterior, *, term: str | None = None, shapes: Any = None) -> Figure:
    """One term, or every term and then the linear coefficients."""
    spec = fit.specification
    terms = spec.terms if term is None else (find_term(spec, term),)
    panels = term_panels(fit, terms, maps.outlines_by_term(spec, shapes))
    if term is None:
        panels += coefficient_panels(fit, intercepts=not panels)
    return assemble(panels)


def plot_coefficients(fit: Posterior) -> Figure:
    """The slopes of each predictor in the data's units; the intercept only where it stands alone."""
    panels = coefficient_panels(fit, intercepts=True)
    if not panels:
        raise ModelError("The model has no linear coefficients.")
    return assemble(panels, columns=1, width=6)


def plot_risk(
    fit: Posterior,
    *,
    term: str | None = None,
    shapes: Any = None,
    kind: str = "total",
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
) -> Figure:
    """The posterior mean of each region's relative risk, as in `Fit.relative_risk`."""
    outlines = _outlines(fit, term, shapes)
    return assemble(
        [risk_panel(fit.relative_risk(term, kind=kind, baseline=baseline, adjust=adjust), outlines, kind)]
    )


def plot_exceedance(
    fit: Posterior,
    *,
    term: str | None = None,
    shapes: Any = None,
    kind: str = "total",
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
    threshold: float = 1.0,
) -> Figure:
    """The probability that each region's relative risk is above ``threshold``."""
    outlines = _outlines(fit, term, shapes)
    risks = fit.relative_risk(term, kind=kind, baseline=baseline, threshold=threshold, adjust=adjust)
    return assemble([exceedance_panel(risks, outlines, kind, threshold)])


def risk_panel(risks: pd.DataFrame, outlines: Outlines | None, kind: str, *, named: bool = True) -> Panel:
    label = "Relative risk" if kind == "total" else "Residual relative risk"
    title = _with_note(label, risks)
    scale = maps.ratio_scale(risks["mean"].to_numpy(), "Posterior mean")
    mapped = maps.region_panel(risks["mean"], outlines, scale, title, named=named)
    return mapped or ranked_panel(risks, title, label, reference=1, named=named)


def exceedance_panel(
    risks: pd.DataFrame, outlines: Outlines | None, kind: str, threshold: float, *, named: bool = True
) -> Panel:
    title = _with_note(f"P({'' if kind == 'total' else 'residual '}relative risk > {threshold:g})", risks)
    scale, chances = maps.probability_scale("Posterior probability"), risks["p_exceed"]

    def draw(axes: Axes) -> None:
        colours = np.select([chances >= 0.8, chances <= 0.2], [RED, BLUE], GREY)
        many = len(risks) > MOST_VECTORS
        axes.scatter(risks["mean"], chances, s=5 if many else 14, c=colours, linewidths=0, rasterized=many)
        axes.axvline(threshold, color=GREY, linewidth=0.6, linestyle="--")
        axes.grid(axis="y", linewidth=0.3)
        axes.set(title=title, yticks=[0, 0.2, 0.5, 0.8, 1], ylim=(-0.03, 1.03), ylabel=scale.label)
        axes.set_xlabel(f"Posterior mean risk of each {literal(risks.index.name)}")

    return maps.region_panel(chances, outlines, scale, title, named=named) or Panel(draw)


def _with_note(title: str, table: pd.DataFrame) -> str:
    return f"{title}\n{literal(table.columns.name)}" if table.columns.name else title


def term_panels(
    fit: Posterior,
    terms: tuple[Term, ...],
    outlines: Mapping[str, Outlines],
    names_levels: Callable[[Term], bool] = lambda _: True,
) -> list[Panel]:
    spec, panels = fit.specification, []
    tables = {term.label: fit.effect(term.label) for term in terms}
    for term in terms:
        table, title, label = tables[term.label], literal(term.label), _effect_label(spec, term)
        shapes, named = outlines.get(term.label), names_levels(term)
        # The levels of one by= share a scale, so that they can be compared.
        alike = pd.concat([tables[other.label] for other in terms if _family(other) == _family(term)])
        scale = maps.effect_scale(alike["mean"].to_numpy(), label)
        if isinstance(term, Smooth | Process):
            limits = (min(alike["q2.5"].min(), 0), max(alike["q97.5"].max(), 0))
            panels.append(Panel(partial(_curve, table, _places(spec, term)[0], limits, title, label)))
        elif isinstance(term, TensorSmooth):
            places = _places(spec, term)
            panels.append(Panel(partial(_surface, table["mean"], places, scale, title), 3.5))
            panels.append(Panel(partial(_surface, table["sd"], places, None, f"{title}: uncertainty"), 3.5))
        elif term.layout != "map over time" and table.index.nlevels == 2:
            for name in table.index.unique(level=1):
                part, heading = table.xs(name, level=1), f"{title}: {literal(name)}"
                slope = label if name == "Intercept" else f"Slope of {literal(name)}"
                scale = maps.effect_scale(part["mean"].to_numpy(), slope)
                panels.append(_levels(part, shapes, scale, heading, named=named))
        else:
            panels.append(_levels(table, shapes, scale, title, named=named))
    return panels


def coefficient_panels(fit: Posterior, *, intercepts: bool) -> list[Panel]:
    """An intercept would dwarf the slopes, so it is drawn only if there are none, and only on request."""
    spec, summary, panels = fit.specification, fit.summary(), []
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


def _outlines(fit: Posterior, label: str | None, shapes: Any) -> Outlines | None:
    spec = fit.specification
    term = term_or_only_map(spec, label)
    if term.layout in ("curve", "surface") or (term.layout == "levels" and term.effect()[0].nlevels > 1):
        raise ModelError(f"{term.label} has no single effect for each region, so it has no risks to draw.")
    return maps.outlines_by_term(spec, shapes).get(term.label)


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


def _places(spec: Specification, term: Smooth | Process | TensorSmooth) -> list[pd.Series]:
    """Each covariate's values at a sample of the distinct places where the term has a count."""
    lines = [term.timeline.axis] if isinstance(term, Process) else [own.axis for own in splines_of(term)]
    data = spec.data[spec.likelihood.observed]
    data = data if term.by is None else data[term.by.weights(data) != 0]
    places = pd.DataFrame({i: line.expression.values(data).to_numpy() for i, line in enumerate(lines)})
    places = places.drop_duplicates()
    places = places.sample(min(len(places), _MOST_MARKS), random_state=0)
    return [places[column] for column in places]


def _curve(
    table: pd.DataFrame, rug: pd.Series, limits: tuple[float, float], title: str, label: str, axes: Axes
) -> None:
    points = table.index
    band = {"color": BLUE, "alpha": 0.18, "linewidth": 0, "rasterized": len(points) > MOST_VECTORS}
    axes.fill_between(points, table["q2.5"], table["q97.5"], **band)  # type: ignore[arg-type]
    axes.plot(points, table["mean"], color=BLUE, linewidth=1.6 if len(points) < 200 else 0.7)
    axes.axhline(0, color=GREY, linewidth=0.6, linestyle="--")
    edge = axes.get_xaxis_transform()
    axes.vlines(rug, 0, 0.025, transform=edge, color=INK, linewidth=0.4, alpha=0.5, rasterized=len(rug) > 150)
    span = limits[1] - limits[0]
    axes.set(xlim=(points[0], points[-1]), ylim=(limits[0] - 0.08 * span, limits[1] + 0.04 * span))
    axes.set(title=title, xlabel=literal(points.name), ylabel=label)
    if pd.api.types.is_integer_dtype(points):
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def _surface(
    values: pd.Series, places: list[pd.Series], scale: maps.Scale | None, title: str, axes: Axes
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
