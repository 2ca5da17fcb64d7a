"""Axes on which counts, ratios and whole numbers read well."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from gcstan.arrays import Floats
from gcstan.plots.canvas import RED

type Side = Literal["x", "y"]


def root_scale(axes: Axes, side: Side, top: float, *, below: float = 0) -> None:
    def root(values: Floats) -> Floats:
        return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))

    getattr(axes, f"set_{side}scale")("function", functions=(root, lambda values: values * np.abs(values)))
    # Round numbers, about evenly spaced on this scale.
    ticks = [0.0]
    for tick in np.outer(10.0 ** np.arange(18), [1, 2, 5]).ravel():
        if tick <= top and np.sqrt(tick) - np.sqrt(ticks[-1]) > np.sqrt(top) / 12:
            ticks.append(tick)
    axes.set(**{f"{side}ticks": ticks, f"{side}lim": (-below * top, top)})


def log_scale(axes: Axes, side: Side) -> None:
    """With plain numbers as ticks. It reads the axis's limits, so it comes after the drawing."""
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1.2 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=steps) if decades > 0.6 else ticker.MaxNLocator(6))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_locator(ticker.NullLocator())


def mark_beyond(axes: Axes, places: Any, values: Floats) -> None:
    """Values above or below the limits show as arrowheads on the edge, so that none goes unseen."""
    low, high = axes.get_ylim()
    for beyond, edge, marker in ((values > high, high, "^"), (values < low, low, "v")):
        if beyond.any():
            style: Any = {
                "marker": marker,
                "color": RED,
                "linewidths": 0,
                "clip_on": False,
                "in_layout": False,
            }
            axes.scatter(places[beyond], np.full(beyond.sum(), edge), 18, **style)


def whole_ticks(axes: Axes, values: pd.Index | pd.Series) -> None:
    """No tick between two years, if that is what lies across."""
    if pd.api.types.is_integer_dtype(values):
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
