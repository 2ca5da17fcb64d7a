"""The counts behind a normal model for log(y + u), u uniform: Y = floor(exp Z) with Z ~ Normal(η, σ)."""

import numpy as np
from scipy import special

from gcstan.arrays import Floats
from gcstan.families.base import Counts, Parameters
from gcstan.families.tails import TailDistribution


class Jittered(TailDistribution):
    def at_least(self, k: Counts, parameters: Parameters) -> Floats:
        return np.asarray(special.ndtr(_standardised(k, parameters)))

    def log_tails(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        z = _standardised(k, parameters)
        return special.log_ndtr(-z), special.log_ndtr(z)

    def log_flux(self, k: Counts, parameters: Parameters) -> tuple[Floats, Floats]:
        z, sigma = _standardised(k, parameters), _sigma(parameters)
        return -0.5 * z * z - np.log(sigma * np.sqrt(2 * np.pi)), -z / sigma

    def mean(self, parameters: Parameters) -> Floats:
        """Σ P(Y ≥ k): the first terms one by one, and the rest as an integral with a midpoint correction."""
        sigma, edge = _sigma(parameters), 64.5
        total = sum(self.at_least(k, parameters) for k in range(1, 65))
        z = _standardised(edge, parameters)
        integral = np.exp(parameters.eta + sigma**2 / 2) * special.ndtr(z + sigma) - edge * special.ndtr(z)
        return np.asarray(total + integral - np.exp(self.log_flux(edge, parameters)[0]) / (24 * edge))

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        return np.floor(np.exp(parameters.eta + _sigma(parameters) * rng.standard_normal(parameters.shape)))


def _sigma(parameters: Parameters) -> Floats:
    assert parameters.dispersion is not None
    return parameters.dispersion


def _standardised(k: Counts, parameters: Parameters) -> Floats:
    return np.asarray((parameters.eta - np.log(k)) / _sigma(parameters))
