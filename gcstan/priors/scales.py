"""Priors for a scale. Each is a density of σ, even where it is stated for the precision τ = 1/σ²."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.priors.parametric import Positive


class PCScale(Positive):
    """The penalised-complexity prior with P(σ > u) = a: σ is exponential (Simpson et al. 2017).

    >>> float(gcstan.priors.PCScale(1, 0.01).cdf(1).round(3))
    0.99
    """

    u: float = 1
    a: float = 0.01

    roles = ("sd",)
    stan_name = "pc_scale"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.a >= 1:
            raise ModelError(f"PCScale(u, a) states P(σ > u) = a, so a must be below 1, not {self.a}.")

    @property
    def rate(self) -> float:
        return -math.log(self.a) / self.u

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(self.rate) - self.rate * value

    def _cdf(self, value: Floats) -> ArrayLike:
        return -np.expm1(-self.rate * value)

    def _ppf(self, probability: Floats) -> ArrayLike:
        return -np.log1p(-probability) / self.rate


class HalfCauchy(Positive):
    """σ is the absolute value of a Cauchy variable.

    >>> float(gcstan.priors.HalfCauchy(2).cdf(2).round(3))
    0.5
    """

    scale: float

    roles = ("sd",)
    stan_name = "half_cauchy"

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(2 / (math.pi * self.scale)) - np.log1p((value / self.scale) ** 2)

    def _cdf(self, value: Floats) -> ArrayLike:
        return 2 / math.pi * np.arctan(value / self.scale)

    def _ppf(self, probability: Floats) -> ArrayLike:
        return self.scale * np.tan(math.pi / 2 * probability)


class HalfNormal(Positive):
    """σ is the absolute value of a normal variable.

    >>> float(gcstan.priors.HalfNormal(1).cdf(1.96).round(3))
    0.95
    """

    scale: float

    roles = ("sd",)
    stan_name = "half_normal"

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(math.sqrt(2 / math.pi) / self.scale) - 0.5 * (value / self.scale) ** 2

    def _cdf(self, value: Floats) -> ArrayLike:
        return np.asarray(special.erf(value / (self.scale * math.sqrt(2))))

    def _ppf(self, probability: Floats) -> ArrayLike:
        return np.asarray(self.scale * math.sqrt(2) * special.erfinv(probability))


class GammaPrecision(Positive):
    """The precision 1/σ² is gamma with this shape and rate.

    >>> float(gcstan.priors.GammaPrecision(1, 1).cdf(1).round(3))
    0.368
    """

    shape: float
    rate: float

    roles = ("sd",)
    stan_name = "gamma_precision"

    def _logpdf(self, value: Floats) -> ArrayLike:
        constant = math.log(2) + self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant - (2 * self.shape + 1) * np.log(value) - self.rate / value**2

    def _cdf(self, value: Floats) -> ArrayLike:
        return np.asarray(special.gammaincc(self.shape, self.rate / value**2))

    def _ppf(self, probability: Floats) -> ArrayLike:
        return np.asarray(np.sqrt(self.rate / special.gammainccinv(self.shape, probability)))


class UniformPrecision(Positive):
    """The precision 1/σ² is uniform between ``low``, which may be zero, and ``high``.

    >>> float(gcstan.priors.UniformPrecision(0, 4).cdf(1).round(3))
    0.75
    """

    low: float
    high: float

    roles = ("sd",)
    signed = ("low",)
    stan_name = "uniform_precision"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.low < self.high:
            raise ModelError(f"UniformPrecision needs 0 ≤ low < high, not {self.low} and {self.high}.")

    @property
    def support(self) -> tuple[float, float]:
        return self.high**-0.5, self.low**-0.5 if self.low else math.inf

    def _logpdf(self, value: Floats) -> ArrayLike:
        return math.log(2 / (self.high - self.low)) - 3 * np.log(value)

    def _cdf(self, value: Floats) -> ArrayLike:
        return (self.high - value**-2) / (self.high - self.low)

    def _ppf(self, probability: Floats) -> ArrayLike:
        return (self.low + (1 - probability) * (self.high - self.low)) ** -0.5
