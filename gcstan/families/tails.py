"""Probabilities of any range of counts, from a family's tails."""

from abc import abstractmethod

import numpy as np

from gcstan.arrays import Floats, Mask
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters, pick
from gcstan.families.ranges import mean_between

# A difference of two tails is trusted while it keeps this share of the larger one.
_LEAST_SHARE = 1e-4
# Below this a probability is about to lose digits to underflow.
TINY = 1e-280
_LAGUERRE_NODES, _LAGUERRE_WEIGHTS = np.polynomial.laguerre.laggauss(20)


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

    @abstractmethod
    def whole_mean(self, parameters: Parameters) -> Floats:
        """E[Y]."""

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        if np.all(low <= 0) and np.all(high == np.inf):
            return self.whole_mean(parameters)
        # Leaving out the zeros only rescales the mean.
        total = np.exp(self.log_between(low, high, parameters).value)
        mean = np.asarray(self.whole_mean(parameters) / total)
        summed = np.asarray((low > 1) | (high < np.inf) | (total < TINY))
        if summed.any():
            mean[summed] = mean_between(self, pick(low, summed), pick(high, summed), parameters.at(summed))
        return mean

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
        curvature = gain_slope - loss_slope - slope * slope
        if np.any(value < -100):
            slope, curvature = self._far_derivatives(low, beyond, parameters, value, slope, curvature)
        # The probability of a range is log-concave in η in every family.
        return LogProbability(value, slope, np.minimum(curvature, 0))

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
        """A tail is the flux's integral over η. Far out that is almost exponential: Gauss–Laguerre."""
        log_flux, slope = self.log_flux(k, parameters)
        nodes = _LAGUERRE_NODES[:, None]
        along, _ = self.log_flux(k, parameters._replace(eta=parameters.eta - nodes / slope))
        # The flux is log-concave, so only rounding can put it above its tangent.
        integral = _LAGUERRE_WEIGHTS @ np.exp(np.clip(along - log_flux + nodes, -50, 0))
        return np.asarray(np.where(log_flux == -np.inf, -np.inf, log_flux + np.log(integral / np.abs(slope))))

    def _log_difference(self, low: Floats, beyond: Floats, parameters: Parameters) -> Floats:
        below, above = self.log_tails_any(np.stack([low, beyond]), parameters)
        upper = above[0] < below[1]
        larger, smaller = np.where(upper, above, below[::-1])
        empty = (beyond <= low) | (larger == -np.inf)
        share = np.log(-np.expm1(np.minimum(smaller - larger, 0)))
        # Rounding can make two such logs equal, and then the share is far below the last digit.
        return np.asarray(np.where(empty, -np.inf, larger + np.where(larger < -1e13, 0, share)))

    def _far_derivatives(
        self,
        low: Counts,
        beyond: Counts,
        parameters: Parameters,
        value: Floats,
        slope: Floats,
        curvature: Floats,
    ) -> tuple[Floats, Floats]:
        """Where rounding has spoilt the derivatives, those of the nearer end's log flux are closer."""
        rounding = -1e-16 * value
        end = np.where((beyond == np.inf) | (parameters.eta < np.log(low)), low, beyond)
        up, down = (self.log_flux(end, parameters._replace(eta=parameters.eta + h))[1] for h in (1e-4, -1e-4))
        return (
            np.where(rounding < 1e-7, slope, self.log_flux(end, parameters)[1]),
            np.where(rounding * slope**2 < 1e-4 * (1 - curvature), curvature, (up - down) / 2e-4),
        )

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
