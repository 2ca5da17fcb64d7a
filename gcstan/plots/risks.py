"""The regions' risks: on a map, beside the raw ratios, and through time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcstan.errors import ModelError, some
from gcstan.expressions.expression import as_labels
from gcstan.inputs.graph import Outlines
from gcstan.plots import maps
from gcstan.plots.canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    Panel,
    Target,
    assemble,
    legend_beside,
    literal,
    series,
    with_note,
)
from gcstan.plots.intervals import MOST_VECTORS, band, bounds, level, ranked_panel
from gcstan.plots.scales import log_scale, whole_ticks
from gcstan.results import neighbours
from gcstan.results.effects import term_or_only_map
from gcstan.results.posterior import Posterior
from gcstan.results.subgroups import By, listed
from gcstan.results.tables import PROB

# So many of the regions that rise most are marked, and of those that fall most. The rest are a backdrop.
_STEEPEST, _MOST_LINES = 2, 1000


def plot_risk(
    fit: Posterior,
    *,
    term: str | None = None,
    by: By | None = None,
    shapes: Any = None,
    kind: str = "total",
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """The posterior mean of each region's relative risk, as in `Fit.relative_risk`."""
    risks, outlines = _risks(fit, term, by, shapes, kind=kind, baseline=baseline, adjust=adjust, prob=prob)
    return assemble([risk_panel(risks, outlines, kind)], ax)


def plot_exceedance(
    fit: Posterior,
    *,
    term: str | None = None,
    by: By | None = None,
    shapes: Any = None,
    kind: str = "total",
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
    threshold: float = 1.0,
    ax: Target = None,
) -> Figure:
    """The probability that each region's relative risk is above ``threshold``."""
    risks, outlines = _risks(
        fit, term, by, shapes, kind=kind, baseline=baseline, adjust=adjust, threshold=threshold
    )
    return assemble([exceedance_panel(risks, outlines, kind, threshold)], ax)


def plot_smoothing(
    fit: Posterior,
    *,
    term: str | None = None,
    by: By | None = None,
    shapes: Any = None,
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """Each region's smoothed risk against its observed over expected cases; with polygons, maps of both."""
    risks, outlines = _risks(fit, term, by, shapes, baseline=baseline, adjust=adjust, prob=prob)
    if not (raw := _raw(risks)).gt(0).any():
        raise ModelError("There are no raw risks to draw: each region has a censored count, or no cases.")
    panels = [smoothing_panel(risks, prob)]
    if outlines is not None and risks.index.nlevels == 1:
        scale = maps.ratio_scale(risks["mean"].to_numpy(), "Relative risk")._replace(extend="both")
        both = {"Raw: observed over expected": raw.clip(np.finfo(float).tiny), "Smoothed": risks["mean"]}
        panels[:0] = [
            maps.map_panel(own, outlines, scale, title)._replace(extra=True) for title, own in both.items()
        ]
    return assemble(panels, ax, columns=3, width=4)


def plot_trends(
    fit: Posterior,
    *,
    term: str | None = None,
    time: str | None = None,
    regions: object = None,
    baseline: float | None = None,
    adjust: Sequence[str] | None = None,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """Each region's risk through time, with bands for ``regions``, or for those that rise and fall most."""
    spec = fit.specification
    times = (
        [time]
        if time is not None
        else [own.name for own in neighbours.time_columns(spec) if own.name in spec.data]
    )
    if not times:
        raise ModelError("The model has no time to draw trends along. Name a column with time= (--time).")
    if term is None:
        column = neighbours.region_column(spec, "Name their term with term= (--term).")
    else:
        column = str(term_or_only_map(spec, term).effect()[0].names[0])
    risks = fit.relative_risk(term, by=[column, times[0]], baseline=baseline, adjust=adjust, prob=prob)
    return assemble(
        [trends_panel(risks, None if regions is None else as_labels(listed(regions)))], ax, width=6.5
    )


def risk_panel(risks: pd.DataFrame, outlines: Outlines | None, kind: str, *, named: bool = True) -> Panel:
    label = "Relative risk" if kind == "total" else "Residual relative risk"
    title = with_note(label, risks)
    if outlines is None and risks.index.dtype.kind in "iufM":
        return Panel(partial(_along, risks, title, label))
    scale = maps.ratio_scale(risks["mean"].to_numpy(), "Posterior mean")
    mapped = maps.region_panel(risks["mean"], outlines, scale, title, named=named)
    return mapped or ranked_panel(risks, title, label, reference=1, named=named)


def exceedance_panel(
    risks: pd.DataFrame, outlines: Outlines | None, kind: str, threshold: float, *, named: bool = True
) -> Panel:
    title = with_note(f"P({'' if kind == 'total' else 'residual '}relative risk > {threshold:g})", risks)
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


def smoothing_panel(risks: pd.DataFrame, prob: float) -> Panel:
    title, risks = with_note("Raw against smoothed risk", risks), risks[_raw(risks).notna()]
    raw, (low, high), many = _raw(risks), bounds(risks), len(risks) > MOST_VECTORS
    ends = np.array([min(raw[raw > 0].min(), risks["mean"].min()), max(raw.max(), risks["mean"].max())])
    margin = max(ends[1] / ends[0], 1.1) ** 0.05
    places = raw.where(raw > 0, ends[0] / margin)
    sizes = (6 if many else 16) * np.clip(risks["expected"] / risks["expected"].median(), 0.2, 10)

    def draw(axes: Axes) -> None:
        label = f"{level(prob)} interval"
        axes.vlines(places, low, high, color="#d0d0d0", linewidth=0.6, rasterized=many, label=label)
        style: Any = {"alpha": 0.55, "linewidths": 0, "zorder": 3, "rasterized": many}
        label, mean = "Mean, sized by expected cases", risks["mean"]
        axes.scatter(places[raw > 0], mean[raw > 0], sizes[raw > 0], BLUE, label=label, **style)
        if (none := raw == 0).any():
            axes.scatter(places[none], mean[none], 18, RED, marker="<", label="No cases", **style)
        limits = ends[0] / margin**2, ends[1] * margin
        axes.plot(limits, limits, color=INK, linewidth=0.6, linestyle="--", label="No smoothing")
        axes.set(title=title, xlabel="Observed over expected", ylabel="Smoothed risk", xlim=limits)
        axes.set_ylim(low.min() / margin, high.max() * margin**3)
        log_scale(axes, "x")
        log_scale(axes, "y")
        axes.legend(loc="upper left", frameon=False)

    return Panel(draw, 3.8)


def trends_panel(risks: pd.DataFrame, chosen: list[str] | None = None, *, named: bool = True) -> Panel:
    """From risks by region and time."""
    risks = labelled(risks)
    means, expected = (risks[name].unstack() for name in ("mean", "expected"))
    if unknown := [name for name in chosen or () if name not in means.index]:
        raise ModelError(
            f"There is no {means.index.name} {some(unknown)} with rows. There are {some(means.index)}."
        )
    order = maps.by_trend(np.log(means)).index[::-1]
    marked = chosen or list(dict.fromkeys([*order[:_STEEPEST], *order[-_STEEPEST:]]))
    colours, backdrop = series(len(marked)), means.sample(min(len(means), _MOST_LINES), random_state=0)

    def draw(axes: Axes) -> None:
        alpha = float(np.clip(4 / np.sqrt(len(backdrop)), 0.1, 0.5))
        # One line with gaps is far quicker than many.
        across = means.columns[np.resize([*range(means.shape[1]), -1], backdrop.size + len(backdrop))]
        up = np.column_stack([backdrop, np.full(len(backdrop), np.nan)]).ravel()
        axes.plot(across, up, color=GREY, linewidth=0.35, alpha=alpha, rasterized=True)
        for name, colour in zip(marked, colours, strict=True):
            band(axes, risks.loc[name], colour)
        axes.plot(
            means.columns, (means * expected).sum() / expected.sum(), color=INK, linestyle="--", linewidth=1.2
        )
        title = with_note(f"Risk of each {literal(means.index.name)}", risks)
        axes.set(title=title, xlabel=literal(means.columns.name), ylabel="Relative risk")
        axes.margins(x=0)
        log_scale(axes, "y")
        whole_ticks(axes, means.columns)
        names = marked if named else [f"#{order.get_loc(name) + 1}" for name in marked]
        heading = None if chosen else "Rising most, to\nfalling most"
        legend_beside(axes, axes.lines[-len(marked) - 1 :], [*names, "All together"], heading)

    return Panel(draw, 3.8)


def _risks(
    fit: Posterior, label: str | None, by: By | None, shapes: Any, **options: Any
) -> tuple[pd.DataFrame, Outlines | None]:
    """The risks, with the regions first, and those regions' polygons."""
    spec = fit.specification
    outlines = maps.outlines_by_term(spec, shapes)
    if by is None:
        term = term_or_only_map(spec, label)
        if term.layout in ("curve", "surface") or (term.layout == "levels" and term.effect()[0].nlevels > 1):
            raise ModelError(
                f"{term.label} has no single effect for each region, so it has no risks to draw."
            )
        return fit.relative_risk(label, **options), outlines.get(term.label)
    if len(listed(by)) > 2:
        raise ModelError("Risks are drawn by one or two columns, such as the region and the year.")
    risks = fit.relative_risk(label, by=by, **options)
    for own, column in maps.region_columns(spec).items():
        if column in risks.index.names and (own in outlines or not outlines):
            return labelled(risks if risks.index.names[0] == column else risks.swaplevel()), outlines.get(own)
    return risks, None


def labelled(risks: pd.DataFrame) -> pd.DataFrame:
    """With the regions spelt as a map's ids are."""
    regions = risks.index.unique(level=0)
    return risks.rename(index=dict(zip(regions, as_labels(regions), strict=True)), level=0)


def _raw(risks: pd.DataFrame) -> pd.Series:
    return risks["observed"] / risks["expected"]


def _along(risks: pd.DataFrame, title: str, label: str, axes: Axes) -> None:
    band(axes, risks)
    axes.axhline(1, color=GREY, linewidth=0.6, linestyle="--")
    axes.set(title=title, xlabel=literal(risks.index.name), ylabel=label)
    whole_ticks(axes, risks.index)
