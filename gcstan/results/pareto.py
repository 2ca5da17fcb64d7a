"""Pareto-smoothed importance sampling for many rows at once (Vehtari et al. 2024, JMLR 25(72))."""

import numpy as np

from gcstan.arrays import Floats

# Ratios that never exceed this multiple of their mean have no tail worth fitting.
_HARMLESS_RATIO = 4.0


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised weights, draws × rows, and each row's Pareto k, which is 0 where the ratios barely vary."""
    weights = log_ratios - log_ratios.max(axis=0)
    np.exp(weights, out=weights)
    shapes = np.zeros(weights.shape[1])
    heavy = np.flatnonzero(~(weights.mean(axis=0) * _HARMLESS_RATIO >= 1))
    if len(heavy):
        smoothed = np.ascontiguousarray(weights.T[heavy])
        shapes[heavy] = _smooth_tails(smoothed)
        weights[:, heavy] = smoothed.T
    weights *= 1 / weights.sum(axis=0)
    return weights, shapes


def log_sum_exp(values: Floats) -> Floats:
    """Over the first axis. SciPy's is ten times slower on small arrays."""
    peak = values.max(axis=0)
    return np.asarray(peak + np.log(np.exp(values - peak).sum(axis=0)))


def log_mean_exp(values: Floats) -> Floats:
    """Over the first axis: the log of the mean, and the effective number of terms that it rests on."""
    total = log_sum_exp(values)
    return np.array([total - np.log(len(values)), np.exp(2 * total - log_sum_exp(2 * values))])


def _smooth_tails(ratios: Floats) -> Floats:
    """Replace each row's largest ratios, in place, by the quantiles of a generalised Pareto fit."""
    count = ratios.shape[1]
    length = int(min(count / 5, 3 * np.sqrt(count)))
    if length < 5:
        return np.full(len(ratios), np.inf)
    top = np.argpartition(ratios, count - length - 1, axis=1)[:, -length - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(ratios, top, 1).argsort(axis=1), 1)
    largest = np.take_along_axis(ratios, top, 1)
    cutoff, tail = largest[:, :1], largest[:, 1:]
    # A tail of ties or of underflows gives NaN, and is left as it is.
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(tail - cutoff)
        survival = 1 - (np.arange(length) + 0.5) / length
        fitted = np.minimum(cutoff + scale * np.expm1(-shape * np.log(survival)) / shape, 1)
    usable = np.isfinite(fitted).all(axis=1, keepdims=True)
    np.put_along_axis(ratios, top[:, 1:], np.where(usable, fitted, tail), 1)
    return np.where(usable, shape, np.inf)[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens's (2009) estimate from sorted rows, with PSIS's weak prior on the shape."""
    length = excess.shape[1]
    points = 30 + int(np.sqrt(length))
    quartile = excess[:, [int(length / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = np.sum(grid * weights, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-best * excess).mean(axis=1, keepdims=True)
    return (length * shape + 5) / (length + 10), -shape / best
