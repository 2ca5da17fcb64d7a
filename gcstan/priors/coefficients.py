"""Priors for an intercept or a slope."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gcstan.arrays import Floats
from gcstan.priors.parametric import Parametric, as_floats


class CoefficientPrior(Parametric):
    """A density on the whole real line."""

    roles = ("coefficient", "slopes")
    signed = ("mean",)

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def gaussian(self) -> tuple[float, float]:
        """The mean and standard deviation of a normal that can stand in for it when preconditioning."""
        raise NotImplementedError


class Normal(CoefficientPrior):
    """The normal distribution.

    >>> float(gcstan.priors.Normal(0, 1).cdf(1.96).round(3))
    0.975
    """

    mean: float
    sd: float

    stan_name = "normal"

    def logpdf(self, value: ArrayLike) -> Floats:
        standard = (as_floats(value) - self.mean) / self.sd
        return -0.5 * standard**2 - math.log(self.sd * math.sqrt(2 * math.pi))

    def cdf(self, value: ArrayLike) -> Floats:
        return as_floats(special.ndtr((as_floats(value) - self.mean) / self.sd))

    def ppf(self, probability: ArrayLike) -> Floats:
        return as_floats(self.mean + self.sd * special.ndtri(probability))

    def gaussian(self) -> tuple[float, float]:
        return float(self.mean), float(self.sd)


class StudentT(CoefficientPrior):
    """Student's t with ``df`` degrees of freedom, shifted and scaled.

    >>> float(gcstan.priors.StudentT(1, 0, 2).cdf(2).round(3))
    0.75
    """

    df: float
    mean: float
    scale: float

    stan_name = "student_t"

    def logpdf(self, value: ArrayLike) -> Floats:
        standard = (as_floats(value) - self.mean) / self.scale
        constant = special.betaln(0.5, self.df / 2) + math.log(self.scale * math.sqrt(self.df))
        return as_floats(-(self.df + 1) / 2 * np.log1p(standard**2 / self.df) - constant)

    def cdf(self, value: ArrayLike) -> Floats:
        return as_floats(special.stdtr(self.df, (as_floats(value) - self.mean) / self.scale))

    def ppf(self, probability: ArrayLike) -> Floats:
        # SciPy gives +inf at probability 0.
        standard = np.copysign(special.stdtrit(self.df, probability), as_floats(probability) - 0.5)
        return as_floats(self.mean + self.scale * standard)

    def gaussian(self) -> tuple[float, float]:
        """The normal with the same central 68% interval, which exists even where the variance does not."""
        return float(self.mean), float(self.scale * special.stdtrit(self.df, special.ndtr(1.0)))
