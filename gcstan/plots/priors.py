"""What the priors do: each beside its posterior, the estimates under other priors, and the slopes kept."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.families.registry import PARAMETERS
from gcstan.plots.canvas import BLUE, GREY, INK, PALE, SERIES, Panel, Target, assemble, literal
from gcstan.plots.chains import chosen
from gcstan.plots.intervals import slopes_panel, strongest
from gcstan.priors.base import Hyperparameter
from gcstan.priors.grid import Choices
from gcstan.results import tables
from gcstan.results.posterior import Posterior
from gcstan.results.rows import labelled_values
from gcstan.results.summary import parameter_draws
from gcstan.results.tables import PROB, pooled

_MOST_PARAMETERS = 5
_MOST_COMBINATIONS = 120
_HYPERPARAMETER = re.compile("|".join([*PARAMETERS, r"(\w+:)?(sd|mix|rho)\(.*\)"]), re.DOTALL)
_BARS = 30
_LONG_DECIMAL = re.compile(r"\d+\.\d{4,}(e[-+]?\d+)?")


def plot_priors(fit: Posterior, *, ax: Target = None) -> Figure:
    """The prior and the posterior of α and of each term's hyperparameters, on the scale of the prior."""
    spec = fit.specification
    if not spec.hyperparameters:
        raise ModelError("The model has no dispersion and no scale, so there is no such prior to plot.")
    values = labelled_values(spec, fit.draws.hyperparameters)
    reported, panels = parameter_draws(spec, fit.draws), []
    for each in spec.hyperparameters:
        draws = values[each.label]
        as_reported = each.label in reported and np.allclose(draws, reported[each.label])
        label = literal(each.label) + ("" if as_reported else ", standardised")
        panels.append(Panel(partial(_densities, each, pooled(draws), label), 2.4))
    return assemble(panels, ax, columns=2 if len(panels) in (2, 4) else 3, width=3.2)


def rounded_prior(spelling: str) -> str:
    return _LONG_DECIMAL.sub(lambda found: f"{float(found[0]):.4g}", spelling)


def _densities(hyperparameter: Hyperparameter, draws: Floats, label: str, axes: Axes) -> None:
    prior, (low, high) = hyperparameter.prior, np.quantile(draws, [0.001, 0.995])
    # The simplest model stays in view: Poisson for α, and no effect for a scale.
    ends = (hyperparameter.default or prior).support
    if hyperparameter.role == "alpha":
        ends = min(0.8 * low, 0.9), max(1.15 * high, 1.1)
    low, high = ends[0], ends[1] if np.isfinite(ends[1]) else 1.25 * high
    grid = np.linspace(low, high, 402)[1:-1]
    before = prior.pdf(grid)
    axes.plot(grid, before, color=INK, linewidth=1, linestyle="--", label="Prior")
    # A prior's spike at zero must not flatten the posterior.
    top = float(np.quantile(before, 0.9))
    counts, edges = np.histogram(draws, _BARS, tuple(np.clip([low, high], draws.min(), draws.max())))
    if np.ptp(draws) > 0:
        density = counts / np.diff(edges) / len(draws)
        style: Any = {"facecolor": (BLUE, 0.18), "edgecolor": BLUE, "linewidth": 1}
        axes.stairs(density, edges, fill=True, label="Posterior", **style)
        top = max(top, density.max())
    if hyperparameter.role == "alpha":
        axes.axvline(1, color=GREY, linewidth=0.8, linestyle=":", label="Poisson")
    axes.set(xlim=(low, high), ylim=(0, 1.3 * top), xlabel=label, ylabel="Density")
    axes.locator_params(nbins=5)
    axes.set_title(literal(rounded_prior(repr(prior))), fontsize=9)
    axes.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1.4, fontsize=7, borderpad=0)


def plot_sensitivity(
    fit: Posterior,
    *,
    priors: Choices | None = None,
    parameters: str | Sequence[str] | None = None,
    prob: float = PROB,
) -> Figure:
    """`Fit.sensitivity` as a figure."""
    chosen(parameters, list(fit.summary().index))
    return sensitivity_figure(fit.sensitivity(priors, prob=prob), parameters=parameters, prob=prob)


def sensitivity_figure(
    table: pd.DataFrame, *, parameters: str | Sequence[str] | None = None, prob: float = PROB
) -> Figure:
    """Estimates and WAIC under each combination of priors. By default, hyperparameters come before slopes.

    The last prior that varies gives the colour, and the others the rows.
    """
    if len(table) > _MOST_COMBINATIONS:
        raise ModelError(f"A figure holds {_MOST_COMBINATIONS} combinations of priors, not {len(table):,}.")
    _, _, low, _, high = tables.columns(prob)
    known = [name for name in table.columns if f"{name}.{high}" in table.columns]
    ranked = sorted(known, key=lambda name: (not _HYPERPARAMETER.fullmatch(name), name == "Intercept"))
    labels = chosen(parameters, known) or ranked[:_MOST_PARAMETERS]
    priors = table.index.to_frame(index=False)
    varied = priors.loc[:, priors.nunique() > 1] if len(priors.drop_duplicates()) > 1 else priors.iloc[:, :1]
    coloured = varied.shape[1] > 1 and varied.iloc[:, -1].nunique() <= len(SERIES)
    by_row = varied.iloc[:, :-1] if coloured else varied
    rows, row_names = pd.factorize(by_row.map(rounded_prior).map(literal).agg("\n".join, axis=1))
    series, series_names = pd.factorize(varied.iloc[:, -1] if coloured else pd.Series([""] * len(table)))
    places = rows + 0.75 * ((series + 0.5) / len(series_names) - 0.5)
    colours, doubtful = np.array(SERIES)[series], (table["problems"] != "").to_numpy()
    columns = min(len(labels) + 1, 3 if len(labels) > 3 else 4)

    def draw(place: int, label: str, axes: Axes) -> None:
        if label in labels:
            axes.hlines(
                places, table[f"{label}.{low}"], table[f"{label}.{high}"], colors=colours, linewidth=1
            )
        faces = np.where(doubtful, "white", colours)
        axes.scatter(table[label], places, s=12, facecolors=faces, edgecolors=colours, zorder=3)
        axes.set_yticks(range(len(row_names)), list(row_names))
        axes.set_yticks(np.arange(len(row_names) - 1) + 0.5, minor=True)
        axes.grid(axis="y", which="minor", color=PALE, linewidth=0.5)
        axes.tick_params(axis="y", which="both", length=0, labelleft=place % columns == 0)
        axes.locator_params(axis="x", nbins=4)
        axes.set(ylim=(len(row_names) - 0.5, -0.5), title=literal(label) if label in labels else "WAIC")
        if place % columns == 0:
            axes.set_ylabel(literal(", ".join(by_row.columns)))

    height = 0.9 + len(row_names) * max(0.08 * len(series_names), 0.1 + 0.15 * by_row.shape[1])
    panels = [Panel(partial(draw, place, label), height) for place, label in enumerate([*labels, "waic"])]
    figure = assemble(panels, columns=columns, width=(1.6 + 2.3 * columns) / columns)
    keys = [
        (Line2D([], [], color=c, marker="o", ms=3.5), n)
        for c, n in zip(SERIES, series_names, strict=False)
        if n
    ]
    if doubtful.any():
        keys.append((Line2D([], [], color=GREY, marker="o", ms=3.5, mfc="white"), "Not to be trusted"))
    if keys:
        figure.set_figheight(figure.get_figheight() + 0.6)
        figure.legend(
            [handle for handle, _ in keys],
            [literal(rounded_prior(name)) for _, name in keys],
            title=literal(varied.columns[-1]) if coloured else None,
            loc="outside lower center",
            ncols=min(columns, 3),
            frameon=False,
            fontsize=8,
            title_fontsize=9,
        )
    return figure


def plot_selection(fit: Posterior, *, rule: str = "interval", prob: float = PROB) -> Figure:
    """`Fit.selection` as a figure."""
    return selection_figure(fit.selection(rule=rule, prob=prob))


def selection_figure(table: pd.DataFrame) -> Figure:
    """The slopes with their intervals, filled where selected, and under a shrinkage prior their shrinkage."""
    selected = table["selected"].to_numpy()
    title, key = f"{selected.sum():,} of {len(table):,} slopes selected", table.attrs["rule"]
    slopes = slopes_panel(table, selected, title, "Effect of one unit on the predictor", key=key)
    shrinkage = table["shrinkage"].iloc[strongest(table, selected)]
    if shrinkage.isna().all():
        return assemble([slopes], width=6.5)

    def draw(axes: Axes) -> None:
        axes.barh(range(len(shrinkage)), shrinkage, 0.6, color=PALE)
        axes.axvline(0.5, color=GREY, linewidth=0.6, linestyle="--")
        axes.set(xlim=(0, 1), ylim=axes.figure.axes[0].get_ylim(), yticks=[])
        axes.set(title="Shrinkage", xlabel="0 leaves a slope alone, 1 removes it")

    return assemble([slopes, Panel(draw, slopes.height)], width=3.8)
