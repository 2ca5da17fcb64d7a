"""The gamma-count distribution in SciPy's style."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gcstan.arrays import Floats, Mask
from gcstan.errors import ModelError
from gcstan.families.base import Parameters
from gcstan.families.interpolated import TIGHT, Interpolated
from gcstan.families.kinds.gamma_count import GammaCount
from gcstan.families.mean_link import log_rate
from gcstan.families.ranges import quantile
from gcstan.families.renewal import event_moments

_FAMILY = GammaCount()


class GammaCountDistribution:
    """The number of events in unit time, when waits are gamma with shape ``alpha`` and mean 1/``rate``.

    ``alpha`` = 1 is Poisson; above 1 is under-dispersed, and below 1 over-dispersed. ``rate`` is not the
    mean; the method ``rate`` finds it from one. Arguments broadcast, and invalid parameters give NaN.

    >>> round(float(gcstan.gammacount.mean(5, 1)), 3)
    0.592
    """

    @np.errstate(all="ignore")
    def logpmf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        counts, parameters, valid = _arguments(y, alpha, rate)
        possible = (counts >= 0) & (counts == np.floor(counts)) & (counts < np.inf)
        value = _FAMILY.log_pmf(np.where(possible, counts, 0), parameters).value
        return _filled(np.where(possible, value, -np.inf), valid)

    def pmf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        return np.exp(self.logpmf(y, alpha, rate))

    def logcdf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        """log P(Y ≤ y).

        >>> float(gcstan.gammacount.logcdf(0, alpha=1, rate=3).round(6))
        -3.0
        """
        return _log_tails(y, alpha, rate)[0]

    def cdf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        return np.exp(self.logcdf(y, alpha, rate))

    def logsf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        """log P(Y > y).

        >>> float(gcstan.gammacount.logsf(0, alpha=1, rate=np.log(2)).round(3))
        -0.693
        """
        return _log_tails(y, alpha, rate)[1]

    def sf(self, y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        return np.exp(self.logsf(y, alpha, rate))

    @np.errstate(all="ignore")
    def ppf(self, q: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> Any:
        """The least count whose cdf reaches ``q``. As in SciPy, it is −1 at 0 and infinite at 1.

        >>> gcstan.gammacount.ppf([0.025, 0.975], alpha=4, rate=10).tolist()
        [7.0, 13.0]
        """
        levels, parameters, valid = _arguments(q, alpha, rate)
        counts = np.select([levels == 0, levels == 1], [-1, np.inf], np.nan)
        inner = (levels > 0) & (levels < 1)
        # A level that came from cdf() must give its count back, in spite of rounding.
        slack = 1e-11 * np.minimum(levels, 1 - levels) + 4e-16 * levels
        counts[inner] = quantile(_FAMILY, (levels - slack)[inner], 0.0, np.inf, parameters.at(inner))
        return _filled(counts, valid)

    @np.errstate(all="ignore")
    def mean(self, alpha: ArrayLike, rate: ArrayLike) -> Any:
        _, parameters, valid = _arguments(0, alpha, rate)
        return _filled(Interpolated(_FAMILY, TIGHT).mean(parameters), valid)

    @np.errstate(all="ignore")
    def rate(self, alpha: ArrayLike, mean: ArrayLike) -> Any:
        """The rate that the mean link gives this mean. It underflows where α·mean is below about 0.001.

        >>> float(gcstan.gammacount.rate(alpha=4, mean=10).round(3))
        10.375
        """
        _, parameters, valid = _arguments(0, alpha, mean)
        found = np.exp(log_rate(parameters.eta, np.asarray(parameters.dispersion))[0])
        return _filled(np.where(parameters.eta > -np.inf, found, 0), valid)

    @np.errstate(all="ignore")
    def var(self, alpha: ArrayLike, rate: ArrayLike) -> Any:
        _, parameters, valid = _arguments(0, alpha, rate)
        return _filled(event_moments(parameters.eta, np.asarray(parameters.dispersion))[1], valid)

    @np.errstate(all="ignore")
    def rvs(
        self,
        alpha: ArrayLike,
        rate: ArrayLike,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> Any:
        """Exact draws: integers, or floats if one is too large for an integer.

        >>> float(gcstan.gammacount.rvs(alpha=4, rate=20, size=10_000, random_state=1).var().round())
        5.0
        """
        if size is not None:
            alpha, rate = np.broadcast_to(alpha, size), np.broadcast_to(rate, size)
        _, parameters, valid = _arguments(0, alpha, rate)
        if not valid.all():
            raise ModelError("To draw counts, alpha must be positive, rate not negative, and both finite.")
        counts = _FAMILY.rvs(parameters, np.random.default_rng(random_state)).reshape(valid.shape)
        return (counts.astype(np.int64) if np.all(counts < 2.0**63) else counts)[()]


def _arguments(first: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> tuple[Floats, Parameters, Mask]:
    """Flat copies of the valid elements, and where those lie."""
    values, shape, rates = np.broadcast_arrays(*(np.asarray(a, dtype=float) for a in (first, alpha, rate)))
    valid = np.asarray((shape > 0) & (shape < np.inf) & (rates >= 0) & (rates < np.inf) & ~np.isnan(values))
    return values[valid], Parameters(np.log(rates[valid]), shape[valid]), valid


def _filled(values: Floats, valid: Mask) -> Any:
    result = np.full(valid.shape, np.nan)
    result[valid] = values
    return result[()]


@np.errstate(all="ignore")
def _log_tails(y: ArrayLike, alpha: ArrayLike, rate: ArrayLike) -> tuple[Any, Any]:
    counts, parameters, valid = _arguments(y, alpha, rate)
    below, above = _FAMILY.log_tails_any(np.floor(counts) + 1, parameters)
    return _filled(below, valid), _filled(above, valid)


gammacount = GammaCountDistribution()
