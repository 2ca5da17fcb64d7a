"""The families from their definitions, in high precision."""

from functools import cache

import mpmath as mp
import numpy as np
from scipy import optimize, special


def tails(base, k, eta, dispersion):
    """P(Y < k) and P(Y ≥ k), each computed directly."""
    k = mp.mpf(int(k))
    if k == 0:
        return mp.mpf(0), mp.mpf(1)
    if base == "jittered":
        z = (eta - mp.log(k)) / dispersion
        return mp.ncdf(-z), mp.ncdf(z)
    if base == "compoisson":
        return com_poisson_sum(0, k - 1, eta, dispersion), com_poisson_sum(k, mp.inf, eta, dispersion)
    if base == "negbinomial1":
        # mpmath's incomplete beta function stalls at large shapes. These digits outlast the subtraction.
        with mp.workdps(400):
            shape = mp.exp(eta) / dispersion
            below, term = 0, (1 + dispersion) ** -shape
            for y in range(int(k)):
                below, term = below + term, term * (shape + y) / (y + 1) * dispersion / (1 + dispersion)
            return below, 1 - below
    if base == "negbinomial":
        p, q = 1 / (1 + dispersion * mp.exp(-eta)), 1 / (1 + mp.exp(eta) / dispersion)
        return mp.betainc(dispersion, k, 0, q, regularized=True), mp.betainc(
            k, dispersion, 0, p, regularized=True
        )
    shape, x = k * dispersion, dispersion * mp.exp(eta)
    return mp.gammainc(shape, x, mp.inf, regularized=True), mp.gammainc(shape, 0, x, regularized=True)


def com_poisson_sum(low, high, eta, nu):
    """P(low ≤ Y ≤ high), term by term."""
    log_rate, total = _com_poisson_constants(eta, nu)
    return mp.fsum(term for _, term in _com_poisson_terms(int(low), high, log_rate, nu)) / total


@cache
def _log_factorial(k):
    with mp.workdps(60):
        return mp.loggamma(k + 1)


def _com_poisson_terms(low, high, log_rate, nu):
    """Each count and its λ^k / k!^ν, outward from the largest until they are negligible."""
    peak = int(min(max(mp.floor(mp.exp(log_rate / nu)), low), high))
    least = peak * log_rate - nu * _log_factorial(peak) - 75
    for k, step in ((peak, 1), (peak - 1, -1)):
        while low <= k <= high:
            log_term = k * log_rate - nu * _log_factorial(k)
            yield k, mp.exp(log_term)
            if log_term < least and abs(k - peak) > 2:
                break
            k += step


@cache
def _com_poisson_constants(eta, nu):
    """log λ and the normalising constant, by Newton's method from the root in ordinary floats."""
    mean, log_rate = mp.exp(eta), mp.mpf(com_poisson_log_rate(float(eta), float(nu)))
    for _ in range(20):
        terms = list(_com_poisson_terms(0, mp.inf, log_rate, nu))
        total, first, second = (
            mp.fsum(term * (k - mean) ** power for k, term in terms) for power in range(3)
        )
        step = -first / second
        if step**2 * second / total < 1e-28 * min(mean, 1):
            return log_rate + step, total * mp.exp(step * mean)
        log_rate += step
    raise ArithmeticError("The mean was not reached.")


@cache
def com_poisson_log_rate(eta, nu):
    mean = np.exp(eta)
    counts = np.arange(min(45 * (mean + 1), mean + 10 * np.sqrt(mean / nu) + 45 / nu + 5))
    log_factorials = special.gammaln(counts + 1)

    def surplus(log_rate):
        return np.log(special.softmax(counts * log_rate - nu * log_factorials) @ counts / mean)

    # The geometric's rate is the least possible.
    least = eta - np.log1p(mean)
    return optimize.brentq(surplus, least - 1e-3, least + nu * np.log(mean + 2) + 1, xtol=1e-15)


def log_odds(base, k, eta, dispersion):
    below, above = tails(base, k, eta, dispersion)
    return mp.log(above / below)


def log_pmf(base, y, eta, dispersion):
    if base == "compoisson":
        return mp.log(com_poisson_sum(y, y, eta, dispersion))
    if base == "negbinomial1":
        y, shape = int(y), mp.exp(eta) / dispersion
        ways = mp.loggamma(y + shape) - mp.loggamma(shape) - mp.loggamma(y + 1)
        return ways + y * mp.log(dispersion) - (y + shape) * mp.log1p(dispersion)
    (below, above), (up_to, beyond) = (tails(base, k, eta, dispersion) for k in (y, y + 1))
    return mp.log(above - beyond if above < up_to else up_to - below)


def table(function, base, points):
    """For each (count, eta, dispersion): the value and its derivatives in eta and the log dispersion."""
    rows = []
    with mp.workdps(40):
        step = mp.mpf(10) ** -18
        for count, eta, dispersion in points:
            eta, dispersion = mp.mpf(float(eta)), mp.mpf(float(dispersion))
            value = function(base, count, eta, dispersion)
            moved = (
                function(base, count, eta + step, dispersion),
                function(base, count, eta, dispersion * (1 + step)),
            )
            rows.append([value, *((other - value) / step for other in moved)])
    return np.array(rows, dtype=float).T


def grid(counts, dispersions, shifts=(-40, -3, -0.3, 0.05, 1, 6)):
    return np.array([(y, np.log(y + 0.5) + s, d) for y in counts for d in dispersions for s in shifts])
