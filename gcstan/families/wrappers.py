"""Truncation, zero inflation and hurdles, each round any distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gcstan.arrays import Floats, Mask
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters, pick
from gcstan.families.ranges import quantile


@dataclass(frozen=True)
class Truncated(Distribution):
    """The inner distribution, given that low ≤ Y ≤ high."""

    inner: Distribution
    low: Counts
    high: Counts

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        return self.inner.log_between(low, high, parameters, derivatives).given(
            self.inner.log_between(self.low, self.high, parameters, derivatives)
        )

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        outside = self._outside(counts)
        if outside.ndim == 1 and outside.any() and not (derivatives or outside.all()):
            # A hurdle's zeros may be most of the rows.
            rest = Truncated(self.inner, pick(self.low, ~outside), pick(self.high, ~outside))
            value = np.full(np.broadcast_shapes(parameters.shape, outside.shape), -np.inf)
            value[..., ~outside] = rest.log_pmf(pick(counts, ~outside), parameters.of_rows(~outside)).value
            return LogProbability(value)
        inside = self.inner.log_pmf(counts, parameters, derivatives).given(
            self.inner.log_between(self.low, self.high, parameters, derivatives)
        )
        return inside.times(np.where(outside, -np.inf, 0))

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        return self.inner.mean(parameters, np.maximum(low, self.low), np.minimum(high, self.high))

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """Draw again while that pays, then invert the cdf for the elements left."""
        shape = np.broadcast_shapes(parameters.shape, np.shape(self.low), np.shape(self.high))
        counts = np.asarray(
            self.inner.rvs(parameters._replace(eta=np.broadcast_to(parameters.eta, shape)), rng)
        )
        outside = np.asarray(self._outside(counts))
        if outside.any():
            rest = Truncated(self.inner, pick(self.low, outside), pick(self.high, outside))
            if outside.mean() < 0.9:
                counts[outside] = rest.rvs(parameters.at(outside), rng)
            else:
                levels = rng.random(outside.sum())
                counts[outside] = quantile(self.inner, levels, rest.low, rest.high, parameters.at(outside))
        return counts

    def _outside(self, counts: Counts) -> Mask:
        return np.asarray((counts < self.low) | (counts > self.high))


@dataclass(frozen=True)
class ZeroInflated(Distribution):
    """Zero with probability logistic(zero), and otherwise a draw from the inner distribution."""

    inner: Distribution

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        inner = self.inner.log_between(low, high, parameters._replace(zero=None), derivatives)
        return _mix(inner, np.asarray((low <= 0) & (high >= 0)), parameters)

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        inner = self.inner.log_pmf(counts, parameters._replace(zero=None), derivatives)
        return _mix(inner, np.asarray(counts == 0), parameters)

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        log_odds = -_logit(parameters)
        if np.any(low > 0) or np.any(high < np.inf):
            log_odds = np.where(
                low > 0, np.inf, log_odds + self.inner.log_between(low, high, parameters).value
            )
        return np.asarray(
            special.expit(log_odds) * self.inner.mean(parameters._replace(zero=None), low, high)
        )

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        counted = np.asarray(rng.random(parameters.shape) >= special.expit(_logit(parameters)))
        counts = np.zeros(parameters.shape)
        counts[counted] = self.inner.rvs(parameters.at(counted), rng)
        return counts


def hurdle(inner: Distribution) -> Distribution:
    """A hurdle inflates a distribution that has no zeros of its own."""
    return ZeroInflated(Truncated(inner, 1.0, np.inf))


def _logit(parameters: Parameters) -> Floats:
    assert parameters.zero is not None
    return parameters.zero


def _mix(inner: LogProbability, holds_zero: Mask, parameters: Parameters) -> LogProbability:
    logit = _logit(parameters)
    log_counted = -np.maximum(logit, 0) - np.log1p(np.exp(-np.abs(logit)))
    counted = inner.times(log_counted)
    return counted.plus(np.where(holds_zero, log_counted + logit, -np.inf)) if holds_zero.any() else counted
