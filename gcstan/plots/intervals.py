"""Estimates with their intervals, one beside another."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gcstan.arrays import Mask
from gcstan.plots.canvas import BLUE, GREY, RED, Panel, literal

MOST_NAMED = 40
# More marks than this are stored as an image within a PDF or SVG, to keep the file small.
MOST_VECTORS = 500
_EXTREMES, _LONGEST_EXTREME = 3, 18


def level(prob: float) -> str:
    return f"{100 * prob:g}%"


def bounds(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The two ends of an estimate table's intervals, whatever their probability."""
    quantiles = table.filter(regex="^q")
    return quantiles.iloc[:, 0], quantiles.iloc[:, -1]


def named_intervals(axes: Axes, table: pd.DataFrame, marked: Mask, reference: float = 0) -> None:
    """One labelled line for each row, from the top. Marked rows are filled, and coloured by their side."""
    places, colours = np.arange(len(table)), _colours(table, marked, reference)
    axes.axvline(reference, color=GREY, linewidth=0.6, linestyle="--")
    axes.hlines(places, *bounds(table), colors=colours, linewidth=1.3)
    faces = np.where(marked, colours, "white")
    axes.scatter(table["mean"], places, s=20, facecolors=faces, edgecolors=colours, zorder=3)
    axes.set_yticks(places, [literal(name) for name in table.index])
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)
    axes.spines["left"].set_visible(False)


def list_height(rows: int) -> float:
    return max(1.8, 1.0 + 0.17 * rows)


def clear_of(table: pd.DataFrame, reference: float = 0) -> Mask:
    low, high = bounds(table)
    return np.asarray((low > reference) | (high < reference))


def band(axes: Axes, table: pd.DataFrame, colour: Any = BLUE, label: str | None = None) -> None:
    """A curve of the means along the table's index, within its intervals."""
    points = table.index
    style: Any = {"color": colour, "alpha": 0.18, "linewidth": 0, "rasterized": len(points) > MOST_VECTORS}
    axes.fill_between(points, *bounds(table), **style)
    axes.plot(points, table["mean"], color=colour, linewidth=1.6 if len(points) < 200 else 0.7, label=label)


def ranked_panel(
    table: pd.DataFrame, title: str, label: str, *, reference: float = 0, named: bool = True
) -> Panel:
    """Levels or regions in the order of their means. If there are many, only the extremes are named."""
    ranked = table.dropna(subset="mean").sort_values("mean", kind="stable")
    if len(ranked) > MOST_NAMED or not named:
        return Panel(partial(_caterpillar, ranked, title, label, reference, named))

    def draw(axes: Axes) -> None:
        named_intervals(axes, ranked[::-1], clear_of(ranked[::-1], reference), reference)
        axes.set(title=title, xlabel=label)

    return Panel(draw, list_height(len(ranked)))


def _caterpillar(
    ranked: pd.DataFrame, title: str, label: str, reference: float, named: bool, axes: Axes
) -> None:
    ranks, many = np.arange(1, len(ranked) + 1), len(ranked) > MOST_VECTORS
    colours = _colours(ranked, clear_of(ranked, reference), reference)
    width = float(np.clip(130 / len(ranked), 0.3, 1.3))
    axes.vlines(ranks, *bounds(ranked), colors=colours, linewidth=width, alpha=0.6, rasterized=many)
    axes.scatter(ranks, ranked["mean"], s=2 + 5 * width, c=colours, linewidths=0, zorder=3, rasterized=many)
    axes.axhline(reference, color=GREY, linewidth=0.6, linestyle="--")
    axes.set(title=title, ylabel=label, xlabel=f"Rank of {literal(ranked.index.name)}")
    axes.margins(x=0.02, y=0.1)
    axes.locator_params(axis="x", integer=True)
    if not named:
        return
    for heading, names, place, side in (
        ("Highest", ranked.index[: -_EXTREMES - 1 : -1], (0.02, 0.98), {"ha": "left", "va": "top"}),
        ("Lowest", ranked.index[:_EXTREMES], (0.98, 0.02), {"ha": "right", "va": "bottom"}),
    ):
        text = f"{heading}: {', '.join(literal(name, _LONGEST_EXTREME) for name in names)}"
        axes.annotate(text, place, xycoords="axes fraction", fontsize=8, in_layout=False, **side)  # type: ignore[arg-type]


def slopes_panel(table: pd.DataFrame, marked: Mask, title: str, label: str, *, key: str = "") -> Panel:
    """Slopes in the model's order. Of very many, those that are marked or furthest from zero are kept."""
    kept = strongest(table, marked)
    if len(kept) < len(table):
        title += f"; the {len(kept)} clearest"

    def draw(axes: Axes) -> None:
        named_intervals(axes, table.iloc[kept], marked[kept])
        axes.set(title=title, xlabel=label)
        if key:
            handles = [Line2D([], [], color=GREY, marker="o", mfc=face) for face in (GREY, "white")]
            axes.figure.legend(handles, [key, "Not selected"], loc="outside lower center", ncols=2)

    return Panel(draw, list_height(len(kept)) + 0.3 * bool(key))


def strongest(table: pd.DataFrame, marked: Mask) -> list[int]:
    order = np.lexsort((-(table["mean"] / table["sd"]).abs().to_numpy(), ~marked))
    return sorted(order[:MOST_NAMED].tolist())


def _colours(table: pd.DataFrame, marked: Mask, reference: float) -> list[str]:
    return list(np.where(marked, np.where(table["mean"] > reference, RED, BLUE), GREY))
