"""Quantiles and means of any distribution within a range of counts."""

import numpy as np

from gcstan.arrays import Floats, Mask
from gcstan.families.base import Counts, Distribution, Parameters, pick

_NEGLIGIBLE = 1e-14
_TERMS = 256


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


def mean_between(distribution: Distribution, low: Floats, high: Floats, parameters: Parameters) -> Floats:
    """E[Y | low ≤ Y ≤ high] for flat arrays, as a sum of tails between two extreme quantiles."""
    log_total = distribution.log_between(low, high, parameters).value
    first = quantile(distribution, np.full(len(low), _NEGLIGIBLE), low, high, parameters)

    def tails(k: Floats, where: Mask) -> Floats:
        log_tail = distribution.log_between(first[where] + k, high[where], parameters.at(where)).value
        return np.exp(log_tail - log_total[where])

    mean, active = first.copy(), ~np.isnan(first)
    for start in range(0, _TERMS, 8):
        terms = tails(np.arange(start + 1.0, start + 9)[:, None], active)
        mean[active] += terms.sum(axis=0)
        active[active] = terms[-1] > _NEGLIGIBLE
        if not active.any():
            return mean

    # Tails this long are smooth in k. The rest of their sum is an integral, by Euler–Maclaurin.
    width, reach = (high - first)[active], np.full(active.sum(), 2.0 * _TERMS)
    while np.any(growing := (reach < width) & (reach * tails(reach, active) > _NEGLIGIBLE * mean[active])):
        reach[growing] *= 2
    near, far = _TERMS + 0.5, np.minimum(reach, width) + 0.5
    nodes, weights = np.polynomial.legendre.leggauss(128)
    k = near * (far / near) ** ((nodes[:, None] + 1) / 2)
    integral = weights @ (k * tails(k, active)) * np.log(far / near) / 2
    ends = tails(np.stack([0 * far + near - 0.5, 0 * far + near + 0.5, far - 0.5, far + 0.5]), active)
    mean[active] += integral + (ends[1] - ends[0] - ends[3] + ends[2]) / 24
    return mean
