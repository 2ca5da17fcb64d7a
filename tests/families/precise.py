"""The families from their definitions, in high precision."""

import mpmath as mp
import numpy as np


def tails(base, k, eta, dispersion):
    """P(Y < k) and P(Y ≥ k), each computed directly."""
    k = mp.mpf(int(k))
    if k == 0:
        return mp.mpf(0), mp.mpf(1)
    if base == "jittered":
        z = (eta - mp.log(k)) / dispersion
        return mp.ncdf(-z), mp.ncdf(z)
    if base == "negbinomial":
        p, q = 1 / (1 + dispersion * mp.exp(-eta)), 1 / (1 + mp.exp(eta) / dispersion)
        return mp.betainc(dispersion, k, 0, q, regularized=True), mp.betainc(
            k, dispersion, 0, p, regularized=True
        )
    shape, x = k * dispersion, dispersion * mp.exp(eta)
    return mp.gammainc(shape, x, mp.inf, regularized=True), mp.gammainc(shape, 0, x, regularized=True)


def log_odds(base, k, eta, dispersion):
    below, above = tails(base, k, eta, dispersion)
    return mp.log(above / below)


def log_pmf(base, y, eta, dispersion):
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
