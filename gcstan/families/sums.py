"""Probabilities of any range of counts, for a family that has a pmf but no formula for its tails."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cache

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters, pick

# Terms that lie this far below another, on the log scale, are left out.
DEPTH = 33.0
# So few terms cost less than asking whether they are needed.
_FEW = 16
# Sums are padded to one of these lengths. A longer one is its ends and an integral.
_LENGTHS = np.array([1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128])
# Σ f(k) over k ≥ 0 is the integral from −½, and these multiples of f(k) − f(−1 − k) for k = 0 to 3. They are
# the Euler–Maclaurin formula, with central differences for its derivatives.
_CORRECTION = np.array([26_202_905, -2_836_719, 371_173, -27_859]) / 464_486_400
_END, _NODES = 20, 96
# Terms evaluated at a time, so that they stay in the processor's cache.
_BLOCK = 2**15


class SummedDistribution(Distribution):
    """A family with the mean exp(η), described by a pmf that has one peak and is smooth between counts."""

    rate_is_mean = True

    @abstractmethod
    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        """For any real counts ≥ 0. At 0 it must keep its relative accuracy as the mean vanishes."""

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        parameters = parameters._replace(zero=None)
        shape = np.broadcast_shapes(np.shape(low), np.shape(high), parameters.shape)
        single = np.broadcast_to(low == high, shape)
        positive = np.broadcast_to((low == 1) & (high == np.inf) & (parameters.eta > -300), shape)
        summed = (low < high) & ((low > 0) | (high < np.inf)) & ~positive
        found = np.zeros((3, *shape))
        found[0] = np.where(high < low, -np.inf, 0)
        if single.any():
            own = self.log_pmf(pick(low, single), parameters.at(single), derivatives)
            found[:, single] = np.broadcast_arrays(*own)
        if positive.any():
            found[:, positive] = _complement(self.log_pmf(0.0, parameters.at(positive), derivatives))
        if summed.any():
            ends = pick(low, summed), pick(high, summed)
            found[:, summed] = self._by_shorter_sum(*ends, parameters.at(summed), derivatives)
        return LogProbability(*found) if derivatives else LogProbability(found[0])

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        shape = np.broadcast_shapes(np.shape(low), np.shape(high), parameters.shape)
        summed = np.broadcast_to((low > 1) | (high < np.inf), shape)
        # Leaving out the zeros only rescales the mean.
        log_total = self.log_between(np.where(summed, 0, low), np.inf, parameters).value if np.any(low) else 0
        mean = np.asarray(np.exp(np.broadcast_to(parameters.eta - log_total, shape)))
        if summed.any():
            mean[summed] = self._sums(pick(low, summed), pick(high, summed), parameters.at(summed), False)[3]
        return mean

    def _by_shorter_sum(self, low: Floats, high: Floats, parameters: Parameters, derivatives: bool) -> Floats:
        """Truncation often rules out only a few small counts and a negligible tail. Then those are summed."""
        mean = np.round(np.exp(parameters.eta))
        rows = np.flatnonzero((low <= np.minimum(mean + 1, _FEW)) & (high > np.maximum(mean, low) + _FEW))
        if np.any(high[rows] < np.inf):
            start, end = np.maximum(mean, low)[rows], np.minimum(high[rows], 1e300)
            terms = self.log_pmf(np.array([start, end]), _chosen(parameters, rows)).value
            rows = rows[terms[1] + np.log(end - start) < terms[0] - DEPTH]
        found = np.full((3, len(low)), -np.inf)
        found[:, rows], rows = 0, rows[low[rows] > 0]
        below = self._sums(np.zeros(len(rows)), low[rows] - 1, _chosen(parameters, rows), derivatives)
        found[:, rows] = _complement(LogProbability(*below[:3]))
        # A small complement has lost digits.
        rows = np.flatnonzero(~(found[0] > -2))
        found[:, rows] = self._sums(low[rows], high[rows], _chosen(parameters, rows), derivatives)[:3]
        return found

    def _sums(self, low: Floats, high: Floats, parameters: Parameters, derivatives: bool) -> Floats:
        """For flat arrays: the range's log probability, its two derivatives and its mean."""
        start = np.clip(np.round(np.exp(parameters.eta)), low, high)
        first, last = (self._last_needed(start, end, parameters) for end in (low, high))
        found = np.zeros((4, len(low)))
        for rows, counts, weights in summing_rules(first, last):
            terms = self.log_pmf(counts, parameters.of_rows(rows), derivatives)
            log_total, shares = normalised(terms.value, weights)
            found[0, rows], found[3, rows] = np.minimum(log_total, 0), np.sum(shares * counts, axis=0)
            if derivatives:
                found[1, rows] = slope = np.sum(shares * terms.slope, axis=0)
                found[2, rows] = np.sum(shares * (terms.curvature + (terms.slope - slope) ** 2), axis=0)
        return found

    def _last_needed(self, start: Floats, end: Floats, parameters: Parameters) -> Floats:
        """The count on the way from ``start`` to ``end`` at which the terms have become negligible."""
        last, rows = end.copy(), np.flatnonzero(np.abs(end - start) > _FEW)
        reaches = np.array([0.0, 8, 16, 32, 64])[:, None]
        while len(rows):
            way = end[rows] - start[rows]
            counts = start[rows] + np.clip(way, -reaches, reaches)
            terms = self.log_pmf(counts, parameters.of_rows(rows)).value
            going = (terms[1:] + np.log(reaches[1:]) > terms[0] - DEPTH) & (reaches[1:] < np.abs(way))
            last[rows] = counts[1 + going.argmin(axis=0), np.arange(len(rows))]
            rows, reaches = rows[going.all(axis=0)], reaches * 16
        return last


def summing_rules(first: Floats, last: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Sums of a smooth function over the counts from first to last, at a bounded cost.

    Each batch is the positions of some of the sums, then their nodes and weights, with a column for each sum.
    """
    kinds = np.searchsorted(_LENGTHS, last - first + 1)
    for kind in np.flatnonzero(np.bincount(kinds)):
        steps, chosen = np.arange(_LENGTHS.take(kind, mode="clip"))[:, None], np.flatnonzero(kinds == kind)
        for rows in np.array_split(chosen, 1 + len(chosen) * len(steps) // _BLOCK):
            if kind == len(_LENGTHS):
                yield rows, *_long_rule(first[rows], last[rows])
            else:
                counts = first[rows] + steps
                yield rows, np.minimum(counts, last[rows]), 1.0 * (counts <= last[rows])


def normalised(log_terms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The log of each column's weighted sum, and each term's share in it."""
    peak = np.maximum(log_terms.max(axis=0), -1e308)
    terms = weights * np.exp(log_terms - peak)
    total = terms.sum(axis=0)
    return peak + np.log(total), terms / total


def _long_rule(first: Floats, last: Floats) -> tuple[Floats, Floats]:
    """The integral is on a scale that is logarithmic near zero, where a pmf bends most, and even beyond."""
    steps, end_weights, nodes, weights = _constants()
    unit = (last - first) / 16
    ends = np.array([first + _END - 0.5, last - _END + 0.5]) / unit
    low, high = ends + np.log(-np.expm1(-ends))
    inner = np.logaddexp(0, low + (high - low) * nodes)
    inner_weights = -np.expm1(-inner) * weights * (unit * (high - low))
    end_weights = np.broadcast_to(end_weights, (len(steps), len(first)))
    return (
        np.vstack([first + steps, unit * inner, last - steps]),
        np.vstack([end_weights, inner_weights, end_weights]),
    )


@cache
def _constants() -> tuple[Floats, Floats, Floats, Floats]:
    """As columns: the distances from an end and their weights, then Gauss and Legendre's rule on (0, 1)."""
    ends = np.concatenate([np.ones(_END - len(_CORRECTION)), 1 - _CORRECTION[::-1], _CORRECTION])
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    steps = np.arange(len(ends), dtype=float)
    return steps[:, None], ends[:, None], (nodes[:, None] + 1) / 2, weights[:, None] / 2


def _chosen(parameters: Parameters, rows: Ints) -> Parameters:
    """Unlike ``of_rows``, it may choose none of one."""
    return Parameters._make(None if values is None else values[rows] for values in parameters)


def _complement(event: LogProbability) -> Floats:
    odds = 1 / np.expm1(-event.value)
    slope = -odds * event.slope
    return np.array([-np.log1p(odds), slope, slope * (event.slope - slope) - odds * event.curvature])
