"""The gamma-count pmf by the contour rule of ``stan/gamma_count.stan``, for many rows with one α.

The nodes depend on the count alone, so this is several times quicker than two incomplete gamma functions.
"""

from functools import lru_cache

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.families.base import LogProbability

_NODES, _DEPTH, _MARGIN = 13, 27.0, 3.5
_BLOCK = 2**12


def contour_log_pmf(counts: Floats, alpha: float, eta: Floats, derivatives: bool) -> LogProbability:
    """Within 1e-10 for counts on the last axis, or NaN where one contour cannot serve."""
    position, per_count, per_node = _rule(counts.astype(float).tobytes(), alpha)
    a, mu, log_unit, flux_a, flux_b = per_count.take(position, axis=1, mode="clip")
    log_r = eta + log_unit
    t = np.expm1(log_r)
    integral, power = np.empty(t.shape), np.exp(alpha * log_r)
    # Small blocks keep the temporary arrays in the cache.
    step = int(np.clip(_BLOCK * len(counts) // t.size, 32, 600))
    for start in range(0, len(counts), step):
        block = (..., slice(start, start + step))
        nodes = per_node.take(position[block], axis=-1, mode="clip")
        inverse = t[block][..., None, :] + nodes[0]
        inverse *= inverse
        inverse += nodes[1]
        sums = np.einsum("...kn,jkn->j...n", np.divide(1, inverse, out=inverse), nodes[2:])
        first, second = sums[:2] + t[block] * sums[2:]
        integral[block] = first - power[block] * second
    value = a * log_r - mu * t + np.log(integral)
    if not derivatives:
        return LogProbability(value)
    gain, loss = flux_a / integral, power * flux_b / integral
    slope = gain - loss
    return LogProbability(value, slope, np.minimum(slope * (a - mu - mu * t - slope) - alpha * loss, 0))


@lru_cache(maxsize=2)
def _distinct(counts: bytes) -> tuple[Floats, Ints]:
    return np.unique(np.frombuffer(counts), return_inverse=True)


# Newton's method asks for the same counts and α several times running.
@lru_cache(maxsize=2)
def _rule(counts: bytes, alpha: float) -> tuple[Ints, Floats, Floats]:
    """Each row's place among the distinct counts, and tables for those counts and for their nodes."""
    distinct, position = _distinct(counts)
    a = alpha * distinct
    mu = a + alpha / 2 + _MARGIN
    mu[(alpha**2 > 3.2 * mu) | (a > 1e5)] = np.nan
    guess = _DEPTH / (mu + a)
    h = np.sqrt(_DEPTH / (mu + a * np.log1p(guess) / guess)) / _NODES
    u = (np.arange(_NODES)[:, None] + 0.5) * h
    log_z, pole = np.log1p(u * u) / 2 + 1j * np.arctan(u), u * (2j - u)
    first = np.exp(mu * pole + (1 - 2 * a) * log_z) * (2 / np.pi * h)
    numerators = np.stack([first, first * np.exp(-2 * alpha * log_z)])
    per_count = np.stack([a, mu, np.log(alpha / mu), *(mu * numerators.real.sum(axis=1))])
    # Re[numerator / (pole − t)] is linear in t, over (t + u²)² + 4u².
    per_node = np.stack([u * u, 4 * u * u, *(numerators * pole.conj()).real, *-numerators.real])
    return position, per_count, per_node
