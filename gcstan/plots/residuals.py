"""The residuals against the fit, a column, time or the map, and against the normal distribution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError
from gcstan.inputs.graph import Graph, Outlines, match_ids, read_outlines
from gcstan.inputs.table import TableSource, labels
from gcstan.plots import maps
from gcstan.plots.canvas import BLUE, GREY, INK, RED, Panel, Target, assemble, literal
from gcstan.plots.intervals import MOST_VECTORS, level, ranked_panel
from gcstan.plots.scales import log_scale, mark_beyond, whole_ticks
from gcstan.results import neighbours
from gcstan.results.criteria import warn_if_unreliable
from gcstan.results.posterior import Posterior
from gcstan.results.residuals import Column, by_position, left_out_means, row_values
from gcstan.results.rows import RowDraws
from gcstan.results.tables import PROB, levels
from gcstan.terms.mrf import MapTerm

_MOST_POINTS = 2000
# Residuals are averaged over stretches of at least so many, and there are at most so many stretches.
_PER_STRETCH, _MOST_STRETCHES, _MOST_TIMES = 12, 20, 60
_MOST_LEVELS, _QUANTILES = 12, 300
# A few residuals beyond this must not flatten the rest.
_FARTHEST = 4.5


def plot_residuals(
    fit: Posterior,
    *,
    against: Column | None = None,
    data: TableSource | None = None,
    shapes: Any = None,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """Against ``"fit"`` or a column. By default, against the fit, the normal, and each time and map."""
    spec = fit.specification
    warn_if_unreliable(spec, fit.leave_one_out(pit=True))
    found = scores(fit)
    if against is None:
        others = [
            normal_panel(found, prob),
            *model_panels(fit, found, maps.outlines_by_term(spec, shapes), prob),
        ]
        return assemble([fit_panel(fit, found, prob), *(panel._replace(extra=True) for panel in others)], ax)
    if isinstance(against, str) and against == "fit" and "fit" not in spec.data:
        return assemble([fit_panel(fit, found, prob)], ax)
    own = [term for term in spec.terms if isinstance(term, MapTerm)]
    term = next((t for t in own if isinstance(against, str) and t.column == against), None)
    values = row_values(spec, against, data, name="against", ids=shapes is not None or term is not None)
    if term is not None:
        outlines = maps.outlines_by_term(spec, shapes).get(term.label)
        return assemble([_region_panel(found, values, term.graph, outlines)], ax)
    if shapes is not None:
        name = str(values.name)
        outlines = read_outlines(maps.by_column(shapes).get(name, shapes), hint=name)
        return assemble([_map_panel(found, values, outlines)], ax)
    return assemble([_column_panel(found, values, prob)], ax)


def plot_qq(fit: Posterior, *, prob: float = PROB, ax: Target = None) -> Figure:
    """The residuals' quantiles against the normal distribution's."""
    warn_if_unreliable(fit.specification, fit.leave_one_out(pit=True))
    return assemble([normal_panel(scores(fit), prob)], ax)


def scores(fit: Posterior) -> pd.Series:
    """`Fit.residuals`, by the position of each observation's row."""
    return by_position(fit.specification, fit.leave_one_out(pit=True), fit.draws.seed)


def fit_panel(fit: Posterior, found: pd.Series, prob: float) -> Panel:
    expected = left_out_means(RowDraws.fitted(fit.specification, fit.draws), found.index.to_numpy())
    places = pd.Series(expected, name="Expected count, without the row's own")

    def draw(axes: Axes) -> None:
        _scatter(found.to_numpy(), places, _MOST_STRETCHES, prob, "Residuals against the fit", axes)
        if expected.max() > 10 * expected.min() > 0:
            log_scale(axes, "x")

    return Panel(draw)


def normal_panel(found: pd.Series, prob: float) -> Panel:
    count = len(found)
    # Evenly spaced on the plot, so that the tails keep every point.
    ends = np.geomspace(1, (count + 1) / 2, _QUANTILES).round().astype(int)
    ranks = np.arange(1, count + 1) if count <= 2 * _QUANTILES else np.unique([ends, count + 1 - ends])
    low, high = (ndtri(betaincinv(ranks, count + 1 - ranks, tail)) for tail in levels(prob)[::2])
    normal, seen = ndtri((ranks - 3 / 8) / (count + 1 / 4)), np.sort(found)[ranks - 1]

    def draw(axes: Axes) -> None:
        label = f"{level(prob)} range of each, if normal"
        axes.fill_between(normal, low, high, color=BLUE, alpha=0.18, linewidth=0, label=label)
        axes.plot(normal[[0, -1]], normal[[0, -1]], color=BLUE, linewidth=0.8)
        axes.scatter(normal, seen, s=6, color=INK, linewidths=0, rasterized=True)
        axes.set(title="Residuals against the normal", xlabel="Normal quantile", ylabel="Residual")
        axes.legend(loc="upper left")

    return Panel(draw)


def model_panels(
    fit: Posterior,
    found: pd.Series,
    outlines: dict[str, Outlines],
    prob: float,
    names_values: Callable[[str], bool] = lambda _: True,
) -> list[Panel]:
    """One for each map that the model reads, and for each of its times whose values may be shown."""
    spec = fit.specification
    times = [own for own in neighbours.time_columns(spec) if names_values(str(own.name))]
    panels = [_column_panel(found, own, prob) for own in times]
    for term in {term.column: term for term in spec.terms if isinstance(term, MapTerm)}.values():
        regions = pd.Series(labels(spec.data, term.column), name=term.column)
        panels.append(_region_panel(found, regions, term.graph, outlines.get(term.label)))
    return panels


def _column_panel(found: pd.Series, values: pd.Series, prob: float) -> Panel:
    if is_time := neighbours.is_time(values):
        # The ids of groups are text, even if they are times.
        values = pd.to_numeric(values.astype(object)) if values.dtype.kind == "O" else values
    places, title = values.iloc[found.index], f"Residuals against {literal(values.name)}"
    if places.hasnans:
        title += f", without {places.isna().sum():,} that lack it"
        found, places = found[places.notna().to_numpy()], places.dropna()
    if places.empty:
        raise ModelError(f"{values.name!r} is missing in every row that has a count.")
    if places.dtype.kind in "iufM":
        stretches = _MOST_TIMES if is_time else _MOST_STRETCHES
        return Panel(partial(_scatter, found.to_numpy(), places, stretches, prob, title))
    codes, names = pd.factorize(places, sort=True)
    if len(names) > _MOST_LEVELS:
        means = _means(found.to_numpy(), codes, prob).set_axis(pd.Index(names, name=values.name))
        return ranked_panel(means, title, f"Mean residual, with {level(prob)} interval")

    def draw(axes: Axes) -> None:
        spread = codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
        _points(axes, spread, found.to_numpy(), title, literal(values.name))
        _intervals(axes, np.arange(len(names)), _means(found.to_numpy(), codes, prob), prob)
        axes.set_xticks(range(len(names)), [literal(name) for name in names])

    return Panel(draw)


def _scatter(found: Floats, places: pd.Series, most: int, prob: float, title: str, axes: Axes) -> None:
    codes, distinct = pd.factorize(places, sort=True)
    if len(distinct) > (count := int(np.clip(len(found) // _PER_STRETCH, 1, most))):
        # About equal numbers in each stretch, with ties kept together.
        sizes = np.bincount(codes)
        codes = np.unique((sizes.cumsum() - sizes) * count // len(found), return_inverse=True)[1][codes]
    spread = places.array
    if places.dtype.kind != "M" and 1 < len(distinct) <= _MOST_LEVELS:
        spread = places.to_numpy() + np.diff(distinct).min() * np.random.default_rng(0).uniform(
            -0.15, 0.15, len(found)
        )
    _points(axes, spread, found, title, literal(places.name))
    _intervals(axes, places.groupby(codes).mean(), _means(found, codes, prob), prob)
    whole_ticks(axes, places)


def _points(axes: Axes, places: Any, found: Floats, title: str, label: str) -> None:
    shown = np.sort(np.random.default_rng(0).choice(len(found), min(len(found), _MOST_POINTS), replace=False))
    # A sample would miss the very rows that the plot is for.
    shown = np.union1d(shown, np.argsort(np.abs(found))[-10:])
    many = len(shown) > MOST_VECTORS
    style: Any = {"color": GREY, "alpha": 0.35 if many else 0.6, "linewidths": 0, "rasterized": many}
    axes.scatter(places[shown], found[shown], 5 if many else 11, **style)
    axes.axhline(0, color=INK, linewidth=0.6, linestyle="--")
    reach = np.clip(1.05 * np.abs(found).max(), 3, np.maximum(_FARTHEST, np.quantile(np.abs(found), 0.98)))
    sample = f"; {len(shown):,} of {len(found):,} shown" * (len(shown) < len(found))
    axes.set(title=title, xlabel=label, ylabel=f"Residual{sample}", ylim=(-reach, 1.25 * reach))
    mark_beyond(axes, places[shown], found[shown])


def _means(found: Floats, groups: Ints, prob: float) -> pd.DataFrame:
    """Each group's mean, with the interval that it has if residuals are independent standard normals."""
    sizes = np.bincount(groups)
    mean, half = np.bincount(groups, found) / sizes, ndtri(levels(prob)[2]) / np.sqrt(sizes)
    return pd.DataFrame({"mean": mean, "q_low": mean - half, "q_high": mean + half})


def _intervals(axes: Axes, places: Any, means: pd.DataFrame, prob: float) -> None:
    colours = np.where((means["q_low"] > 0) | (means["q_high"] < 0), RED, BLUE).tolist()
    axes.vlines(places, means["q_low"], means["q_high"], colors=colours, linewidth=1.1)
    axes.scatter(places, means["mean"], s=12, c=colours, linewidths=0, zorder=3)
    key = f"Means, with {level(prob)} intervals; red ones exclude 0"
    axes.annotate(key, (0.02, 0.98), xycoords="axes fraction", va="top", fontsize=8, in_layout=False)


def _by_region(found: pd.Series, regions: pd.Series, ids: tuple[str, ...]) -> pd.Series:
    """The sum of each region's residuals over the root of their number."""
    places = match_ids(ids, regions.to_numpy()[found.index], str(regions.name))
    sums, sizes = np.bincount(places, found, len(ids)), np.bincount(places, minlength=len(ids))
    return pd.Series(sums / np.sqrt(np.where(sizes, sizes, np.nan)), ids)


def _map_panel(found: pd.Series, regions: pd.Series, outlines: Outlines) -> Panel:
    values = _by_region(found, regions, outlines.ids)
    scale = maps.effect_scale(values.to_numpy(), "Residual of the region")
    return maps.map_panel(values, outlines, scale, f"Residuals by {literal(regions.name)}")


def _region_panel(found: pd.Series, regions: pd.Series, graph: Graph, outlines: Outlines | None) -> Panel:
    """A map, or without polygons Moran's plot of each region against its neighbours."""
    if outlines is not None:
        return _map_panel(found, regions, outlines)
    own = _by_region(found, regions, graph.ids)
    counts = graph.adjacency @ own.notna().to_numpy()
    around = graph.adjacency @ own.fillna(0).to_numpy() / np.where(counts, counts, np.nan)

    def draw(axes: Axes) -> None:
        many = len(own) > MOST_VECTORS
        axes.scatter(own, around, 5 if many else 11, color=BLUE, alpha=0.6, linewidths=0, rasterized=many)
        for line in (axes.axhline, axes.axvline):
            line(0, color=GREY, linewidth=0.6, linestyle="--")
        axes.set(title=f"Residuals by {literal(regions.name)}", xlabel="Residual of the region")
        axes.set_ylabel("Mean of its neighbours'")

    return Panel(draw)
