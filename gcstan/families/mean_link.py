"""The mean link: the event rate λ at which the gamma-count's mean is exp η.

log λ is read from a table, here and in ``stan/gamma_count_link.stan``, so both engines fit one model. It is a
cubic Hermite spline in η, whose values and slopes are cubic B-splines in 1/α on geometric knots. Those
reproduce the term in 1/α, which rules where the mean or α is small.
"""

from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters

TABLE_FILE = Path(__file__).with_name("mean_link.npy")
# The table's range and step in log α. Below it the counts are geometric, and α is held at that end.
# Above it the rate is that of the end.
LOWEST, HIGHEST, STEP = -13.0, 5.0, 0.2


@dataclass(frozen=True)
class ByMean(Distribution):
    """A gamma-count distribution that takes the log of its mean as η."""

    inner: Distribution

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        by_rate, *slopes = _by_rate(parameters, derivatives)
        return _chained(self.inner.log_between(low, high, by_rate, derivatives), *slopes)

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        by_rate, *slopes = _by_rate(parameters, derivatives)
        return _chained(self.inner.log_pmf(counts, by_rate, derivatives), *slopes)

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        if np.all(low <= 0) and np.all(high == np.inf):
            return np.exp(np.broadcast_to(parameters.eta, parameters.shape))
        return self.inner.mean(_by_rate(parameters)[0], low, high)

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        return self.inner.rvs(_by_rate(parameters)[0], rng)


@cache
def table() -> Floats:
    """A row for each knot: its η, then log λ and its slope in η for each B-spline in turn."""
    return np.asarray(np.load(TABLE_FILE))


@np.errstate(invalid="ignore")
def log_rate(
    eta: Floats, alpha: Floats, derivatives: bool = False
) -> tuple[Floats, Floats | float, Floats | float]:
    """log λ, and its first two derivatives in η if they are asked for."""
    knots = table()[:, 0]
    interval = np.searchsorted(knots[1:-1], eta, "right")
    first, weights = _b_splines(alpha)
    if np.size(alpha) == 1:
        shape = np.broadcast_shapes(np.shape(eta), np.shape(alpha))
        cubics = _cubics()[:, first.item() : first.item() + 4].swapaxes(1, 2) @ weights.ravel()
        c0, c1, c2, c3 = cubics.take(np.reshape(interval, shape), axis=1)
    else:
        flat, intervals = _cubics().reshape(4, -1), len(knots) - 1
        cell = first * intervals + interval
        c0, c1, c2, c3 = reduce(
            np.add, (w * flat.take(cell + j * intervals, 1) for j, w in enumerate(weights))
        )
    t = eta - knots.take(interval)
    value = c0 + t * (c1 + t * (c2 + t * c3))
    if not derivatives:
        return value, 0.0, 0.0
    return value, c1 + t * (2 * c2 + 3 * t * c3), 2 * c2 + 6 * t * c3


def _b_splines(alpha: Floats) -> tuple[Ints, Floats]:
    """The first of the four B-splines that cover each α, and their heights on a new first axis."""
    position = (HIGHEST - np.clip(np.log(alpha), LOWEST, HIGHEST)) / STEP
    first = np.fmin(position, (HIGHEST - LOWEST) / STEP - 1).astype(int)
    # The knots are the powers of q, and u lies between 1 and q.
    q, u = np.exp(STEP), np.exp(STEP * (position - first))
    falling = (q - u) ** 3 / ((q - 1) * (q - 1 / q) * (q - q**-2))
    rising = (u - 1) ** 3 / ((q - 1) * (q**2 - 1) * (q**3 - 1))
    # The middle two follow, since B-splines reproduce 1 and u.
    middle = 1 - falling - rising
    third = (3 * u / (1 / q + 1 + q) - falling / q - q**2 * rising - middle) / (q - 1)
    return first, np.array([falling, middle - third, third, rising])


@cache
def _cubics() -> Floats:
    """Power × B-spline × interval, in the distance from the interval's first knot."""
    widths, values, slopes = np.diff(table()[:, 0]), table()[:, 1::2].T, table()[:, 2::2].T
    chord = np.diff(values) / widths
    before, after = slopes[:, :-1] - chord, slopes[:, 1:] - chord
    cubics = np.array(
        [values[:, :-1], slopes[:, :-1], -(2 * before + after) / widths, (before + after) / widths**2]
    )
    # The outer intervals are straight, and rounding must not bend their continuations.
    cubics[2:, :, [0, -1]] = 0
    return cubics


def _by_rate(parameters: Parameters, derivatives: bool = False) -> tuple[Parameters, Counts, Counts]:
    assert parameters.dispersion is not None
    value, slope, bend = log_rate(parameters.eta, parameters.dispersion, derivatives)
    return Parameters(value, np.maximum(parameters.dispersion, np.exp(LOWEST)), parameters.zero), slope, bend


def _chained(inner: LogProbability, slope: Counts, bend: Counts) -> LogProbability:
    return LogProbability(inner.value, inner.slope * slope, inner.curvature * slope**2 + inner.slope * bend)
