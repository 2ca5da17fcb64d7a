"""Each row's predictive summaries, from the draws."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.draws import Pointwise
from gcstan.families.base import Parameters
from gcstan.families.likelihood import Likelihood
from gcstan.latent.rows import merge_rows
from gcstan.results.integrated import DRAWS, Integrator
from gcstan.results.pareto import good_k, psis, smoothed_weights
from gcstan.results.rows import RowDraws
from gcstan.results.summary import relative_efficiency

# The estimate of k is noisy, and far too low when the draws miss the tail altogether. In a Gaussian model the
# true k is the row's leverage. So a row is integrated as soon as any of the three is doubtful.
_DOUBTFUL_SHAPE, _DOUBTFUL_LEVERAGE, _DOUBTFUL_VARIANCE = 0.5, 0.4, 0.4


def from_draws(rows: RowDraws, *, pit: bool) -> Pointwise:
    """Without ``pit`` its bounds are NaN, as is Pareto k where nothing needs smoothing. That is quicker."""
    observed = rows.likelihood.observed
    positions, sets = merge_rows(rows.specification)
    copies = np.bincount(sets, rows.likelihood.weights[observed])
    # Rows with equal counts and similar predictors are evaluated fastest together.
    order = np.lexsort([rows.mean_links["mean"][positions], rows.likelihood.low[positions]])
    values, leverage = np.empty((7, len(positions))), np.empty(len(positions))
    r_eff = relative_efficiency(rows.specification, rows.draws)
    for where, likelihood, parameters in rows.chunks(positions[order]):
        own = order[where]
        values[:, own] = _importance_sampled(likelihood, parameters, copies[own], r_eff, pit)
        leverage[own] = _leverage(likelihood, parameters)

    variance, shape, draws = values[1], values[6], len(rows.coefficients)
    reliable = shape <= good_k(draws)
    safe = (shape <= _DOUBTFUL_SHAPE) & (leverage <= _DOUBTFUL_LEVERAGE) & (variance <= _DOUBTFUL_VARIANCE)
    doubtful = np.flatnonzero(~(safe & reliable) & (copies > 0))
    if len(doubtful):
        integrated = Integrator(rows, positions).leave_out(doubtful, pit=pit)
        # Where the quadrature fails too, a plain estimate with a high leverage is not to be trusted.
        reliable &= leverage <= good_k(draws)
        is_good = integrated[2] <= good_k(min(draws, DRAWS))
        is_less_bad = ~reliable[doubtful] & (integrated[2] <= shape[doubtful])
        usable = np.isfinite(integrated[0]) & (is_good | is_less_bad)
        values[3:6, doubtful[usable]], reliable[doubtful[usable]] = integrated[:, usable], is_good[usable]

    whole = np.full((7, len(observed)), np.nan)
    whole[:, observed] = np.vstack([values[:6], reliable])[:, sets]
    mean, variance, log_mean, log_cpo, below, pareto_k, reliable = whole
    at_most = np.minimum(below + np.exp(log_cpo), 1)
    return Pointwise(mean, variance, log_mean, log_cpo, below, at_most, reliable == 0, pareto_k)


def _leverage(likelihood: Likelihood, parameters: Parameters) -> Floats:
    """The share of the posterior precision of η that one observation gives."""
    centre = Parameters._make(None if part is None else part.mean(axis=0) for part in parameters)
    return np.asarray(-likelihood.derivatives(centre)[2] * parameters.eta.var(axis=0))


def _importance_sampled(
    likelihood: Likelihood, parameters: Parameters, copies: Floats, r_eff: float, pit: bool
) -> Floats:
    """The log-likelihood's mean, variance and log mean; log CPO, P(Y < y); Pareto k to show and to act on."""
    log_likelihood = likelihood.log_likelihood_many(parameters)
    count, peak = len(log_likelihood), log_likelihood.max(axis=0)
    below_peak = log_likelihood - peak
    relative, gap = np.exp(below_peak), below_peak.mean(axis=0)
    # One observation is left out, or the whole row if it weighs less.
    log_ratios = below_peak * -np.minimum(copies, 1)
    weights, shape = smoothed_weights(log_ratios, r_eff)
    below, shown = np.full(len(peak), np.nan), np.where(shape == 0, np.nan, shape)
    if pit:
        below = np.einsum("ij,ij->j", weights, likelihood.cdf_bounds(parameters)[0])
        varying = (shape == 0) & log_ratios.any(axis=0)
        shown[varying] = [psis(column, r_eff)[1] for column in log_ratios.T[varying]]
    variance = (np.einsum("ij,ij->j", below_peak, below_peak) - count * gap**2) / max(count - 1, 1)
    log_cpo = peak + np.log(np.einsum("ij,ij->j", weights, relative))
    return np.array(
        [peak + gap, variance, peak + np.log(relative.mean(axis=0)), log_cpo, below, shown, shape]
    )
