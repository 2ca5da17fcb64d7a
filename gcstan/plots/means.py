"""The expected count along a column, over the data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gcstan.arrays import Floats, Ints
from gcstan.errors import ModelError, some
from gcstan.expressions.expression import as_labels
from gcstan.plots.canvas import GREY, Panel, Target, assemble, legend_beside, literal, series, spelt
from gcstan.plots.intervals import MOST_NAMED, MOST_VECTORS, band, bounds, level, ranked_panel
from gcstan.plots.scales import mark_beyond, root_scale, whole_ticks
from gcstan.results.covariates import linear_variables
from gcstan.results.means import At
from gcstan.results.posterior import Posterior
from gcstan.results.settings import require_predictors, typed_values
from gcstan.results.subgroups import listed
from gcstan.results.tables import PROB
from gcstan.specification import Specification
from gcstan.terms.groups import GroupEffects
from gcstan.terms.mrf import MapTerm

_EVEN_POINTS, _QUANTILE_POINTS, _MOST_TIMES, _MOST_POINTS, _MOST_CURVES = 60, 20, 400, 2000, 30
# Up to so many distinct values, the points of different curves are set a little apart.
_FEW_VALUES = 15
# The share of the counts that may lie off the scale. Beyond this multiple of the mean, it is the root's.
_OUTLIERS, _SKEWED = 0.002, 6


class _Points(NamedTuple):
    places: pd.Series
    counts: Floats
    # The curve that each belongs to, or −1.
    curves: Ints
    weights: Floats
    censored: Any


def plot_means(
    fit: Posterior,
    *,
    column: str | None = None,
    by: str | None = None,
    at: At | None = None,
    per: float | None = None,
    exclude: str | list[str] | tuple[str, ...] = (),
    groups: str = "own",
    points: bool = True,
    prob: float = PROB,
    ax: Target = None,
) -> Figure:
    """`Fit.means` along a column, with a curve for each level of ``by``, over the counts."""
    if column is None:
        raise ModelError("Name the column to draw the means along, as in plot('dose') or with column=.")
    panel = means_panel(
        fit, column, by, at, per=per, exclude=exclude, groups=groups, points=points, prob=prob
    )
    return assemble([panel], ax, width=5.4 if by is None else 6.5)


def means_panel(
    fit: Posterior, column: str, by: Any, at: At | None = None, *, points: bool = True, **options: Any
) -> Panel:
    spec, per, prob = fit.specification, options.get("per"), options.get("prob", PROB)
    require_predictors(spec, [column])
    if not isinstance(at := {} if at is None else at, Mapping):
        raise ModelError(f"at must be a dict of values by column, such as {{'dose': [0, 1]}}, not {at!r}.")
    discrete = is_discrete(spec, column)
    grid = {} if discrete or column in at else {column: _grid(spec, column)}
    table = fit.means(column, by, {**at, **grid}, **options)
    other, curves = _curves(table)
    seen, scaled = _points(spec, column, listed(by), other, list(curves), at, per)
    label = literal(spec.formulas["mean"].partition("~")[0].partition("|")[0].strip())
    label += f" per {per:,.10g}" if per is not None else ", at the mean exposure" * scaled
    marks = "intervals" if discrete else "band" if other is None else "bands"
    title = f"Expected count{_fixed(at, table)}, with {level(prob)} {marks}"
    if discrete and other is None and len(table) > MOST_NAMED:
        return ranked_panel(table, title, label, reference=float(table["mean"].mean()))
    colours = series(len(curves), ordered=all(isinstance(key, float | int | np.number) for key in curves))

    def draw(axes: Axes) -> None:
        if discrete:
            places = _draw_levels(axes, list(curves.values()), colours, seen, table.index.unique(level=-1))
        else:
            places = _draw_curves(
                axes, list(curves.values()), colours, seen, trimmed=column not in at and other not in at
            )
        axes.set(title=title, xlabel=literal(column), ylabel=label)
        if points:
            _draw_points(axes, places, seen, colours)
            _limit(axes, table, seen.counts)
            mark_beyond(axes, places, seen.counts)
        if other is not None:
            keys = [Line2D([], [], color=colour, linewidth=1.6) for colour in colours]
            legend_beside(axes, keys, map(spelt, curves), literal(other))

    return Panel(draw, 3.7)


def _curves(table: pd.DataFrame) -> tuple[Any, dict[Any, pd.DataFrame]]:
    """The column that tells the curves apart, if any, and the means for each of its values."""
    *others, _ = table.index.names
    if not others:
        return None, {None: table}
    if len(others) > 1:
        raise ModelError(f"Curves differ in one column, not in {some(others)}. Fix the others with at=.")
    if (count := len(table.index.unique(level=0))) > _MOST_CURVES:
        raise ModelError(f"A plot holds {_MOST_CURVES} curves, not {count:,}. Choose some with at=.")
    return others[0], {key: own.droplevel(0) for key, own in table.groupby(level=0, sort=False)}


def _fixed(at: At, table: pd.DataFrame) -> str:
    fixed = [literal(f"{name} = {spelt(own)}") for name, own in at.items() if name not in table.index.names]
    return f" at {', '.join(fixed)}" if fixed else ""


def is_discrete(spec: Specification, column: str) -> bool:
    values = spec.data[column]
    factor = any(v.levels is not None and v.expression.column == column for v in linear_variables(spec))
    ids = [own for term in spec.terms if isinstance(term, GroupEffects) for own in term.factors]
    ids += [term.column for term in spec.terms if isinstance(term, MapTerm)]
    return factor or column in ids or values.dtype.kind not in "iufM" or values.nunique() <= 2


def _grid(spec: Specification, column: str) -> pd.Series:
    """Even steps, and more where the data are dense. Dates and a process's times are those of the rows."""
    values = spec.data[column][~spec.empty]
    timelines = (getattr(term, "timeline", None) for term in spec.terms)
    if values.dtype.kind == "M" or any(own and column in own.axis.expression.columns for own in timelines):
        distinct = values.drop_duplicates().sort_values()
        return distinct.iloc[np.unique(np.linspace(0, len(distinct) - 1, _MOST_TIMES).round().astype(int))]
    even = np.linspace(values.min(), values.max(), _EVEN_POINTS)
    return pd.Series(
        np.union1d(even, np.quantile(values, np.linspace(0, 1, _QUANTILE_POINTS), method="nearest"))
    )


def _points(
    spec: Specification, column: str, by: list[Any], other: Any, keys: list[Any], at: At, per: float | None
) -> tuple[_Points, bool]:
    """The rows with a count, and whether the counts were scaled to the exposure of their curve."""
    kept, likelihood = ~spec.empty, spec.likelihood.take(~spec.empty)
    data, curves = spec.data[kept], np.zeros(len(likelihood.weights), int)
    if other is not None:
        values = pd.Series(np.asarray(by[0])[kept]) if by and not isinstance(by[0], str) else data[other]
        codes, distinct = pd.factorize(values)
        curves = pd.Index(as_labels(keys)).get_indexer(as_labels(distinct))[codes]
        if values.dtype.kind in "iuf" and (curves < 0).any():
            curves = np.abs(values.to_numpy()[:, None] - np.array(keys)).argmin(axis=1)
    exposure = target = np.exp(spec.offsets["mean"][kept])
    read = {name for offset in spec.predictors[0].linear.offsets for name in offset.columns}
    if per is not None:
        target = np.full(len(data), float(per))
    elif read and not read & {column, other}:
        fixed = {name: typed_values(spec, name, at[name]).iloc[0] for name in read & set(at)}
        target = np.exp(spec.predictors[0].linear.offset(data.assign(**fixed)))
        # A value of a covariate is set in all the rows, while a subgroup has its own.
        subgroups = (
            curves + 1 if other not in at and (other is None or len(distinct) == len(keys)) else 0 * curves
        )
        totals, weights = (np.bincount(subgroups, own * likelihood.weights) for own in (target, 1))
        target = totals[subgroups] / np.maximum(weights[subgroups], np.finfo(float).tiny)
    known = likelihood.observed & (likelihood.weights > 0)
    counts, scaled = likelihood.typical * target / exposure, not np.allclose(target, exposure)
    own = likelihood.take(known)
    return _Points(data[column][known], counts[known], curves[known], own.weights, own.censored), scaled


def _draw_levels(
    axes: Axes, curves: list[pd.DataFrame], colours: list[Any], seen: _Points, levels: pd.Index
) -> Any:
    """Each curve's means side by side at each level. Returns where the points go."""
    width = 0.7 / len(curves)
    shifts = width * (np.arange(len(curves)) - (len(curves) - 1) / 2)
    for table, colour, shift in zip(curves, colours, shifts, strict=True):
        places = levels.get_indexer(table.index) + shift
        axes.vlines(places, *bounds(table), color=colour, linewidth=1.6, zorder=4)
        axes.scatter(
            places,
            table["mean"],
            s=22 + 20 / len(curves),
            color=colour,
            edgecolors="white",
            linewidths=0.6,
            zorder=5,
        )
    step = -(-len(levels) // MOST_NAMED)
    axes.set_xticks(range(0, len(levels), step), [literal(spelt(name), 30) for name in levels[::step]])
    axes.set_xlim(-0.5, len(levels) - 0.5)
    own = levels.get_indexer(seen.places)
    spread = np.random.default_rng(0).uniform(-0.3, 0.3, len(own)) * width
    return np.where(own < 0, np.nan, own + shifts[seen.curves] + spread)


def _draw_curves(
    axes: Axes, curves: list[pd.DataFrame], colours: list[Any], seen: _Points, *, trimmed: bool
) -> Any:
    """With ``trimmed``, each reaches only as far as its own data. Returns where the points go."""
    for number, (table, colour) in enumerate(zip(curves, colours, strict=True)):
        table, own = table.sort_index(), seen.places[seen.curves == number]
        if trimmed and len(own):
            first, last = table.index.searchsorted(own.min(), "right"), table.index.searchsorted(own.max())
            table = table.iloc[max(first - 1, 0) : last + 1]
        band(axes, table, colour)
    whole_ticks(axes, seen.places)
    if seen.places.dtype.kind == "M" or len(distinct := np.unique(seen.places)) not in range(2, _FEW_VALUES):
        return seen.places.array
    # Equal counts at equal places would hide each other.
    apart = (seen.curves + np.random.default_rng(0).uniform(0.1, 0.9, len(seen.curves))) / len(curves) - 0.5
    return seen.places.to_numpy() + apart * min(0.4 * np.diff(distinct).min(), 0.06 * np.ptp(distinct))


def _draw_points(axes: Axes, places: Any, seen: _Points, colours: list[Any]) -> None:
    shown = np.random.default_rng(0).permutation(len(places))[:_MOST_POINTS]
    many = len(shown) > MOST_VECTORS // 2
    sizes = (5 if many else 12) * np.clip(np.sqrt(seen.weights / seen.weights.mean()), 0.4, 8)
    palette = to_rgba_array([*colours, GREY] if len(colours) > 1 else [GREY])
    for chosen, marker in ((shown[~seen.censored[shown]], "o"), (shown[seen.censored[shown]], "x")):
        if len(chosen):
            style: Any = {
                "marker": marker,
                "linewidths": 0.6 * (marker == "x"),
                "rasterized": many,
                "zorder": 0.5,
            }
            own = palette[seen.curves[chosen]]
            axes.scatter(
                places[chosen], seen.counts[chosen], sizes[chosen], own, alpha=0.35 if many else 0.55, **style
            )


def _limit(axes: Axes, table: pd.DataFrame, counts: Floats) -> None:
    """A few outliers or a wide band must not flatten the curves, nor must skewed counts."""
    values = np.concatenate([table["mean"].dropna(), counts])
    low, top = values.min(), max(table["mean"].max(), np.quantile(values, 1 - _OUTLIERS, method="higher"))
    if axes.get_ylim()[1] > top + (top - low) / 2 > top:
        axes.set_ylim(max(axes.get_ylim()[0], low - 0.1 * (top - low)), top + (top - low) / 4)
    if top > max(_SKEWED * table["mean"].median(), 10):
        root_scale(axes, "y", axes.get_ylim()[1], below=0.0004)
        axes.set_ylabel(f"{axes.get_ylabel()}, square-root scale")
