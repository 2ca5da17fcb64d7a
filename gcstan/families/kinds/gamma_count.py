"""The gamma-count distribution (Winkelmann 1995).

Y counts the events in unit time when waiting times are Gamma(α, rate x), x = α exp(η), so that η is
the log of the event rate. Then
P(Y ≥ k) = G(kα, x), with G the regularised lower incomplete gamma function.
"""

import numpy as np
from scipy import special

from gcstan.arrays import Floats
from gcstan.families import mean_link
from gcstan.families.base import Base, Counts, LogProbability, Parameters, pick
from gcstan.families.contour import contour_log_pmf
from gcstan.families.renewal import count_events, event_moments, lower_gamma
from gcstan.families.tails import TailDistribution
from gcstan.priors import PCDispersion
from gcstan.priors.base import Hyperparameter

# From this shape on, SciPy's series for G stops before it has converged once x is 4.5 sd below the shape.
_LARGE_SHAPE = 2e4


class GammaCount(TailDistribution):
    def alpha(self, parameters: Parameters) -> Floats | float:
        assert parameters.dispersion is not None
        return parameters.dispersion

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        alpha, shape = np.asarray(self.alpha(parameters)), parameters.shape
        if alpha.size > 1 or np.ndim(counts) != 1 or np.shape(counts) != shape[-1:] or np.prod(shape) < 200:
            return super().log_pmf(counts, parameters, derivatives)
        eta = np.broadcast_to(parameters.eta, shape)
        found = contour_log_pmf(np.asarray(counts), alpha.item(), eta, derivatives)
        # Far in a tail the rule's own error would swamp the curvature.
        left = ~((found.value > (-100 if derivatives else -np.inf)) & (found.value <= 0))
        if left.any():
            rest = super().log_pmf(pick(counts, left), parameters.at(left), derivatives)
            for values, replacement in zip(found[: 3 if derivatives else 1], rest, strict=False):
                np.place(np.asarray(values), left, replacement)
        return found

    def at_least(self, k: Counts, parameters: Parameters) -> Floats:
        alpha = self.alpha(parameters)
        return _lower_gamma(alpha * k, parameters.eta + np.log(alpha))

    def log_tails(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        alpha = self.alpha(parameters)
        shape, log_x = alpha * k, parameters.eta + np.log(alpha)
        x = np.exp(log_x)
        upper = x < shape
        smaller = np.empty_like(x)
        smaller[upper] = _lower_gamma(shape[upper], log_x[upper])
        smaller[~upper] = special.gammaincc(shape[~upper], x[~upper])
        return self.complete_tails(k, parameters, smaller, upper)

    def log_flux(self, k: Counts, parameters: Parameters) -> tuple[Floats, Floats]:
        alpha = self.alpha(parameters)
        shape, log_x = alpha * k, parameters.eta + np.log(alpha)
        x = np.exp(log_x)
        log_flux = shape * log_x - x - special.gammaln(shape)
        if np.any(shape > 1e3):
            # Those three terms nearly cancel, so use Stirling's series.
            log_ratio = parameters.eta - np.log(k)
            stirling = 0.5 * np.log(shape / (2 * np.pi)) - (1 - 1 / (30 * shape**2)) / (12 * shape)
            log_flux = np.where(shape > 1e3, stirling - shape * (np.expm1(log_ratio) - log_ratio), log_flux)
        return log_flux, shape - x

    def whole_mean(self, parameters: Parameters) -> Floats:
        return event_moments(parameters.eta, np.asarray(self.alpha(parameters)))[0]

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        log_rate = np.broadcast_to(parameters.eta, parameters.shape)
        return count_events(log_rate, np.broadcast_to(self.alpha(parameters), log_rate.shape), rng)


def _lower_gamma(shape: Counts, log_x: Floats) -> Floats:
    """G(shape, x), or NaN where SciPy's value is not accurate."""
    value = lower_gamma(shape, log_x)
    if np.any(shape > _LARGE_SHAPE):
        unconverged = (shape > _LARGE_SHAPE) & (shape - np.exp(log_x) > 4.4 * np.sqrt(shape))
        return np.where(unconverged, np.nan, value)
    return value


BASE = Base(
    name="gammacount",
    distribution=GammaCount(),
    parameter=Hyperparameter("alpha", "alpha", PCDispersion(1)),
    stan_name="gamma_count",
    stan_pmf="gamma_count",
    by_mean=mean_link.ByMean,
    link_table=mean_link.table,
)
