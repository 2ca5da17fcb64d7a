"""Each row's predictive summaries, from the draws."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.draws import Pointwise
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.rows import merge_rows
from gcstan.results.integrated import Integrator
from gcstan.results.pareto import smoothed_weights
from gcstan.results.rows import Rows

# Above this Pareto k an estimate is unreliable.
_BAD_SHAPE = 0.7
# The estimate of k is noisy, and far too low when the draws miss the tail altogether. In a Gaussian model the
# true k is the row's leverage. So a row is integrated as soon as any of the three is doubtful.
_DOUBTFUL_SHAPE, _DOUBTFUL_LEVERAGE, _DOUBTFUL_VARIANCE = 0.5, 0.4, 0.4


def from_draws(rows: Rows, *, pit: bool) -> Pointwise:
    """Without ``pit`` its bounds are NaN, which saves evaluating the cdf."""
    observed = rows.likelihood.observed
    positions, sets = merge_rows(rows.specification)
    copies = np.bincount(sets, rows.likelihood.weights[observed])
    # Rows with equal counts and similar predictors are evaluated fastest together.
    order = np.lexsort([rows.mean_link[positions], rows.likelihood.low[positions]])
    values, leverage = np.empty((6, len(positions))), np.empty(len(positions))
    for where, likelihood, parameters in rows.chunks(positions[order]):
        values[:, order[where]] = _importance_sampled(likelihood, parameters, copies[order[where]], pit)
        leverage[order[where]] = _leverage(likelihood, parameters)

    variance, shape = values[1], values[5]
    safe = (shape <= _DOUBTFUL_SHAPE) & (leverage <= _DOUBTFUL_LEVERAGE) & (variance <= _DOUBTFUL_VARIANCE)
    doubtful = np.flatnonzero(~safe & (copies > 0))
    if len(doubtful):
        integrated = Integrator(rows, positions).leave_out(doubtful, pit=pit)
        usable = np.isfinite(integrated[0]) & (integrated[2] <= np.maximum(shape[doubtful], _BAD_SHAPE))
        # Where the quadrature fails too, a plain estimate with a high leverage is not to be trusted.
        values[5] = np.maximum(shape, leverage)
        values[3:, doubtful[usable]] = integrated[:, usable]

    whole = np.full((6, len(observed)), np.nan)
    whole[:, observed] = values[:, sets]
    mean, variance, log_mean, log_cpo, below, shape = whole
    unreliable = observed & ~(shape <= _BAD_SHAPE)
    return Pointwise(
        mean, variance, log_mean, log_cpo, below, np.minimum(below + np.exp(log_cpo), 1), unreliable
    )


def _leverage(likelihood: Likelihood, parameters: Parameters) -> Floats:
    """The share of the posterior precision of η that one observation gives."""
    centre = Parameters._make(None if part is None else part.mean(axis=0) for part in parameters)
    return np.asarray(-likelihood.derivatives(centre)[2] * parameters.eta.var(axis=0))


def _importance_sampled(likelihood: Likelihood, parameters: Parameters, copies: Floats, pit: bool) -> Floats:
    """Mean, variance and log mean of the log-likelihood; log CPO, P(Y < y) and Pareto k."""
    log_likelihood = likelihood.log_likelihood_many(parameters)
    count, peak = len(log_likelihood), log_likelihood.max(axis=0)
    below_peak = log_likelihood - peak
    relative, gap = np.exp(below_peak), below_peak.mean(axis=0)
    # One observation is left out, or the whole row if it weighs less.
    weights, shape = smoothed_weights(below_peak * -np.minimum(copies, 1))
    below = np.full(len(peak), np.nan)
    if pit:
        below = np.einsum("ij,ij->j", weights, likelihood.cdf_bounds(parameters)[0])
    variance = (np.einsum("ij,ij->j", below_peak, below_peak) - count * gap**2) / max(count - 1, 1)
    log_cpo = peak + np.log(np.einsum("ij,ij->j", weights, relative))
    return np.array([peak + gap, variance, peak + np.log(relative.mean(axis=0)), log_cpo, below, shape])
