"""The negative binomial with mean μ = exp(η) and variance μ(1 + φ). Its shape, r = μ/φ, grows with the mean.

P(Y = y) = Γ(r + y) / (Γ(r) y!) · (1 + φ)^−r · (φ / (1 + φ))^y
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from gcstan.arrays import Floats
from gcstan.families.base import Base, Counts, LogProbability, Parameters
from gcstan.families.kinds.negative_binomial import NegativeBinomial
from gcstan.families.sums import SummedDistribution
from gcstan.priors import PCExcess
from gcstan.priors.base import Hyperparameter

# Stirling's series for log Γ(x) ends in these multiples of x^−1, x^−3, …. From x = 8 it is exact to 1e-12.
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS, _SHIFT = np.arange(1, 10, 2), 8


class NegativeBinomial1(SummedDistribution):
    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        phi = _phi(parameters)
        log_shape = np.minimum(parameters.eta - np.log(phi), 700)
        shape = np.exp(log_shape)
        ways, log_zero = _log_rising(shape, log_shape, counts, derivatives), -shape * np.log1p(phi)
        value = ways.value + log_zero - (counts * np.log1p(1 / phi) + special.gammaln(counts + 1))
        if not derivatives:
            return LogProbability(value)
        return LogProbability(value, ways.slope + log_zero, ways.curvature + log_zero)

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        shape = np.clip(np.exp(parameters.eta) / _phi(parameters), 1e-300, 1e300)
        return NegativeBinomial().rvs(parameters._replace(dispersion=shape), rng)


def _phi(parameters: Parameters) -> Floats:
    """Held where the counts have long been Poisson, so that the shape stays finite."""
    assert parameters.dispersion is not None
    return np.maximum(parameters.dispersion, 1e-30)


def _log_rising(r: Floats, log_r: Floats, y: Counts, derivatives: bool) -> LogProbability:
    """log Γ(r + y) − log Γ(r), and its derivatives in log r.

    SciPy's functions would cancel near Poisson, where r is huge, and its trigamma is slow. So both arguments
    move up by Γ(x + 1) = xΓ(x), and the two Stirling series are subtracted term by term.
    """
    low, high = r + _SHIFT, r + _SHIFT + y
    growth = np.log1p(y / low)
    product: Floats | float = 1.0
    for step in range(1, _SHIFT):
        product = product * ((r + step) / (r + step + y))
    # The first step stays in logs, since r may underflow.
    first = np.where(y > 0, log_r - np.log(r + y), 0)
    value = (high - 0.5) * growth + y * (np.log(low) - 1) + first + np.log(product)
    value += _stirling(high, 0) - _stirling(low, 0)
    if not derivatives:
        return LogProbability(value)

    # These two are r and r² times the differences of the digamma and of the trigamma function.
    near, far = r / low, r / high
    once = r * (growth + _stirling(high, 1) - _stirling(low, 1)) + (near - far) / 2
    twice = r * (r * (_stirling(high, 2) - _stirling(low, 2))) + (far**2 - near**2) / 2 - y * near * far
    for step in range(_SHIFT):
        near, far = (r / (r + step), r / (r + step + y)) if step else (np.ones(()), np.exp(first))
        once += near - far
        twice -= (near - far) * (near + far)
    return LogProbability(value, once, once + twice)


def _stirling(x: Floats, order: int) -> Floats:
    """This derivative of the end of Stirling's series."""
    inverse, factors = 1 / x, (1, -_POWERS, _POWERS * (_POWERS + 1))[order]
    square = inverse * inverse
    leading = (inverse, square, square * inverse)[order]
    return np.asarray(leading * polyval(square, _STIRLING * factors))


BASE = Base(
    name="negbinomial1",
    distribution=NegativeBinomial1(),
    parameter=Hyperparameter("phi", "excess", PCExcess(1)),
    stan_name="negative_binomial_1",
    stan_pmf="negative_binomial_1",
)
