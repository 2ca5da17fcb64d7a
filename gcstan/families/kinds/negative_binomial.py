"""The negative binomial with mean μ = exp(η) and variance μ + μ²/shape.

With p = μ/(μ + shape), P(Y ≥ k) is the regularised incomplete beta function I_p(k, shape).
"""

import numpy as np
from scipy import special

from gcstan.arrays import Floats
from gcstan.families.base import Base, Counts, LogProbability, Parameters
from gcstan.families.kinds.poisson import poisson_draws
from gcstan.families.tails import TailDistribution
from gcstan.priors import PCShape
from gcstan.priors.base import Hyperparameter


class NegativeBinomial(TailDistribution):
    rate_is_mean = True

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        shape, log_p, log_q = _log_shares(parameters)
        log_ways = -special.betaln(counts + 1, shape) - np.log(counts + shape)
        value = counts * log_p + shape * log_q + log_ways
        if not derivatives:
            return LogProbability(value)
        p, q = np.exp(log_p), np.exp(log_q)
        return LogProbability(value, counts * q - shape * p, -(counts + shape) * p * q)

    def at_least(self, k: Counts, parameters: Parameters) -> Floats:
        shape, log_p, log_q = _log_shares(parameters)
        if np.all(k == 1):
            return -np.expm1(k * shape * log_q)
        # Close to 1, p has lost the digits that matter.
        return np.asarray(np.where(log_q > -7, special.betainc(k, shape, np.exp(log_p)), np.nan))

    def log_tails(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        shape, log_p, log_q = _log_shares(parameters)
        mirrored = log_q < log_p
        arguments = np.where(mirrored, [shape, k, np.exp(log_q)], [k, shape, np.exp(log_p)])
        near, far = special.betainc(*arguments), special.betaincc(*arguments)
        return self.complete_tails(k, parameters, np.minimum(near, far), (near < far) != mirrored)

    def log_flux(self, k: Counts, parameters: Parameters) -> tuple[Floats, Floats]:
        shape, log_p, log_q = _log_shares(parameters)
        return k * log_p + shape * log_q - special.betaln(k, shape), k * np.exp(log_q) - shape * np.exp(log_p)

    def whole_mean(self, parameters: Parameters) -> Floats:
        return np.exp(np.broadcast_to(parameters.eta, parameters.shape))

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        shape = parameters.dispersion
        assert shape is not None
        log_frailty = np.log(rng.standard_gamma(shape, parameters.shape) / shape)
        return poisson_draws(np.asarray(np.exp(parameters.eta + log_frailty)), rng)


def _log_shares(parameters: Parameters) -> tuple[Floats, Floats, Floats]:
    """The shape, log p and log(1 − p)."""
    shape = parameters.dispersion
    assert shape is not None
    log_odds = parameters.eta - np.log(shape)
    rest = np.log1p(np.exp(-np.abs(log_odds)))
    return shape, np.minimum(log_odds, 0) - rest, -np.maximum(log_odds, 0) - rest


BASE = Base(
    name="negbinomial",
    distribution=NegativeBinomial(),
    parameter=Hyperparameter("shape", "shape", PCShape(1)),
    stan_name="negative_binomial",
    stan_pmf="neg_binomial_2_log",
)
