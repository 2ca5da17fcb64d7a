"""Random variates that NumPy lacks, drawn for whole arrays at once and safe in the far tails."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gcstan.arrays import Floats, Mask

_LOG_2 = np.log(2.0)
_SIDES = np.array([[1.0], [-1.0]])


def log_gig(
    power: Floats | float, log_chi: Floats, log_psi: Floats | float, rng: np.random.Generator
) -> Floats:
    """Logarithms of draws with density ∝ z^(power − 1) exp(−(χ/z + ψz)/2), in the shape of ``log_chi``.

    About its mode, x = log z has the concave log density A + B + (A − B)x − A·exp(x) − B·exp(−x), with
    A − B = power and 4AB = χψ. As in Devroye (2014), the envelope is flat between two tangents.
    Nothing here forms χ itself, which underflows when a slope is shrunk hard.
    """
    log_product = log_chi + log_psi - 2 * _LOG_2
    with np.errstate(divide="ignore"):
        log_half_power = np.log(np.abs(power) / 2)
    log_larger = np.logaddexp(log_half_power, np.logaddexp(2 * log_half_power, log_product) / 2)
    log_a: Floats = np.where(power > 0, log_larger, log_product - log_larger)
    log_weights = np.array([log_a, log_product - log_a]).reshape(2, -1)
    weights = np.exp(log_weights)
    total, drift = weights[0] + weights[1], weights[0] - weights[1]

    # The tangents touch about where the log density has fallen by one, by whichever of two causes acts first.
    outward = _SIDES * drift
    pull = np.maximum(-outward, 1e-100)
    touch = np.minimum(np.logaddexp(0, np.logaddexp(-log_weights, -log_weights / 2)), 1 / pull + pull**-0.5)
    ahead, behind = np.exp(log_weights + touch), np.exp(log_weights[::-1] - touch)
    tail = 1 / (ahead - behind - outward)
    flat = touch - (ahead + behind - total - outward * touch) * tail

    table = np.concatenate([flat, tail, log_weights, [total, drift]])
    offsets, pending = np.empty(total.size), np.arange(total.size)
    # Small arrays get several tries at once, since each round costs more than its arithmetic.
    while pending.size:
        tries, accepted = _gig_tries(table[:, pending], 4 if pending.size < 100 else 1, rng)
        offsets[pending] = tries[accepted.argmax(axis=0), np.arange(pending.size)]
        pending = pending[~accepted.any(axis=0)]
    return np.asarray(offsets.reshape(log_a.shape) + log_a + _LOG_2 - log_psi)


def _gig_tries(table: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Mask]:
    right, left, right_tail, left_tail, log_a, log_b, total, drift = table
    size = (count, len(total))
    x = rng.random(size) * (left_tail + left + right + right_tail) - (left_tail + left)
    depth, slack = rng.standard_exponential((2, *size))
    above, below = x > right, x < -left
    x = np.where(above, right + right_tail * depth, np.where(below, -left - left_tail * depth, x))
    with np.errstate(over="ignore"):
        fall = np.exp(log_a + x) + np.exp(log_b - x) - total - drift * x
    # Written so that a NaN is passed on, and not tried again for ever.
    return x, ~(fall >= slack + depth * (above | below))


def truncated_normal(low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
    """Standard normal draws between bounds, by inverting the cdf in whichever tail is nearer."""
    side, low, high = _mirrored_left(low, high)
    log_high = log_ndtr(high)
    log_probability = log_high + np.log1p(rng.random(low.shape) * np.expm1(log_ndtr(low) - log_high))
    return np.asarray(side * np.minimum(np.maximum(ndtri_exp(log_probability), low), high))


def _mirrored_left(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    side = np.where(low > -high, -1.0, 1.0)
    return side, np.minimum(side * low, side * high), np.maximum(side * low, side * high)


def log_normal_mass(low: Floats, high: Floats) -> Floats:
    _, low, high = _mirrored_left(low, high)
    log_high = log_ndtr(high)
    return np.asarray(log_high + np.log(-np.expm1(log_ndtr(low) - log_high)))
