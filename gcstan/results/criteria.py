"""DIC, WAIC, leave-one-out scores and PIT values, from pointwise summaries."""

import warnings

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Mask
from gcstan.engines.draws import Draws, Pointwise
from gcstan.errors import GcstanWarning, some
from gcstan.families.likelihood import Likelihood
from gcstan.results.rows import RowDraws
from gcstan.specification import Specification

# Weighted rows are repeated, once for each observation, only up to this many in all.
MOST_REPEATED = 100_000


def contributions(spec: Specification, draws: Draws, pointwise: Pointwise) -> pd.DataFrame:
    """What one observation of each row adds to each criterion."""
    p_dic = 2 * (_plug_in_log_likelihood(spec, draws) - pointwise.mean_log_likelihood)
    columns = {
        "dic": p_dic - 2 * pointwise.mean_log_likelihood,
        "p_dic": p_dic,
        "waic": 2 * (pointwise.variance_log_likelihood - pointwise.log_mean_likelihood),
        "p_waic": pointwise.variance_log_likelihood,
        "elpd_loo": pointwise.log_cpo,
        "log_score": -pointwise.log_cpo,
    }
    return pd.DataFrame(columns, index=spec.data.index)


def criteria(spec: Specification, draws: Draws, pointwise: Pointwise) -> pd.Series:
    parts = contributions(spec, draws, pointwise)
    observed = spec.likelihood.observed
    return pd.Series(
        spec.likelihood.weights[observed] @ parts.to_numpy()[observed], parts.columns, name="value"
    )


def standard_error(values: Floats, weights: Floats) -> float:
    """Of the weighted sum of the observations' values."""
    count = weights.sum()
    squares = weights @ (values - weights @ values / count) ** 2
    return float(np.sqrt(squares * count / (count - 1))) if count > 1 else np.nan


def by_row(spec: Specification, draws: Draws, pointwise: Pointwise) -> pd.DataFrame:
    return contributions(spec, draws, pointwise).assign(
        cpo=np.exp(pointwise.log_cpo),
        pit_low=pointwise.pit_low,
        pit_high=pointwise.pit_high,
        weight=spec.likelihood.weights,
        pareto_k=np.nan if pointwise.pareto_k is None else pointwise.pareto_k,
        unreliable=unreliable_rows(spec, pointwise),
    )


def unreliable_rows(spec: Specification, pointwise: Pointwise) -> Mask:
    return np.asarray(spec.likelihood.observed & (pointwise.unreliable > 0))


def warn_if_unreliable(spec: Specification, pointwise: Pointwise, *, labels: bool = True) -> None:
    flagged = unreliable_rows(spec, pointwise)
    rows = spec.data.index[flagged]
    if len(rows):
        which = f" ({some(rows)})" if labels else ""
        if pointwise.pareto_k is not None and (largest := np.fmax.reduce(pointwise.pareto_k[flagged])) > 0:
            which += f", whose Pareto k reaches {largest:.2f}"
        message = (
            f"The leave-one-out figures are unreliable for {len(rows)} of the rows{which}. "
            "Use refit=True to refit without each of them, or cross-validate."
        )
        warnings.warn(message, GcstanWarning, stacklevel=4)


def observations(likelihood: Likelihood) -> Ints:
    """How many observations each row stands for. A fraction of one counts as one."""
    return np.where(likelihood.observed, np.ceil(likelihood.weights), 0).astype(np.int64)


def sampled_rows(copies: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The row of each observation, in order; of a random ``most`` of them if there are more."""
    total = int(copies.sum())
    chosen = np.sort(rng.choice(total, most, replace=False)) if total > most else np.arange(total)
    return np.searchsorted(np.cumsum(copies), chosen, "right")


def randomised_pit(spec: Specification, pointwise: Pointwise, seed: int) -> pd.Series:
    """One value for each observation, so a row with weight n appears n times, or for a sample of them."""
    # A stream of its own: data simulated with the same seed must not be correlated with it.
    rng, copies = np.random.default_rng([seed, *b"pit"]), observations(spec.likelihood)
    rows = sampled_rows(copies, max(MOST_REPEATED, len(copies)), rng)
    pit = (
        pointwise.pit_low[rows] + rng.uniform(size=len(rows)) * (pointwise.pit_high - pointwise.pit_low)[rows]
    )
    values = pd.Series(pit, index=spec.data.index[rows], name="pit")
    values.attrs["observations"] = int(copies.sum())
    return values


def _plug_in_log_likelihood(spec: Specification, draws: Draws) -> Floats:
    """At the posterior means of the predictors and of the logarithm of the dispersion."""
    rows, observed = RowDraws.fitted(spec, draws), np.flatnonzero(spec.likelihood.observed)
    links = {name: link[observed] for name, link in rows.mean_links.items()}
    parameters = spec.parameters(links, np.exp(np.log(spec.dispersion_in(rows.values)).mean(axis=0)))
    values = np.full(len(spec.data), np.nan)
    values[observed] = spec.likelihood.take(observed).log_likelihood(parameters)
    return values
