"""The number of events in unit time when waiting times are Gamma(α, rate α·rate): its moments and draws."""

import numpy as np
from scipy import special

from gcstan.arrays import Floats, Mask

# Terms and corrections below exp(−this) are lost in rounding.
_NEGLIGIBLE = 36.0


def lower_gamma(shape: Floats | float, log_x: Floats) -> Floats:
    """G(shape, x), also where x underflows. At a small α, ordinary means have log x in the thousands."""
    value: Floats = special.gammainc(shape, np.exp(log_x))
    if np.any(log_x < -_NEGLIGIBLE):
        return np.where(log_x < -_NEGLIGIBLE, np.exp(shape * log_x - special.gammaln(shape + 1)), value)
    return value


def event_moments(log_rate: Floats, alpha: Floats) -> tuple[Floats, Floats]:
    """E[Y] = Σ G(kα, α·rate), and the variance."""
    log_rate, alpha = np.broadcast_arrays(log_rate, alpha)
    rate = np.exp(log_rate)
    mean = np.asarray(rate + (1 / alpha - 1) / 2)
    variance = np.asarray(rate / alpha + (1 - 1 / alpha**2) / 12)
    early = _unsettled(rate, alpha)
    certain, excess, square = _sum_tails(log_rate[early], alpha[early])
    mean[early], variance[early] = certain + excess, np.maximum(square - excess**2, 0)
    return mean, variance


def _unsettled(rate: Floats, alpha: Floats) -> Mask:
    """Where the moments have not reached their asymptotes.

    The gap fades as exp(−x), x = α·rate. Above α = 4 an oscillation outlasts that: the pole of the renewal
    function's Laplace transform at exp(2πi/α) − 1.
    """
    damping = 2 * np.sin(np.pi / np.maximum(alpha, 4)) ** 2
    return np.asarray(alpha * rate * damping < _NEGLIGIBLE)


def _sum_tails(log_rate: Floats, alpha: Floats) -> tuple[Floats, Floats, Floats]:
    """A count c that Y is certain to reach, E[Y − c] and E[(Y − c)²], for flat arrays."""
    log_x = log_rate + np.log(alpha)
    x = np.exp(log_x)
    certain = np.floor(np.maximum(x - np.sqrt(2 * _NEGLIGIBLE * x), 0) / alpha)
    excess, square = np.zeros_like(x), np.zeros_like(x)
    dense = alpha * np.maximum(-log_x, 1) < 2e-3
    if dense.any():
        certain[dense], (excess[dense], square[dense]) = 0, _integrate_tails(log_x[dense], alpha[dense])
    active, done = np.flatnonzero(~dense), 0
    while active.size:
        # Few elements take many terms a pass, since a small α needs thousands.
        width = int(np.clip(2**14 // active.size, 1, 4 + done))
        steps = np.arange(done + 1, done + width + 1)
        tails = lower_gamma(alpha[active, None] * (certain[active, None] + steps), log_x[active, None])
        excess[active] += tails.sum(axis=1)
        square[active] += tails @ (2.0 * steps - 1)
        active, done = active[tails[:, -1] > np.exp(-_NEGLIGIBLE) * excess[active]], done + width
    return certain, excess, square


def _integrate_tails(log_x: Floats, alpha: Floats) -> tuple[Floats, Floats]:
    """E[Y] and E[Y²] by Euler–Maclaurin, where α is so small that the sums over G(kα, x) are integrals."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    x = np.exp(log_x)
    half = (x + 5 * np.sqrt(x) + _NEGLIGIBLE / 2) / np.maximum(-log_x, 1)
    shapes = half * (nodes[:, None] + 1)
    tails = lower_gamma(shapes, log_x) * half
    first_slope = np.where(log_x < -_NEGLIGIBLE, -log_x - np.euler_gamma, special.exp1(x))
    mean = weights @ tails / alpha - 1 / 2 + alpha * first_slope / 12
    return mean, 2 * (weights @ (shapes * tails) / alpha**2 - 1 / 12) - mean


def count_events(log_rate: Floats, alpha: Floats, rng: np.random.Generator) -> Floats:
    """Exact draws, in a few steps whatever the rate. The two arrays have one shape."""
    counts = np.empty(log_rate.size)
    flat_rate, flat_alpha = log_rate.ravel(), alpha.ravel()
    log_x = flat_rate + np.log(flat_alpha)
    faint = log_x < -_NEGLIGIBLE
    counts[faint] = _invert_tail(log_x[faint], flat_alpha[faint], rng)
    ordinary = np.flatnonzero(~faint)
    for start in range(0, len(ordinary), 2**15):
        block = ordinary[start : start + 2**15]
        counts[block] = _leap(np.exp(flat_rate[block]), flat_alpha[block], rng)
    return counts.reshape(log_rate.shape)


def _invert_tail(log_x: Floats, alpha: Floats, rng: np.random.Generator) -> Floats:
    """Where x is so small that waiting times would underflow, P(Y ≥ k) is x^(kα) / Γ(kα + 1)."""
    depth = rng.standard_exponential(len(log_x))
    shape = np.zeros_like(depth)
    # Each round gains nearly two digits.
    for _ in range(9 if len(log_x) else 0):
        shape = (special.gammaln(shape + 1) - depth) / log_x
    return np.floor(shape / alpha)


def _leap(rate: Floats, alpha: Floats, rng: np.random.Generator) -> Floats:
    """Leap over as many events as are expected in the time left, until a leap passes the end."""
    # Beyond this the spread of Y is below the spacing of floats.
    ordinary = rate < 1e34
    counts = np.where(ordinary, 0, rate)
    left, span, gap = alpha * rate, np.zeros_like(rate), np.zeros_like(rate)
    active, extra = np.flatnonzero(ordinary), 1.0
    while active.size:
        shape, time = alpha[active], left[active]
        events = np.floor(time / shape + extra)
        # At small α many more events than expected can come in one burst.
        extra *= 1.4
        wait = rng.standard_gamma(events * shape)
        inside = wait < time
        span[active], gap[active] = wait, events
        active = active[np.flatnonzero(inside)]
        counts[active] += gap[active]
        left[active] -= span[active]
    # Now `gap` events take the time `span`, which is more than is left. Given that, an event between them
    # falls at a beta-distributed share of the span.
    active = np.flatnonzero(gap > 1)
    shape, time, whole, events = alpha[active], left[active], span[active], gap[active]
    extra = 1.0
    while active.size:
        least = np.floor(np.minimum(extra, events / 2))
        extra *= 1.4
        step = np.clip(np.rint(events * time / whole), least, events - least)
        step = np.where(step < events, step, events / 2)
        wait = whole * rng.beta(step * shape, (events - step) * shape)
        inside = wait < time
        counts[active] += inside * step
        time = time - inside * wait
        whole, events = np.where(inside, whole - wait, wait), np.where(inside, events - step, step)
        rest = np.flatnonzero((events > 1) & (time > 0))
        active, shape, time, whole, events = active[rest], shape[rest], time[rest], whole[rest], events[rest]
    return counts
