"""The counts behind a normal model for log(y + u), u uniform: Y = floor(exp Z) with Z ~ Normal(η, σ)."""

import numpy as np
from scipy import special

from gcstan.arrays import Floats
from gcstan.families.base import Base, Counts, Parameters
from gcstan.families.tails import TailDistribution
from gcstan.priors import GammaPrecision
from gcstan.priors.base import Hyperparameter


class Jittered(TailDistribution):
    def at_least(self, k: Counts, parameters: Parameters) -> Floats:
        return np.asarray(special.ndtr(_standardised(k, parameters)))

    def log_tails(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        z = _standardised(k, parameters)
        return special.log_ndtr(-z), special.log_ndtr(z)

    def log_flux(self, k: Counts, parameters: Parameters) -> tuple[Floats, Floats]:
        z, sigma = _standardised(k, parameters), _sigma(parameters)
        return -0.5 * z * z - np.log(sigma * np.sqrt(2 * np.pi)), -z / sigma

    def whole_mean(self, parameters: Parameters) -> Floats:
        """Σ P(Y ≥ k): 64 uncertain terms one by one, and the rest by the Euler–Maclaurin formula."""
        sigma = _sigma(parameters)
        certain = np.floor(np.exp(parameters.eta - 8.3 * sigma))
        total = certain + sum(self.at_least(certain + k, parameters) for k in range(1, 65))
        edge = certain + 64.5
        z = _standardised(edge, parameters)
        integral = np.exp(parameters.eta + sigma**2 / 2) * special.ndtr(z + sigma) - edge * special.ndtr(z)
        first = -np.exp(self.log_flux(edge, parameters)[0]) / edge
        third = first * ((z / sigma - 1) * (z / sigma - 2) - sigma**-2) / edge**2
        return np.asarray(total + integral + first / 24 - 7 * third / 5760)

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        return np.floor(np.exp(parameters.eta + _sigma(parameters) * rng.standard_normal(parameters.shape)))


def _sigma(parameters: Parameters) -> Floats:
    assert parameters.dispersion is not None
    return parameters.dispersion


def _standardised(k: Counts, parameters: Parameters) -> Floats:
    return np.asarray((parameters.eta - np.log(k)) / _sigma(parameters))


BASE = Base(
    name="jittered",
    distribution=Jittered(),
    parameter=Hyperparameter("sigma", "sd", GammaPrecision(1e-5, 1e-5)),
    stan_name="jittered",
    stan_pmf="jittered",
)
