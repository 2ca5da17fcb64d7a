"""How well a fit reproduces its counts. No check holds a value for every draw and row of a large fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import bdtrik

from gcstan.arrays import Floats
from gcstan.families.likelihood import Likelihood
from gcstan.plots import chains
from gcstan.plots.canvas import BLUE, GREY, INK, PALE, RED, Panel, Target, assemble
from gcstan.plots.intervals import MOST_VECTORS, level
from gcstan.plots.scales import root_scale
from gcstan.results.criteria import MOST_REPEATED, observations, sampled_rows
from gcstan.results.posterior import Posterior
from gcstan.results.rows import RowDraws
from gcstan.results.tables import PROB, describe, levels

_MOST_POINTS = 2000
# Replicated counts behind a rootogram, and the fewest and most replicates of each observation.
_REPLICATED, _FEWEST_DRAWS, _MOST_DRAWS = 4_000_000, 80, 1000
_MOST_BARS = 60


class Frequencies(NamedTuple):
    """Bar i holds the counts from ``edges[i]`` up to the next edge. The outer two are open-ended."""

    edges: Floats
    observed: Floats
    # Censored observations, shared among the counts that they may be as the model expects.
    censored: Floats
    # Draws × bars.
    replicated: Floats


def plot_rootogram(fit: Posterior, *, prob: float = PROB, ax: Target = None) -> Figure:
    """How often each count occurs, in the data and in data simulated from the fit."""
    return assemble([rootogram_panel(fit, prob)], ax, width=6)


def plot_predicted(fit: Posterior, *, prob: float = PROB, ax: Target = None) -> Figure:
    """Each count against its expected value, with its predictive interval."""
    return assemble([predicted_panel(fit, prob)], ax)


def plot_pit(fit: Posterior, *, refit: bool = False, prob: float = PROB, ax: Target = None) -> Figure:
    """The leave-one-out PIT values: their histogram, and ArviZ's plot of their departure from uniform."""
    pit = fit.pit(refit=refit)
    return assemble([pit_panel(pit, prob), chains.uniformity_panel(pit.to_numpy())._replace(extra=True)], ax)


def frequencies(fit: Posterior, effort: float = 1) -> Frequencies:
    """``effort`` is the share of the usual observations and replicates to use."""
    likelihood, rng = fit.specification.likelihood, np.random.default_rng([fit.draws.seed, *b"rootogram"])
    copies = observations(likelihood)
    positions = sampled_rows(copies, int(effort * MOST_REPEATED), rng)
    # An observation weighs 1, unless its row's weight is a fraction.
    weights = likelihood.weights[positions] / copies[positions]
    most = int(np.clip(effort * _REPLICATED // len(positions), _FEWEST_DRAWS, _MOST_DRAWS))
    rows = RowDraws.fitted(fit.specification, fit.draws).thinned(most)
    edges = _edges(likelihood.take(positions))
    draws, bars = len(rows.coefficients), len(edges)

    def tally(counts: Floats, weights: Floats) -> Floats:
        cells = (
            np.maximum(np.searchsorted(edges, counts, "right") - 1, 0)
            + bars * np.arange(len(counts))[:, None]
        )
        each = np.broadcast_to(weights, counts.shape).ravel()
        return np.bincount(cells.ravel(), each, len(counts) * bars).reshape(-1, bars)

    replicated, censored, hidden = np.zeros((draws, bars)), np.zeros(bars), likelihood.censored[positions]
    for where, own, parameters in rows.chunks(positions):
        replicated += tally(own.rvs(parameters, rng), weights[where])
    for where, own, parameters in rows.chunks(positions[hidden]):
        within = own.within_range(own.censored)
        censored += tally(within.rvs(parameters, rng), weights[hidden][where]).mean(axis=0)
    observed = tally(likelihood.low[positions[~hidden]][None], weights[~hidden])[0]
    return Frequencies(edges, observed, censored, replicated)


def rootogram_panel(fit: Posterior, prob: float, effort: float = 1) -> Panel:
    edges, observed, censored, replicated = frequencies(fit, effort)
    likelihood, most = fit.specification.likelihood, int(effort * MOST_REPEATED)
    sampled = observations(likelihood).sum() > most
    step = edges[-1] - edges[-2]
    # Each bar is drawn equally wide, also that of the zeros beside wider classes.
    centres = edges[-1] + (step - 1) / 2 - step * np.arange(len(edges))[::-1]
    mean, _, low, _, high = describe(replicated, prob).T

    def draw(axes: Axes) -> None:
        axes.bar(centres, observed, 0.85 * step, color=PALE, label="Observed")
        if censored.any():
            style = {"facecolor": "white", "edgecolor": GREY, "hatch": "////", "linewidth": 0}
            axes.bar(centres, censored, 0.85 * step, observed, label="Censored, spread by the fit", **style)  # type: ignore[arg-type]
        axes.vlines(centres, low, high, color=BLUE, linewidth=1)
        axes.plot(
            centres, mean, "o", color=BLUE, markersize=3, label=f"Expected, with {level(prob)} interval"
        )
        root_scale(axes, "y", 1.5 * float(np.max([high, observed + censored])))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
        notes = [f"classes of {step:,.0f}"] * bool(step > 1)
        notes += [f"first bar: below {edges[1]:,.0f}"] * bool(likelihood.lb.min() < edges[0])
        notes += [f"last bar: {edges[-1]:,.0f} or more"] * bool(likelihood.ub.max() >= edges[-1] + step)
        axes.set_xlabel("Count" + (f" ({'; '.join(notes)})" if notes else ""))
        axes.set_xlim(centres[0] - 0.7 * step, centres[-1] + 0.7 * step)
        axes.set_ylabel("Frequency, square-root scale")
        axes.set_title("Rootogram" + f" of {most:,} sampled observations" * bool(sampled))
        axes.legend(loc="best")

    return Panel(draw, 3.5)


def predicted_panel(fit: Posterior, prob: float, effort: float = 1) -> Panel:
    likelihood, rng = fit.specification.likelihood, np.random.default_rng([fit.draws.seed, *b"predicted"])
    known = np.flatnonzero(likelihood.observed & (likelihood.weights > 0))
    positions = np.sort(rng.choice(known, min(len(known), _MOST_POINTS), replace=False))
    mean, low, high = np.empty((3, len(positions)))
    rows = RowDraws.fitted(fit.specification, fit.draws).thinned(
        int(np.clip(effort * _REPLICATED // len(positions), _FEWEST_DRAWS, _MOST_DRAWS))
    )
    for where, own, parameters in rows.chunks(positions):
        mean[where] = own.mean(parameters).mean(axis=0)
        low[where], high[where] = describe(own.rvs(parameters, rng), prob, discrete=True)[:, [2, 4]].T
    seen = likelihood.take(positions)
    inside, exact = (seen.high >= low) & (seen.low <= high), ~seen.censored
    right = 1.06 * float(mean.max())
    top = max(right, 1.06 * float(np.max([seen.low.max(), np.quantile(high, 0.99), 1])))
    many = len(positions) > MOST_VECTORS // 2

    def draw(axes: Axes) -> None:
        axes.vlines(
            mean,
            low,
            high,
            color="#e3e3e3",
            linewidth=1.5,
            rasterized=many,
            label=f"{level(prob)} predictive",
        )
        axes.plot([0, top], [0, top], color=GREY, linewidth=0.6, linestyle="--")
        if not exact.all():
            ends = (mean[~exact], seen.low[~exact], np.minimum(seen.high[~exact], top))
            axes.vlines(*ends, color=INK, alpha=0.4, linewidth=0.6, rasterized=many, label="Censored range")
        sizes = (7 if many else 13) * np.clip(np.sqrt(seen.weights / seen.weights.mean()), 0.4, 8)
        share = np.average(inside, weights=seen.weights)
        for chosen, colour, label in ((inside, BLUE, f"Inside ({share:.1%})"), (~inside, RED, "Outside")):
            at = chosen & exact
            style = {"color": colour, "alpha": 0.65, "linewidths": 0, "zorder": 3, "rasterized": many}
            axes.scatter(mean[at], seen.low[at], sizes[at], label=label, **style)  # type: ignore[arg-type]
        axes.set(xlim=(0, right), ylim=(-0.02 * top, top))
        axes.locator_params(axis="y", integer=True)
        skewed = top > 30 and np.median(mean) < right / 4
        if skewed:
            root_scale(axes, "x", right)
            root_scale(axes, "y", top, below=0.0004)
        scale = ", square-root scale" * bool(skewed)
        sample = f", {len(positions):,} sampled rows" * (len(positions) < len(known))
        axes.set(title=f"Observed against predicted{sample}")
        axes.set(xlabel=f"Expected count{scale}", ylabel=f"Observed count{scale}")
        axes.legend(loc="upper left", frameon=True, edgecolor="none")

    return Panel(draw, 3.8)


def pit_panel(pit: pd.Series, prob: float) -> Panel:
    bars = int(np.clip(len(pit) // 25, 5, 20))
    low, high = np.ceil(bdtrik(levels(prob)[::2], len(pit), 1 / bars)) * bars / len(pit)
    sample = f", {len(pit):,} sampled observations" * (len(pit) < pit.attrs["observations"])

    def draw(axes: Axes) -> None:
        axes.hist(pit.clip(0, 1), bars, range=(0, 1), density=True, color=PALE, edgecolor="white")
        axes.axhspan(
            low, high, color=BLUE, alpha=0.15, linewidth=0, label=f"{level(prob)} range of a bar, if uniform"
        )
        axes.axhline(1, color=BLUE, linewidth=1)
        axes.set(title=f"Leave-one-out PIT{sample}", xlabel="PIT", ylabel="Density", xlim=(0, 1))
        axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
        axes.legend(loc="upper center")

    return Panel(draw)


def _edges(likelihood: Likelihood) -> Floats:
    """Single counts if nine tenths of the data then fit, or else wider classes. Zero always stands alone."""
    counts = likelihood.typical
    first = max(likelihood.lb.min(), np.floor(counts.min() - 0.1 * np.ptp(counts)) - 1)
    bulk, most = np.quantile(counts, [0.9, 0.995], method="higher")
    step = np.ceil((bulk + 1 - first) / _MOST_BARS)
    last = min(max(most + 2 * step, first + 3), first + _MOST_BARS * step, likelihood.ub.max())
    return np.append(first, np.arange(first + (1 if first == 0 else step), max(last, first + step) + 1, step))
