"""ArviZ's Pareto-smoothed importance sampling (Vehtari et al. 2024, JMLR 25(72)), for draws × rows."""

from contextlib import suppress

import numpy as np

from gcstan.arrays import Floats

# Ratios that never exceed this multiple of their mean have no tail worth the time of fitting.
_HARMLESS_RATIO = 4.0


def good_k(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate, as in ``az.loo``."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), 0.7))


def smoothed_weights(log_ratios: Floats, r_eff: float = 1.0) -> tuple[Floats, Floats]:
    """Normalised weights, and each row's Pareto k, which is 0 where the ratios barely vary."""
    weights = log_ratios - log_ratios.max(axis=0)
    np.exp(weights, out=weights)
    shapes = np.zeros(weights.shape[1])
    for row in np.flatnonzero(~(weights.mean(axis=0) * _HARMLESS_RATIO >= 1)):
        log_weights, shapes[row] = psis(log_ratios[:, row], r_eff)
        weights[:, row] = np.exp(log_weights)
    weights *= 1 / weights.sum(axis=0)
    return weights, shapes


def psis(log_ratios: Floats, r_eff: float) -> tuple[Floats, float]:
    """One row's log weights and k. A tail that is too short, or made of ties, is left as it is with k = ∞."""
    from arviz_stats.base.array import array_stats

    with suppress(ValueError, IndexError), np.errstate(all="ignore"):
        # ArviZ takes log-likelihoods, which are minus the log ratios.
        log_weights, shape = array_stats.psislw(-log_ratios, r_eff=r_eff)  # type: ignore[no-untyped-call]
        if np.isfinite(shape):
            return log_weights, float(shape)
    return log_ratios - log_ratios.max(), np.inf


def log_sum_exp(values: Floats) -> Floats:
    """Over the first axis. SciPy's is ten times slower on small arrays."""
    peak = values.max(axis=0)
    return np.asarray(peak + np.log(np.exp(values - peak).sum(axis=0)))


def log_mean_exp(values: Floats) -> Floats:
    """Over the first axis: the log of the mean, and the effective number of terms that it rests on."""
    total = log_sum_exp(values)
    return np.array([total - np.log(len(values)), np.exp(2 * total - log_sum_exp(2 * values))])
