"""Poisson, as the gamma-count's case α = 1."""

import numpy as np

from gcstan.arrays import Floats
from gcstan.families.base import Base, Counts, LogProbability, Parameters
from gcstan.families.kinds.gamma_count import GammaCount
from gcstan.families.renewal import count_events


class Poisson(GammaCount):
    rate_is_mean = True

    def alpha(self, parameters: Parameters) -> float:
        return 1.0

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        log_flux, slope = self.log_flux(counts + 1, parameters)
        value = log_flux - parameters.eta
        if not derivatives:
            return LogProbability(value)
        return LogProbability(value, slope - 1, -np.exp(parameters.eta))

    def whole_mean(self, parameters: Parameters) -> Floats:
        return np.exp(parameters.eta)

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        return poisson_draws(np.broadcast_to(np.exp(parameters.eta), parameters.shape), rng)


def poisson_draws(rate: Floats, rng: np.random.Generator) -> Floats:
    # NumPy's sampler loses accuracy, and then refuses, as the rate grows.
    large = ~(rate < 1e9)
    counts = np.asarray(rng.poisson(np.where(large, 0, rate)), dtype=float)
    counts[large] = count_events(np.log(rate[large]), np.ones(large.sum()), rng)
    return counts


BASE = Base("poisson", Poisson(), parameter=None, stan_name="poisson", stan_pmf="poisson_log")
