"""A response under a family: its counts, truncation, censoring and weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gcstan.arrays import Floats, Ints, Mask
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters, pick
from gcstan.families.interpolated import LOOSE, TIGHT
from gcstan.families.ranges import quantile
from gcstan.families.registry import Family
from gcstan.families.wrappers import Truncated
from gcstan.record import Record


class Likelihood(Record):
    """Rows lie on the last axis, and every method broadcasts over leading axes.

    Row i says that low[i] ≤ Y ≤ high[i], where Y is truncated to lb[i] ≤ Y ≤ ub[i].
    """

    family: Family
    # As the user gave them; NaN where missing or without exposure, and `low` where suppressed.
    counts: Floats
    # Both equal the count, unless the row is censored.
    low: Floats
    high: Floats
    lb: Floats
    ub: Floats
    # How many replicates each row stands for.
    weights: Floats

    @cached_property
    def observed(self) -> Mask:
        return ~np.isnan(self.counts)

    @cached_property
    def censored(self) -> Mask:
        return self.low < self.high

    @cached_property
    def suppressed(self) -> Mask:
        """Where a word stood for a range. A count under cens() is never the low end of a wider range."""
        return np.asarray(self.censored & (self.counts == self.low))

    @cached_property
    def truncated(self) -> Mask:
        return (self.lb > 0) | (self.ub < np.inf)

    @property
    def plain(self) -> bool:
        return not (self.family.has_zero or self.censored.any() or self.truncated.any())

    @cached_property
    def has_plain_mean(self) -> bool:
        """Whether E[Y] is exp η in every row."""
        return self.family.models_mean and not (self.family.has_zero or self.truncated.any())

    @property
    def key(self) -> Floats:
        """Finite, and equal for rows that say the same."""
        columns = np.column_stack([self.low, self.high, self.lb, self.ub])
        return np.asarray(np.nan_to_num(columns, nan=-2.0, posinf=-1.0))

    @cached_property
    def typical(self) -> Floats:
        """A finite value like each row's count, for starting values."""
        middle = np.where(self.high < np.inf, (self.low + self.high) / 2, self.low)
        return np.where(self.observed, middle, middle[self.observed].mean() if self.observed.any() else 1.0)

    def take(self, rows: Ints | Mask | slice) -> "Likelihood":
        columns = (self.counts, self.low, self.high, self.lb, self.ub, self.weights)
        return Likelihood(self.family, *(column[rows] for column in columns))

    def without(self, rows: Mask) -> "Likelihood":
        """The same rows, with these responses missing."""
        counts, low, high = np.where(rows, np.nan, [self.counts, self.low, self.high])
        return replace(self, counts=counts, low=low, high=high)

    def within_range(self, rows: Mask) -> "Likelihood":
        """These rows' counts, given that they lie in their ranges."""
        return replace(self, lb=np.where(rows, self.low, self.lb), ub=np.where(rows, self.high, self.ub))

    def reweighted(self, weights: Floats) -> "Likelihood":
        return replace(self, weights=np.asarray(weights, dtype=float))

    def log_likelihood(self, parameters: Parameters) -> Floats:
        """Of one replicate of each row, unweighted. A missing response has probability 1."""
        return self._log_probability(self._distribution, parameters).value

    def log_likelihood_many(self, parameters: Parameters) -> Floats:
        """The same within 1e-6, and far quicker where thousands of elements share a count."""
        return self._log_probability(self._interpolated, parameters).value

    def derivatives(self, parameters: Parameters) -> tuple[Floats, Floats, Floats]:
        """The log-likelihood and its first two derivatives in η."""
        value, slope, curvature = self._log_probability(self._distribution, parameters, derivatives=True)
        if np.shape(slope) != value.shape or np.shape(curvature) != value.shape:
            slope, curvature = slope + np.zeros_like(value), curvature + np.zeros_like(value)
        return value, np.asarray(slope), np.asarray(curvature)

    def below(self, parameters: Parameters) -> Floats:
        """P(Y < y) to six digits."""
        return self.cdf(self._range[0] - 1, parameters)

    @np.errstate(all="ignore")
    def cdf(self, counts: Floats, parameters: Parameters) -> Floats:
        """P(Y ≤ count) to six digits, for a whole number in each row."""
        return np.minimum(np.exp(self._interpolated.log_between(0.0, counts, parameters).value), 1)

    @np.errstate(all="ignore")
    def quantile(self, levels: Floats, parameters: Parameters) -> Floats:
        """The least count whose cdf reaches each level."""
        whole = np.ones(np.broadcast_shapes(np.shape(levels), parameters.shape, self.lb.shape), bool)
        levels, lb, ub = (pick(values, whole) for values in (levels, self.lb, self.ub))
        return quantile(self.family.distribution(), levels, lb, ub, parameters.at(whole)).reshape(whole.shape)

    def cdf_bounds(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y) to six digits; for a censored row, the cdf on either side of its range."""
        below = self.below(parameters)
        return below, np.minimum(below + np.exp(self.log_likelihood_many(parameters)), 1)

    @np.errstate(all="ignore")
    def mean(self, parameters: Parameters) -> Floats:
        """E[Y], to nine digits."""
        if self.truncated.all() or not self.truncated.any():
            return _zero_without_exposure(
                self._within_bounds(self.family.distribution(TIGHT)).mean, parameters
            )
        # Apart, the unbounded rows keep their closed form.
        means = np.empty(np.broadcast_shapes(parameters.shape, self.lb.shape))
        for rows in (self.truncated, ~self.truncated):
            means[..., rows] = self.take(rows).mean(parameters.of_rows(rows))
        return means

    @np.errstate(all="ignore")
    def pmf(self, counts: Counts | Ints, parameters: Parameters) -> Floats:
        return np.exp(self._distribution.log_pmf(np.asarray(counts, dtype=float), parameters).value)

    @np.errstate(all="ignore")
    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        """Whole numbers as floats, which cannot overflow."""
        return _zero_without_exposure(partial(self._distribution.rvs, rng=rng), parameters)

    @cached_property
    def _distribution(self) -> Distribution:
        return self._within_bounds(self.family.distribution())

    @cached_property
    def _interpolated(self) -> Distribution:
        return self._within_bounds(self.family.distribution(LOOSE))

    def _within_bounds(self, distribution: Distribution) -> Distribution:
        if not self.truncated.any():
            return distribution
        # Bounds that all rows share also hold for new rows, however many.
        lb, ub = (bound[0] if np.all(bound == bound[0]) else bound for bound in (self.lb, self.ub))
        return Truncated(distribution, lb, ub)

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        return np.where(self.observed, self.low, 0), np.where(self.observed, self.high, np.inf)

    @cached_property
    def _exact(self) -> bool:
        return bool(np.all(self.low == self.high))

    @np.errstate(all="ignore")
    def _log_probability(
        self, distribution: Distribution, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        if self._exact:
            return distribution.log_pmf(self.low, parameters, derivatives)
        return distribution.log_between(*self._range, parameters, derivatives)


def _zero_without_exposure(counts: Callable[[Parameters], Floats], parameters: Parameters) -> Floats:
    """Where η is −∞ the count is 0, even under a hurdle or a lower bound."""
    if not (empty := np.isneginf(parameters.eta)).any():
        return counts(parameters)
    return np.where(empty, 0.0, counts(parameters._replace(eta=np.where(empty, 0.0, parameters.eta))))
