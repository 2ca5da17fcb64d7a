"""Values by region, or by region and time, on the regions' outlines."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from gcstan.arrays import Floats
from gcstan.errors import DataError, ModelError
from gcstan.inputs.graph import Outlines, match_ids, read_outlines
from gcstan.plots.canvas import Panel, literal, spelt
from gcstan.plots.intervals import MOST_NAMED
from gcstan.plots.scales import whole_ticks
from gcstan.results.neighbours import region_column
from gcstan.specification import Specification
from gcstan.terms.groups import GroupEffects
from gcstan.terms.mrf import MapTerm

_MOST_TIMES = 12
_MOST_VECTOR_POINTS = 5000
_NO_VALUE = "#bdbdbd"


class Scale(NamedTuple):
    """How values become colours."""

    norm: colors.Normalize
    label: str
    ticks: ticker.Locator | None = None
    extend: Literal["neither", "min", "max", "both"] = "neither"

    @property
    def colours(self) -> colors.Colormap:
        # Without the darkest ends, in which borders vanish.
        shades = matplotlib.colormaps["RdBu_r"](np.linspace(0.05, 0.95, 256))
        return colors.ListedColormap(shades).with_extremes(bad=_NO_VALUE)


def effect_scale(values: Floats, label: str) -> Scale:
    """White at zero, and equally dark at equal distances on either side."""
    reach, extend = _reach(values)
    return Scale(colors.Normalize(-reach, reach), label, extend=extend)


def ratio_scale(values: Floats, label: str) -> Scale:
    """White at one, and equally dark at a ratio and at its inverse."""
    reach, extend = _reach(np.log(values))
    ticks: ticker.Locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    if reach > 0.3:
        rounded = np.outer(10.0 ** np.arange(-9, 9), [1, 1.2, 1.5, 2, 3, 5, 7, 8]).ravel()
        rounded = rounded[np.abs(np.log(rounded)) <= reach]
        nearest = np.abs(np.log(rounded)[:, None] - reach * np.linspace(-1, 1, 5)).argmin(axis=0)
        ticks = ticker.FixedLocator(np.unique(rounded[nearest]).tolist())
    return Scale(colors.LogNorm(np.exp(-reach), np.exp(reach)), label, ticks, extend)


def probability_scale(label: str) -> Scale:
    """In the classes at which exceedance is usually read."""
    edges = [0, 0.05, 0.2, 0.8, 0.95, 1]
    norm = colors.BoundaryNorm(edges, 256, clip=True)
    return Scale(norm, label, ticker.FixedLocator(edges))


def _reach(values: Floats) -> tuple[float, Literal["neither", "min", "max", "both"]]:
    """One region in two hundred may lie off the scale, so that it does not bleach the others."""
    reach = max(float(np.nanquantile(np.abs(values), 0.995, method="higher")), 1e-9)
    below, above = np.nanmin(values) < -reach, np.nanmax(values) > reach
    return reach, "both" if below and above else "min" if below else "max" if above else "neither"


def colour_bar(axes: Axes, scale: Scale, *, width: float = 0.04) -> None:
    beside = axes.inset_axes((1.03, 0.15, width, 0.7))
    mappable = ScalarMappable(scale.norm, scale.colours)
    bar = axes.figure.colorbar(mappable, beside, ticks=scale.ticks, extend=scale.extend, format="{x:g}")
    bar.set_label(scale.label)
    bar.minorticks_off()
    beside.tick_params(labelsize=8, width=0.6, length=2)


def outlines_by_term(spec: Specification, shapes: Any) -> dict[str, Outlines]:
    """The polygons that each term is drawn on: ``shapes`` if it has them, or else those of the term's graph.

    ``shapes`` is one source of polygons, or a dict of them by column. A group term's column may be named too.
    """
    found = {
        term.label: term.graph.outlines
        for term in spec.terms
        if isinstance(term, MapTerm) and term.graph.outlines is not None
    }
    if shapes is None or (isinstance(shapes, Mapping) and not shapes):
        return found
    for column, source in (by_column(shapes) or {shapes_column(spec): shapes}).items():
        users = {
            label: ids for label, (own, ids) in (_regions(spec) | _groups(spec)).items() if own == column
        }
        if not users:
            raise ModelError(f"There are shapes for {column!r}, but no map or group term has that column.")
        outlines = read_outlines(source, hint=column)
        for label, ids in users.items():
            try:
                match_ids(outlines.ids, ids, column)
            except DataError as error:
                raise DataError(f"The shapes do not cover {label}. {error}") from None
            found[label] = outlines
    return found


def region_columns(spec: Specification) -> dict[str, str]:
    """The column of each term that could be drawn on a map, by its label."""
    return {label: column for label, (column, _) in (_regions(spec) | _groups(spec)).items()}


def by_column(shapes: Any) -> Mapping[str, Any]:
    """The sources of polygons by column; none if ``shapes`` is itself a source."""
    return shapes if isinstance(shapes, Mapping) and shapes.get("type") != "FeatureCollection" else {}


def shapes_column(spec: Specification) -> str:
    return region_column(spec, "Say what the shapes show: shapes={COLUMN: FILE} (--shapes COLUMN=FILE).")


def _regions(spec: Specification) -> dict[str, tuple[str, tuple[str, ...]]]:
    return {term.label: (term.column, term.graph.ids) for term in spec.terms if isinstance(term, MapTerm)}


def _groups(spec: Specification) -> dict[str, tuple[str, tuple[str, ...]]]:
    groups = (term for term in spec.terms if isinstance(term, GroupEffects) and len(term.factors) == 1)
    return {term.label: (term.factors[0], term.levels[0]) for term in groups}


def region_panel(
    values: pd.Series, outlines: Outlines | None, scale: Scale, title: str, *, named: bool
) -> Panel | None:
    """Values by region, or by region and time. None if they have neither times nor polygons to lie on."""
    if values.index.nlevels == 1:
        return None if outlines is None else map_panel(values, outlines, scale, title)
    table = values.unstack()
    if outlines is None:
        return Panel(partial(_cells, table, scale, title, named), 4.6 if len(table) > 20 else 3.1, wide=True)
    return _small_maps(table, outlines, scale, title)


def map_panel(values: pd.Series, outlines: Outlines, scale: Scale, title: str) -> Panel:
    """Joined by id. A polygon without a value is grey."""
    points = _projected(outlines)
    width, height = np.ptp(points, axis=0)

    def draw(axes: Axes) -> None:
        _fill(axes, values, outlines, points, scale, copies=1)
        _frame(axes, title)
        colour_bar(axes, scale)

    return Panel(draw, float(np.clip(0.4 + 3.5 * height / width, 2.4, 4.6)))


def _small_maps(table: pd.DataFrame, outlines: Outlines, scale: Scale, title: str) -> Panel:
    """Regions × times, as a map for each of some evenly spaced times."""
    shown = np.unique(np.linspace(0, table.shape[1] - 1, _MOST_TIMES).round().astype(int))
    if len(shown) < table.shape[1]:
        title += f", {len(shown)} of {table.shape[1]} times"
    points = _projected(outlines)
    extent = np.ptp(points, axis=0)
    rows = -(-len(shown) // (4 if extent[1] > 0.6 * extent[0] else 3))
    columns = -(-len(shown) // rows)
    step = extent * 1.05 + (0, 0.03 * columns * extent[0])

    def draw(axes: Axes) -> None:
        for place, time in enumerate(table.columns[shown]):
            corner = step * (place % columns, -(place // columns))
            _fill(axes, table[time], outlines, points + corner, scale, copies=len(shown))
            across, up = corner + extent * (0.5, 1.01)
            axes.text(across, up, literal(spelt(time), 24), ha="center", va="bottom", fontsize=8)
        axes.update_datalim([(0, step[1])])
        _frame(axes, title)
        colour_bar(axes, scale, width=0.02)

    return Panel(draw, float(np.clip(0.5 + 7.6 * rows * step[1] / (columns * step[0]), 2.4, 9)), wide=True)


def _projected(outlines: Outlines) -> Floats:
    """With the corner at the origin, and a degree of longitude as long as it is at the middle latitude."""
    points = np.array(outlines.points, dtype=float)
    if outlines.geographic:
        across_date_line = points[:, 0] % 360
        if np.ptp(across_date_line) < min(180, np.ptp(points[:, 0]) - 1):
            points[:, 0] = across_date_line
        points[:, 0] *= np.cos(np.radians((points[:, 1].min() + points[:, 1].max()) / 2))
    return np.asarray(points - points.min(axis=0))


def _paths(outlines: Outlines, points: Floats) -> list[Path]:
    """One for each id, with all its rings. Holes run clockwise, so they stay empty."""
    codes = np.full(len(points), Path.LINETO)
    codes[outlines.starts[:-1]], codes[outlines.starts[1:] - 1] = Path.MOVETO, Path.CLOSEPOLY
    owners = np.repeat(outlines.regions, np.diff(outlines.starts))
    ends = np.cumsum(np.bincount(owners, minlength=len(outlines.ids)))
    return [Path(points[own], codes[own]) for own in np.split(np.argsort(owners, kind="stable"), ends[:-1])]


def _fill(
    axes: Axes, values: pd.Series, outlines: Outlines, points: Floats, scale: Scale, *, copies: int
) -> None:
    crowding = len(outlines.ids) * copies
    regions = PathCollection(
        _paths(outlines, points),
        array=np.ma.masked_invalid(values.reindex(outlines.ids).to_numpy(dtype=float)),
        cmap=scale.colours,
        norm=scale.norm,
        edgecolors="#555555" if crowding < 3000 else "face",
        linewidths=float(np.clip(4 / np.sqrt(crowding), 0.1, 0.4)),
        rasterized=len(points) * copies > _MOST_VECTOR_POINTS,
        in_layout=False,
    )
    axes.add_collection(regions, autolim=False)
    axes.update_datalim([points.min(axis=0), points.max(axis=0)])


def _frame(axes: Axes, title: str) -> None:
    axes.margins(0.01)
    # The axes keep their place, so that the layout can leave room for the colour bar.
    axes.set(title=title, aspect="equal", adjustable="datalim")
    axes.set_axis_off()


def by_trend(table: pd.DataFrame) -> pd.DataFrame:
    """Regions × times, from the region that falls most to the one that rises most."""
    filled = table.sub(table.mean(axis=1), axis=0).fillna(0).to_numpy()
    return table.iloc[np.argsort(filled @ np.linspace(-1, 1, table.shape[1]), kind="stable")]


def _cells(table: pd.DataFrame, scale: Scale, title: str, named: bool, axes: Axes) -> None:
    """Regions are ordered by their trend, so that those that rise lie together."""
    table, rows = by_trend(table), np.arange(len(table))
    if table.columns.dtype.kind not in "iufM":
        table = table.rename(columns=literal)
    cells = np.ma.masked_invalid(table.to_numpy(dtype=float))
    axes.pcolormesh(table.columns, rows, cells, cmap=scale.colours, norm=scale.norm, rasterized=True)
    ticks = rows if named and len(rows) <= MOST_NAMED * 3 // 4 else np.array([], int)
    axes.set_yticks(ticks, [literal(name) for name in table.index[ticks]])
    whole_ticks(axes, table.columns)
    ylabel = f"{literal(table.index.name)}, from falling to rising"
    axes.set(title=title, xlabel=literal(table.columns.name), ylabel=ylabel)
    colour_bar(axes, scale, width=0.02)
