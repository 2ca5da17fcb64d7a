"""The Conway–Maxwell–Poisson distribution by its mean μ = exp(η) (Huang 2017): P(Y = y) ∝ λ^y / y!^ν.

It is geometric at ν = 0 and Poisson at ν = 1, and at any ν a tilted blend of those two with the same mean:

    log P(Y = y) = ν log Poisson(y) + (1 − ν) log geometric(y) + [tilt (y − μ) + level μ] / (1 + μ)

The tilt keeps the mean, and the level the total. Unlike λ and the normalising constant, both are small and
smooth in η and log ν, so a table holds them to ten digits.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from gcstan.arrays import Floats
from gcstan.families.base import Base, Counts, LogProbability, Parameters
from gcstan.families.kinds.poisson import Poisson
from gcstan.families.patches import Patches
from gcstan.families.sums import DEPTH, SummedDistribution, normalised, summing_rules
from gcstan.priors import PCDispersion
from gcstan.priors.base import Hyperparameter

# ν is held between these, as in Stan.
_LEAST_NU, _MOST_NU = np.exp(-30), np.exp(30)
# Where both μ and νμ exceed this, two terms of the series in 1/μ are exact to ten digits.
_LARGE_MEAN = 2000
# Beyond this νμ, draws are normal to five digits, and floats too coarse for the exact method.
_NORMAL = 1e10


class _Mean(NamedTuple):
    eta: Floats
    mu: Floats
    # μ / (1 + μ), 1 / (1 + μ) and their logs.
    p: Floats
    q: Floats
    log_p: Floats
    log_q: Floats

    @classmethod
    def of(cls, eta: Floats) -> "_Mean":
        mu = np.exp(np.minimum(eta, 700))
        rest, q = np.log1p(np.minimum(mu, 1 / mu)), 1 / (1 + mu)
        return cls(eta, mu, mu * q, q, np.minimum(eta, 0) - rest, -np.maximum(eta, 0) - rest)


class ComPoisson(SummedDistribution):
    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        mean, nu = _Mean.of(parameters.eta), _nu(parameters)
        tilt, level, rise, bend = _corrections(mean, nu, derivatives)
        excess = counts - mean.mu
        value = _blend(counts, mean, nu) + tilt * mean.q * excess + level * mean.p
        if not derivatives:
            return LogProbability(value)
        return LogProbability(value, excess * rise, excess * bend - mean.mu * rise)

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        eta, nu = (
            np.broadcast_to(own, parameters.shape).ravel() for own in (parameters.eta, _nu(parameters))
        )
        mean = _Mean.of(eta)
        tilt, _, rise, _ = _corrections(mean, nu, True)
        log_rate, sd = mean.log_p - nu * mean.log_q + tilt * mean.q, np.sqrt(mean.mu / rise)
        counts, exact = np.empty(len(eta)), nu * mean.mu < _NORMAL
        counts[exact] = _draws(log_rate[exact] / nu[exact], nu[exact], sd[exact], rng)
        counts[~exact] = np.round(mean.mu[~exact] + sd[~exact] * rng.standard_normal(np.sum(~exact)))
        return counts.reshape(parameters.shape)


def _nu(parameters: Parameters) -> Floats:
    assert parameters.dispersion is not None
    return np.clip(parameters.dispersion, _LEAST_NU, _MOST_NU)


def _blend(counts: Counts, mean: _Mean, nu: Floats) -> Floats:
    poisson = Poisson().log_pmf(counts, Parameters(mean.eta)).value
    # A hurdle needs the relative accuracy of a zero's term.
    poisson = np.where(counts == 0, -mean.mu, poisson)
    return nu * poisson + (1 - nu) * (counts * mean.log_p + mean.log_q)


def _corrections(mean: _Mean, nu: Floats, derivatives: bool) -> Floats:
    """The tilt and the level; then, if they are asked for, the first two derivatives of log λ in η."""
    eta, log_nu = np.broadcast_arrays(mean.eta, np.log(nu))
    found = _TABLE(eta.ravel(), log_nu.ravel(), derivatives).reshape(4, *eta.shape)
    if derivatives:
        (tilt, _, slope, curvature), p, q = found, mean.p, mean.q
        rise = nu + q * (1 - nu + slope - p * tilt)
        found[2:] = rise, q * (curvature - p * (1 - nu + 2 * slope + (q - p) * tilt))
    if (off := np.isnan(found[0])).any():
        found[:, off] = _exact(eta[off], log_nu[off])
    return found


def _exact(eta: Floats, log_nu: Floats) -> Floats:
    """The same four, for flat arrays. Below η = −40 they no longer change."""
    eta, nu = np.clip(eta, -40, 300), np.exp(log_nu)
    mu, found = np.exp(eta), np.empty((4, len(eta)))
    large = ~((mu * np.minimum(nu, 1) < _LARGE_MEAN) | (mu < 2 * nu))
    for rows, method in ((large, _by_series), (~large, _by_sums)):
        if rows.any():
            found[:, rows] = method(_Mean.of(eta[rows]), nu[rows])
    return found


def _by_series(mean: _Mean, nu: Floats) -> Floats:
    """From the normalising constant's expansion (Gaunt, Iyengar, Olde Daalhuis and Simsek 2019).

    log P(Y = y) is ν log Poisson(y) + c + (y − μ) dc/dμ, and log λ is νη + dc/dμ.
    """
    mu, half = mean.mu, (nu - 1) / 2
    first, second = half * (nu - 2) / (6 * nu * mu), half * (nu - 3) / (24 * (nu * mu) ** 2)
    c = half * (np.log(2 * np.pi) + mean.eta) + np.log(nu) / 2 + first + second
    tilt = ((half - first - 2 * second) / mu + 2 * half * mean.log_p) / mean.q
    level = (c + 2 * half * (mu * mean.log_p + mean.log_q)) / mean.p
    rise, bend = nu - (half - 2 * first - 6 * second) / mu, (half - 4 * first - 18 * second) / mu
    return np.array([tilt, level, rise, bend])


def _by_sums(mean: _Mean, nu: Floats) -> Floats:
    # A whole mean moves up by one rounding error, which keeps the variance from underflowing at a large ν.
    mu = np.where(mean.mu % 1 == 0, np.nextafter(mean.mu, np.inf), mean.mu)
    # Bernstein's bounds on Poisson's tails, to the power ν; and no tail outlasts the geometric's.
    down, skew = np.sqrt(2 * DEPTH * mu / nu), DEPTH / (3 * nu)
    up = np.minimum(skew + np.hypot(skew, down), -DEPTH / mean.log_p)
    # At a large ν, the two counts next to the mean begin with like chances.
    start = np.maximum(nu - 1, 0) * (np.log1p(np.floor(mu)) + mean.log_q)
    found = np.empty((4, len(mu)))
    for rows, counts, weights in summing_rules(np.floor(np.maximum(mu - down - 1, 0)), np.ceil(mu + up + 1)):
        own, excess = _Mean._make(part[rows] for part in mean), counts - mu[rows]
        blend = _blend(counts, own, nu[rows])
        slope = _balancing_slope(blend, weights, excess, start[rows])
        terms = blend + slope * excess
        log_total, shares = normalised(terms, weights)
        # Where zeros prevail, the others' share holds the digits that the total has lost.
        log_total = np.where(own.mu < 0.1, terms[0] - np.log1p(-shares[1:].sum(axis=0)), log_total)
        variance, third = np.sum(shares * excess**2, axis=0), np.sum(shares * excess**2 * excess, axis=0)
        rise = own.mu / variance
        found[:, rows] = slope / own.q, -log_total / own.p, rise, rise * (1 - rise * third / variance)
    return found


def _balancing_slope(log_terms: Floats, weights: Floats, excess: Floats, slope: Floats) -> Floats:
    """The multiple of the excess over the mean whose addition to the log terms gives them that mean.

    Newton's method runs on the log ratio of the moments above and below the mean. That is nearly straight,
    even at a large ν, where the mean itself is a staircase.
    """
    above, below = weights * np.maximum(excess, 0), weights * np.maximum(-excess, 0)
    sides = np.array([above, below, above * excess, below * excess])
    for _ in range(50):
        tilted = log_terms + slope * excess
        upper, lower, *moments = np.einsum("skn,kn->sn", sides, np.exp(tilted - tilted.max(axis=0)))
        imbalance = np.log(upper / lower)
        slope = slope - imbalance / (moments[0] / upper - moments[1] / lower)
        if not np.any(np.abs(imbalance) > 1e-7):
            break
    return slope


def _tolerance(eta: float, log_nu: float) -> Floats:
    """The tilt acts on y − μ over 1 + μ, so its errors matter less as the counts close in on their mean."""
    return 1e-10 * np.array([np.sqrt(1 + np.exp(eta + log_nu)), 1])


# In η and log ν. At a larger ν most cells would prove too rough, and the exact sums are short.
_TABLE = Patches(lambda eta, log_nu: _exact(eta, log_nu)[:2], _tolerance, box=((-24, -16), (24, 4)))


def _draws(log_centre: Floats, nu: Floats, sd: Floats, rng: np.random.Generator) -> Floats:
    """By rejection. The pmf is log-concave, so it lies under a flat top with a geometric tail on each side.

    ``log_centre`` is log λ / ν, and the mode is the whole part of its exponential.
    """

    def log_term(counts: Floats, rows: slice | np.ndarray = slice(None)) -> Floats:
        return np.asarray(nu[rows] * (counts * log_centre[rows] - special.gammaln(counts + 1)))

    mode = np.floor(np.exp(log_centre))
    # The first count of each tail, its log height, and the log ratio of the next count's to that.
    edges = np.array([np.maximum(mode - np.floor(sd), 0) - 1, mode + np.floor(sd) + 1])
    top, heights = log_term(mode), log_term(edges)
    falls = nu * np.array([np.log(np.maximum(edges[0], 0)) - log_centre, log_centre - np.log1p(edges[1])])
    falls = np.clip(falls, -1e300, -1e-300)
    left, right = np.exp(heights - top) / -np.expm1(falls)
    flat = edges[1] - edges[0] - 1
    counts, rows = np.empty(len(nu)), np.arange(len(nu))
    while len(rows):
        place = rng.random(len(rows)) * (left + flat + right)[rows] - left[rows]
        side, within = (place >= 0).astype(int), (place >= 0) & (place < flat[rows])
        fall = falls[side, rows]
        steps = np.floor(rng.standard_exponential(len(rows)) / -fall)
        tried = np.where(
            within, edges[0, rows] + 1 + np.floor(place), edges[side, rows] + (2 * side - 1) * steps
        )
        bound = np.where(within, top[rows], heights[side, rows] + fall * steps)
        counts[rows] = tried
        rows = rows[bound - log_term(tried, rows) > rng.standard_exponential(len(rows))]
    return counts


BASE = Base(
    name="compoisson",
    distribution=ComPoisson(),
    # At large means ν and α set the same variance, so one prior treats the two families alike.
    parameter=Hyperparameter("nu", "alpha", PCDispersion(1)),
    stan_name="com_poisson",
    stan_pmf="com_poisson",
)
