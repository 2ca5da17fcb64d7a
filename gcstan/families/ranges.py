"""Quantiles and means of any distribution within a range of counts."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.families.base import Counts, Distribution, Parameters, pick


def quantile(
    distribution: Distribution, levels: Floats, low: Counts, high: Counts, parameters: Parameters
) -> Floats:
    """The least count y with P(Y ≤ y | low ≤ Y ≤ high) ≥ level, for flat arrays: gallop, then bisect."""
    target = np.log(levels) + distribution.log_between(low, high, parameters).value
    known = ~np.isnan(target)
    short = np.broadcast_to(low - 1.0, levels.shape).copy()
    enough = np.where(known, high, np.nan)
    active, stride = enough - short > 1, 1.0
    while active.any():
        left, right = short[active], enough[active]
        probe = np.minimum(left + stride, np.floor(left / 2 + right / 2))
        reached = distribution.log_between(pick(low, active), probe, parameters.at(active)).value
        reached = ~(reached < target[active])
        short[active], enough[active] = np.where(reached, left, probe), np.where(reached, probe, right)
        # Among huge floats there is no count between two neighbours.
        active[active] = (
            (enough[active] - short[active] > 1) & (probe < right) & ((probe > left) | (stride < left))
        )
        stride *= 2
    return enough


def mean_between(distribution: Distribution, low: Counts, high: Counts, parameters: Parameters) -> Floats:
    """E[Y | low ≤ Y ≤ high]."""
    log_total = distribution.log_between(low, high, parameters).value
    if np.all(low <= 1) and np.all(high == np.inf):
        return np.asarray(distribution.mean(parameters) / np.exp(log_total))
    mean, step = low + np.zeros_like(log_total), 1
    while True:
        tail = np.exp(distribution.log_between(low + step, high, parameters).value - log_total)
        mean, step = mean + tail, step + 1
        if not np.any(tail > 1e-15):
            return np.asarray(mean)
