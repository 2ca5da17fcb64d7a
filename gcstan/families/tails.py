"""Probabilities of any range of counts, from a family's tails."""

from abc import abstractmethod
from functools import cache

import numpy as np

from gcstan.arrays import Floats, Mask
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters, pick

# A difference of two tails is trusted while it keeps this share of the larger one.
_LEAST_SHARE = 1e-4
# Below this a probability is about to lose digits to underflow.
TINY = 1e-280


class TailDistribution(Distribution):
    """A family described by its upper tail P(Y ≥ k) and by that tail's derivative in η, the flux into k."""

    @abstractmethod
    def at_least(self, k: Counts, parameters: Parameters) -> Floats:
        """P(Y ≥ k) for finite k ≥ 1, as fast as can be. NaN sends an element to the careful path."""

    @abstractmethod
    def log_tails(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """log P(Y < k) and log P(Y ≥ k), however small, for flat arrays and finite k ≥ 1."""

    @abstractmethod
    def log_flux(self, k: Counts, parameters: Parameters) -> tuple[Floats, Floats]:
        """log dP(Y ≥ k)/dη and its derivative in η, for finite k ≥ 1."""

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        beyond = high + 1
        larger = self._at_least_any(low, parameters)
        probability = larger - self._at_least_any(beyond, parameters)
        value = np.asarray(np.log(probability))
        careful = np.asarray(~(probability > _LEAST_SHARE * larger + TINY))
        if careful.any():
            value[careful] = self._log_difference(
                pick(low, careful), pick(beyond, careful), parameters.at(careful)
            )
        if not derivatives:
            return LogProbability(value)
        gain, gain_slope = self._relative_flux(low, parameters, value)
        loss, loss_slope = self._relative_flux(beyond, parameters, value)
        slope = gain - loss
        # The probability of a range is log-concave in η in every family; far out, rounding could hide that.
        return LogProbability(value, slope, np.minimum(gain_slope - loss_slope - slope * slope, 0))

    def log_tails_any(self, k: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """As ``log_tails``, but k may also be 0 or infinite."""
        below, above = np.where(k <= 0, -np.inf, 0.0), np.where(k <= 0, 0.0, -np.inf)
        inner = ~((k <= 0) | (k == np.inf))
        below[inner], above[inner] = self.log_tails(k[inner], parameters.at(inner))
        return below, above

    def complete_tails(
        self, k: Floats, parameters: Parameters, smaller: Floats, upper: Mask
    ) -> tuple[Floats, Floats]:
        """Both log tails from the smaller, which is P(Y ≥ k) where ``upper``. Far out it may be 0 or NaN."""
        log_smaller = np.log(smaller)
        far = ~(smaller > TINY)
        if far.any():
            log_smaller[far] = self._log_far_tail(k[far], parameters.at(far))
        log_larger = np.log1p(-np.exp(log_smaller))
        return np.where(upper, log_larger, log_smaller), np.where(upper, log_smaller, log_larger)

    def _log_far_tail(self, k: Floats, parameters: Parameters) -> Floats:
        """A tail is the flux integrated over η. Far out that falls off almost exponentially: Gauss–Laguerre."""
        log_flux, slope = self.log_flux(k, parameters)
        nodes, weights = _laguerre()
        along, _ = self.log_flux(k, parameters._replace(eta=parameters.eta - nodes / slope))
        # The flux is log-concave, so only rounding can put it above its tangent.
        integral = weights @ np.exp(np.clip(along - log_flux + nodes, -50, 0))
        return np.where(log_flux == -np.inf, -np.inf, log_flux + np.log(integral / np.abs(slope)))

    def _log_difference(self, low: Floats, beyond: Floats, parameters: Parameters) -> Floats:
        below, above = self.log_tails_any(
            np.stack([low, beyond]),
            parameters,
        )
        upper = above[0] < below[1]
        larger, smaller = np.where(upper, above, below[::-1])
        empty = (beyond <= low) | (larger == -np.inf)
        return np.where(empty, -np.inf, larger + np.log(-np.expm1(np.minimum(smaller - larger, 0))))

    def _at_least_any(self, k: Counts, parameters: Parameters) -> Floats:
        inner = np.asarray((k > 0) & (k < np.inf))
        if inner.all():
            return self.at_least(k, parameters)
        shape = np.broadcast_shapes(inner.shape, parameters.shape)
        tail = np.broadcast_to(k <= 0, shape).astype(float)
        if inner.any():
            inner = np.broadcast_to(inner, shape)
            tail[inner] = self.at_least(pick(k, inner), parameters.at(inner))
        return tail

    def _relative_flux(
        self, k: Counts, parameters: Parameters, log_probability: Floats
    ) -> tuple[Floats, Floats]:
        """The first and second derivatives of P(Y ≥ k), over the probability."""
        inner = (k > 0) & (k < np.inf)
        log_flux, slope = self.log_flux(np.where(inner, k, 1), parameters)
        flux = np.where(inner, np.exp(log_flux - log_probability), 0)
        return flux, flux * slope


@cache
def _laguerre() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.laguerre.laggauss(20)
    return nodes[:, None], weights
