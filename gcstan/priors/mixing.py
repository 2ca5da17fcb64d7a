"""Priors for a share of variance and for a correlation."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincinv, betaln, exprel, xlogy

from gcstan.arrays import Floats
from gcstan.errors import ModelError
from gcstan.priors.base import Density
from gcstan.priors.parametric import Parametric, as_floats, checked_number

# Below this share, PCMix's density is taken as constant: its distance would be lost to cancellation.
_SMALLEST_MIX = 1e-8


class BetaShaped(Parametric):
    """A beta distribution stretched over the support."""

    stan_name = "stretched_beta"

    @property
    def shapes(self) -> tuple[float, float]:
        a, b = super().stan_arguments
        return a, b

    @property
    def stan_arguments(self) -> tuple[float, ...]:
        return *self.shapes, *self.support

    def _share(self, value: ArrayLike) -> Floats:
        low, high = self.support
        return np.asarray((as_floats(value) - low) / (high - low))

    def logpdf(self, value: ArrayLike) -> Floats:
        (a, b), (low, high), share = self.shapes, self.support, self._share(value)
        density = xlogy(a - 1, share) + xlogy(b - 1, 1 - share) - betaln(a, b) - np.log(high - low)
        return np.asarray(np.where((share < 0) | (share > 1), -np.inf, density))

    def cdf(self, value: ArrayLike) -> Floats:
        return np.asarray(betainc(*self.shapes, np.clip(self._share(value), 0, 1)))

    def ppf(self, probability: ArrayLike) -> Floats:
        low, high = self.support
        return np.asarray(low + (high - low) * betaincinv(*self.shapes, probability))


class Beta(BetaShaped):
    """For BYM2's mix. Beta(1, 1) is uniform.

    >>> float(gcstan.priors.Beta(2, 1).cdf(0.5).round(3))
    0.25
    """

    a: float
    b: float

    roles = ("mix",)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0


class SignedBeta(BetaShaped):
    """For a correlation ρ: (ρ + 1)/2 is Beta(a, b).

    >>> float(gcstan.priors.SignedBeta(2, 1).cdf(0).round(3))
    0.25
    """

    a: float
    b: float

    roles = ("rho",)

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0


class LKJ(BetaShaped):
    """One correlation's part in the density det(R)^(eta − 1) (Lewandowski, Kurowicka and Joe 2009).

    It is the distribution of a canonical partial correlation, which narrows with the number of effects that
    come later. The term supplies that number.

    >>> float(gcstan.priors.LKJ(1).cdf(0.5).round(3))
    0.75
    """

    eta: float
    later_effects: int = 0

    roles = ("rho",)
    signed = ("later_effects",)

    def __repr__(self) -> str:
        return f"LKJ({self.eta!r})"

    def among(self, later_effects: int) -> "LKJ":
        return replace(self, later_effects=later_effects)

    def like(self, default: Density) -> Density:
        return self.among(default.later_effects) if isinstance(default, LKJ) else self

    @property
    def shapes(self) -> tuple[float, float]:
        shape = self.eta + self.later_effects / 2
        return shape, shape

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0


class PCMix(Density):
    """The penalised-complexity prior for BYM2's mix φ, with P(φ < u) = a exactly.

    The distance from independent effects is d(φ)² = Σ [φ(g − 1) − log(1 + φ(g − 1))], over the non-zero
    eigenvalues g of the scaled ICAR's covariance. It is exponential, truncated at d(1). The term supplies
    the eigenvalues, as a few ``variances`` with ``weights``.

    >>> formula, graph = "cases ~ mrf(region, model='bym2')", "examples/data/districts.graph"
    >>> chosen = {"mix(mrf(region))": gcstan.priors.PCMix(0.5, 0.5)}
    >>> print(gcstan.Model(formula, districts, graph=graph, priors=chosen))
    Formula: ...
      mix(mrf(region))  PCMix(0.5, 0.5)
    """

    u: float = 0.5
    a: float = 2 / 3
    variances: Floats | None = None
    weights: Floats | None = None

    roles = ("mix",)
    stan_name = "pc_mix"

    def __post_init__(self) -> None:
        for name in ("u", "a"):
            object.__setattr__(self, name, checked_number(getattr(self, name), f"PCMix's {name}"))
        if self.u >= 1 or self.a >= 1:
            raise ModelError(f"{self!r} states P(mix < u) = a, so both must lie between 0 and 1.")

    def __repr__(self) -> str:
        return f"PCMix({self.u!r}, {self.a!r})"

    def on(self, variances: Floats, weights: Floats) -> "PCMix":
        return replace(self, variances=variances, weights=weights)

    def like(self, default: Density) -> Density:
        return replace(default, u=self.u, a=self.a) if isinstance(default, PCMix) else self

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """Each g − 1, and weights scaled so that d(1) = 1."""
        if self.variances is None or self.weights is None:
            raise ModelError("PCMix depends on a map. Take it from a model's hyperparameters.")
        excess = self.variances - 1
        return excess, self.weights / (self.weights @ (excess - np.log1p(excess)))

    def _distance(self, value: ArrayLike) -> tuple[Floats, Floats]:
        """d(φ) and its derivative."""
        (excess, weights), mix = self._spectrum, np.clip(value, _SMALLEST_MIX, 1)
        scaled = mix[..., None] * excess
        distance = np.sqrt((scaled - np.log1p(scaled)) @ weights)
        slope = (scaled * excess / (1 + scaled)) @ weights / (2 * distance)
        return distance * np.clip(value, 0, 1) / mix, slope

    @cached_property
    def _rate(self) -> float:
        """Negative if the statement favours large φ more than a uniform distance does."""
        from scipy.optimize import brentq

        distance = self._distance(self.u)[0]
        # The cdf is beyond a at these rates, by the untruncated exponential from either end.
        bounds = 2 * np.log(self.a) / (1 - distance), -2 * np.log1p(-self.a) / distance
        return float(brentq(lambda rate: _exponential_cdf(distance, rate) - self.a, *bounds, xtol=1e-14))

    @property
    def _log_mass(self) -> float:
        return float(np.log(exprel(-abs(self._rate))) + max(-self._rate, 0))

    @property
    def stan_arguments(self) -> tuple[float | Floats, ...]:
        return self._rate, self._log_mass, np.concatenate(self._spectrum)

    def logpdf(self, value: ArrayLike) -> Floats:
        value = np.asarray(value, dtype=float)
        distance, slope = self._distance(value)
        density = np.log(slope) - self._rate * distance - self._log_mass
        return np.where((value < 0) | (value > 1), -np.inf, density)

    def cdf(self, value: ArrayLike) -> Floats:
        return _exponential_cdf(self._distance(value)[0], self._rate)

    def ppf(self, probability: ArrayLike) -> Floats:
        probability = np.asarray(probability, dtype=float)
        low = np.zeros_like(probability)
        for width in 0.5 ** np.arange(1, 54):
            low += width * (self.cdf(low + width) <= probability)
        return np.where((probability >= 0) & (probability <= 1), low, np.nan)


def _exponential_cdf(distance: Floats, rate: float) -> Floats:
    """Of an exponential truncated to (0, 1), for a rate of either sign."""
    if rate < 0:
        return 1 - _exponential_cdf(1 - distance, -rate)
    return np.asarray(distance * exprel(-rate * distance) / exprel(-rate))
