"""Priors for the families' dispersions."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.priors.parametric import Positive, as_floats, checked_number

# Taylor coefficients in α − 1 of `_quotient`, highest power first.
_SERIES = [float(2 * (-1) ** k * special.zeta(k) * (1 - 1 / k)) for k in range(8, 1, -1)]
_SERIES_RADIUS = 0.01
# How wide, in log α, the smoothed density rounds off the kink.
_ROUNDING = 0.05


class PCDispersion(Positive):
    """The penalised-complexity prior that shrinks the gamma-count's α, or COM-Poisson's ν, towards Poisson.

    With R the ``ratio`` of the gamma waiting time's rate to the exponential's, the distance from Poisson is
    d(α) = √(2[(α − 1)ψ(α) − log Γ(α) + log R − α(1 − 1/R)]). On each side of its minimum, d − d_min is
    exponential with this ``rate``, and each side has half the mass.

    >>> gcstan.priors.PCDispersion(3).ppf([0.025, 0.975]).round(1).tolist()
    [0.5, 2.1]
    """

    rate: float = 1
    ratio: float = 1

    roles = ("alpha",)
    stan_name = "pc_dispersion"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-6 <= self.ratio <= 1e6:
            raise ModelError(f"PCDispersion's ratio must lie between 1e-6 and 1e6, not {self.ratio}.")

    def __repr__(self) -> str:
        return f"PCDispersion({self.rate})" if self.ratio == 1 else super().__repr__()

    @classmethod
    def between(cls, low: float, high: float, probability: float = 0.95, ratio: float = 1) -> "PCDispersion":
        """The prior whose rate gives P(low < α < high) this probability."""
        bounds = np.array([checked_number(end, "An end of the interval for α") for end in (low, high)], float)
        if checked_number(probability, "The interval's probability") >= 1:
            raise ModelError(f"The interval's probability must be below 1, not {probability}.")
        unit = cls(1, ratio)
        if not low < unit.centre < high:
            raise ModelError(
                f"The interval for α must hold {unit.centre:.4g}, the value that the prior shrinks to; "
                f"({low}, {high}) does not."
            )
        with np.errstate(all="ignore"):
            excess = np.abs(unit._signed_distance(bounds))
        rate = _solve(lambda rate: as_floats(1 - np.exp(-rate * excess).mean()), as_floats(probability))
        return cls(float(rate), ratio)

    @cached_property
    def centre(self) -> float:
        """The α nearest to Poisson, and the median. If the ratio is not 1, the density is zero there."""
        if self.ratio == 1:
            return 1.0
        return float(_solve(lambda alpha: (alpha - 1) * special.zeta(2, alpha), as_floats(self._tilt)))

    @property
    def gap(self) -> tuple[float, float] | None:
        width = self._least_distance / (self.centre * math.sqrt(self._curvature))
        return (math.log(self.centre), width) if width > 0 else None

    @property
    def stan_arguments(self) -> tuple[float, ...]:
        return self.rate, self.ratio, self._least_distance

    def smoothed_logpdf(self, value: ArrayLike) -> Floats:
        """With d rounded at its minimum, and with the |d′| of ratio 1, which has no zero."""
        alpha = as_floats(value)
        with np.errstate(all="ignore"):
            distance, slope = self._distance(alpha)
            if self.ratio != 1:
                slope = special.zeta(2, alpha) / np.sqrt(_quotient(alpha))
            rounded = np.sqrt(distance**2 + self._curvature * (_ROUNDING * self.centre) ** 2)
            smoothed = self._log_density(rounded, slope)
        return as_floats(np.where((alpha <= 0) | (alpha == math.inf), -math.inf, smoothed))

    @cached_property
    def _tilt(self) -> float:
        return 1 - 1 / self.ratio

    @cached_property
    def _gap(self) -> float:
        """d(1)² / 2."""
        return math.log(self.ratio) - self._tilt

    @cached_property
    def _least_distance(self) -> float:
        with np.errstate(all="ignore"):
            return float(self._distance(as_floats(self.centre))[0])

    @cached_property
    def _curvature(self) -> float:
        """The second derivative of d²/2 at the centre."""
        return float(special.zeta(2, self.centre) - 2 * (self.centre - 1) * special.zeta(3, self.centre))

    def _distance(self, alpha: Floats) -> tuple[Floats, Floats]:
        """d and |d′|."""
        shift, trigamma, quotient = alpha - 1, special.zeta(2, alpha), _quotient(alpha)
        if self.ratio == 1:
            root = np.sqrt(quotient)
            return abs(shift) * root, trigamma / root
        distance = np.sqrt(abs(shift * (shift * quotient - 2 * self._tilt) + 2 * self._gap))
        return distance, abs(shift * trigamma - self._tilt) / distance

    def _signed_distance(self, alpha: Floats) -> Floats:
        """It rises with α and is Laplace-distributed."""
        return np.copysign(self._distance(alpha)[0] - self._least_distance, alpha - self.centre)

    def _log_density(self, distance: Floats, slope: Floats) -> Floats:
        return np.log(slope * (self.rate / 2)) - self.rate * (distance - self._least_distance)

    def _logpdf(self, value: Floats) -> ArrayLike:
        # Below this the trigamma function overflows, while the density has long been zero.
        return self._log_density(*self._distance(np.maximum(value, 1e-150)))

    def _cdf(self, value: Floats) -> ArrayLike:
        signed = self._signed_distance(value)
        tail = 0.5 * np.exp(-self.rate * abs(signed))
        return np.where(signed < 0, tail, 1 - tail)

    def _ppf(self, probability: Floats) -> ArrayLike:
        excess = -np.log(2 * np.minimum(probability, 1 - probability)) / self.rate
        solved = _solve(self._signed_distance, np.copysign(excess, probability - 0.5))
        return np.where(probability == 0.5, self.centre, solved)


class PCShape(Positive):
    """Shrinks the negative binomial towards Poisson: 1/√shape is exponential with this ``rate``.

    1/√shape is the coefficient of variation of the Poisson rate, and to first order the distance of the
    gamma mixing distribution from a constant. So P(shape < 1) = exp(−rate).

    >>> float(gcstan.priors.PCShape(1).cdf(1).round(3))
    0.368
    """

    rate: float = 1

    roles = ("shape",)
    stan_name = "pc_shape"

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(self.rate / 2) - 1.5 * np.log(value) - self.rate / np.sqrt(value)

    def _cdf(self, value: Floats) -> ArrayLike:
        return np.exp(-self.rate / np.sqrt(value))

    def _ppf(self, probability: Floats) -> ArrayLike:
        return (self.rate / np.log(probability)) ** 2


class PCExcess(Positive):
    """Shrinks a variance μ(1 + φ) towards Poisson's: log(1 + φ) is exponential with this ``rate``.

    At large means, log(1 + φ) is proportional to the distance from Poisson in Fisher's metric. The variance
    exceeds k times the mean with probability k^−rate, a tail heavy enough for counts in the thousands.

    >>> float(gcstan.priors.PCExcess(1).cdf(3).round(3))
    0.75
    """

    rate: float = 1

    roles = ("excess",)
    stan_name = "pc_excess"

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(self.rate) - (self.rate + 1) * np.log1p(value)

    def _cdf(self, value: Floats) -> ArrayLike:
        return -np.expm1(-self.rate * np.log1p(value))

    def _ppf(self, probability: Floats) -> ArrayLike:
        return np.expm1(-np.log1p(-probability) / self.rate)


class Gamma(Positive):
    """The gamma distribution, whose mean is shape / rate.

    >>> float(gcstan.priors.Gamma(1, 1).cdf(1).round(3))
    0.632
    """

    shape: float
    rate: float

    roles = ("alpha", "shape", "excess")
    stan_name = "gamma"

    def _logpdf(self, value: Floats) -> ArrayLike:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant + (self.shape - 1) * np.log(value) - self.rate * value

    def _cdf(self, value: Floats) -> ArrayLike:
        return np.asarray(special.gammainc(self.shape, self.rate * value))

    def _ppf(self, probability: Floats) -> ArrayLike:
        return np.asarray(special.gammaincinv(self.shape, probability) / self.rate)


def _quotient(alpha: Floats) -> Floats:
    """d² / (α − 1)² at ratio 1. The direct form is 0/0 at α = 1."""
    shift = alpha - 1
    series = shift * 0
    for coefficient in _SERIES:
        series = series * shift + coefficient
    direct = 2 * (special.digamma(alpha) - special.gammaln(alpha) / shift) / shift
    return as_floats(np.where(abs(shift) < _SERIES_RADIUS, series, direct))


def _solve(rising: Callable[[Floats], Floats], target: Floats) -> Floats:
    """The positive numbers at which a rising function meets its targets, by bisection of their logarithm."""
    logarithm, step = np.zeros_like(target), 128.0
    while step > 1e-15:
        logarithm = logarithm + np.where(rising(np.exp(logarithm)) < target, step, -step)
        step /= 2
    return np.exp(logarithm)
