"""ArviZ's plots of chains and of uniformity, drawn on our own axes."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcstan.arrays import Floats
from gcstan.errors import ModelError, some
from gcstan.plots.canvas import BLUE, RED, SERIES, Panel, assemble, literal
from gcstan.results.posterior import Posterior
from gcstan.results.summary import parameter_draws

_MOST_PARAMETERS = 6
# ArviZ's test and its marks take time in proportion to the values.
_MOST_VALUES = 20_000
_NO_LABELS = {"title": False, "xlabel": False}


def plot_convergence(fit: Posterior, *, parameters: str | Sequence[str] | None = None) -> Figure:
    """Traces, with divergences marked, and ranks by chain. By default, of the parameters that mix worst."""
    if not fit.draws.markov:
        raise ModelError(
            f"A fit by method={fit.draws.method!r} has independent draws, and no chains to plot."
        )
    summary, draws = fit.summary(), parameter_draws(fit.specification, fit.draws)
    worst = summary["ess_bulk"].fillna(0).nsmallest(_MOST_PARAMETERS).index
    panels = []
    for label in chosen(parameters, list(summary.index)) or summary.index[summary.index.isin(worst)]:
        facts = f"R-hat {summary.at[label, 'r_hat']:.3f}, bulk ESS {summary.at[label, 'ess_bulk']:,.0f}"
        diverging = fit.draws.sample_stats.get("diverging")
        panels.append(Panel(partial(_trace, draws[label], diverging, literal(label)), 1.7))
        if len(draws[label]) > 1:
            panels.append(Panel(partial(_ranks, draws[label], facts), 1.7))
    return assemble(panels)


def chosen(wanted: str | Sequence[str] | None, known: list[str]) -> list[str]:
    """The parameters that the user asked for, checked."""
    labels = [wanted] if isinstance(wanted, str) else list(() if wanted is None else wanted)
    if unknown := [label for label in labels if label not in known]:
        raise ModelError(f"There is no parameter {some(unknown)}. The parameters are {some(known, 20)}.")
    return labels


def uniformity_panel(values: Floats) -> Panel:
    sample = np.random.default_rng(0).permutation(np.clip(values, 0, 1))[:_MOST_VALUES]

    def draw(axes: Axes) -> None:
        import arviz_plots

        tree, collection = _on(axes, sample[None], None, {})
        visuals: Any = {
            "ecdf_lines": {"color": BLUE, "width": 1.2},
            "suspicious_points": {"color": RED, "size": 6},
            "p_value_text": {"text": _test_result},
        }
        arviz_plots.plot_ecdf_pit(
            tree, group="posterior", plot_collection=collection, visuals=visuals | _NO_LABELS
        )
        title = "Departure from uniform" + f", {len(sample):,} sampled values" * (len(sample) < len(values))
        axes.set(title=title, xlabel="PIT", ylabel="ECDF − uniform")
        _restyle(axes)

    return Panel(draw)


def _trace(draws: Floats, diverging: Floats | None, title: str, axes: Axes) -> None:
    import arviz_plots

    tree, collection = _on(axes, draws, diverging, {"color": ["chain"], "overlay": ["chain"]})
    visuals: Any = {"trace": {"width": 0.4, "alpha": 0.7}, "ticklabels": False}
    arviz_plots.plot_trace(tree, plot_collection=collection, visuals=visuals | _NO_LABELS)
    axes.set(title=title, xlabel="Draw", xlim=(0, draws.shape[1]))
    _restyle(axes)


def _ranks(draws: Floats, title: str, axes: Axes) -> None:
    import arviz_plots

    axes.set(title=title, xlabel="Fractional rank", ylabel="ECDF − uniform")
    # Ranks say nothing about a parameter that never moved, and ArviZ cannot scale them.
    if np.ptp(draws) > 0:
        tree, collection = _on(axes, draws, None, {"color": ["chain"], "overlay": ["chain"]})
        visuals: Any = {"ecdf_lines": {"width": 0.9}, "remove_axis": False}
        with warnings.catch_warnings():
            # About ArviZ's own use of xarray, which the user can do nothing about.
            warnings.filterwarnings("ignore", "Dataset.to_array is deprecated")
            arviz_plots.plot_rank(tree, plot_collection=collection, visuals=visuals | _NO_LABELS)
        # This plot neither returns its p-value nor lets its label be chosen.
        ranks = tree.posterior["value"].azstats.compute_ranks(dim=["chain", "draw"], relative=True)
        p = float(ranks.azstats.mchain_uniformity_test(dim=["chain", "draw"])[0])
        for text in axes.texts:
            text.set_text(_test_result(p))
        _restyle(axes)


def _on(axes: Axes, draws: Floats, diverging: Floats | None, aes: dict[str, list[str]]) -> tuple[Any, Any]:
    """Chain × draw values as ArviZ's tree, and a collection that draws on these axes and not in pyplot."""
    import xarray as xr
    from arviz_plots.plot_collection import PlotCollection

    samples = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1])}
    groups = {"posterior": xr.Dataset({"value": (tuple(samples), draws)}, samples)}
    if diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": (tuple(samples), diverging > 0)}, samples)
    target = xr.Dataset({"figure": np.array(axes.figure, object), "plot": np.array(axes, object)})
    colours = {"color": list(np.resize(SERIES, len(draws)))} if aes else {}
    collection = PlotCollection(  # type: ignore[no-untyped-call]
        groups["posterior"], xr.DataTree(target), aes=aes, backend="matplotlib", **colours
    )
    return xr.DataTree.from_dict(groups), collection


def _test_result(p: float) -> str:
    """ArviZ's own label calls the test's level α, which here is the dispersion."""
    return "Test of uniformity: " + ("p<0.01" if p < 0.01 else f"p={p:.2f}")


def _restyle(axes: Axes) -> None:
    # Thousands of points would swell a PDF or SVG.
    for artist in (*axes.lines, *axes.collections):
        artist.set_rasterized(True)
    for text in axes.texts:
        text.set(fontsize=8, position=(0.02, 0.98), va="top")
        text.set_transform(axes.transAxes)
        axes.set_ylim(1.05 * axes.get_ylim()[0], 1.35 * axes.get_ylim()[1])
