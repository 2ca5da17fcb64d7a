"""A stand-in for a family where many draws of the same rows are wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.families.base import Counts, Distribution, LogProbability, Parameters
from gcstan.families.chebyshev import FEW, fewest, interpolate

# Tolerances on the log scale.
LOOSE, TIGHT = 2e-7, 1e-10

type RangeFunction = Callable[[Counts, Counts, Parameters], Floats]


@dataclass(frozen=True)
class Interpolated(Distribution):
    """Probabilities and means from one table for each distinct range of counts.

    It lies beneath the wrappers, so no table needs a third axis for the zeros. It gives no derivatives.
    """

    inner: Distribution
    tolerance: float

    def log_between(
        self, low: Counts, high: Counts, parameters: Parameters, derivatives: bool = False
    ) -> LogProbability:
        def exact(low: Counts, high: Counts, parameters: Parameters) -> Floats:
            return self.inner.log_between(low, high, parameters).value

        return LogProbability(_by_range(exact, low, high, parameters, self.tolerance))

    def log_pmf(self, counts: Counts, parameters: Parameters, derivatives: bool = False) -> LogProbability:
        def exact(counts: Counts, _: Counts, parameters: Parameters) -> Floats:
            return self.inner.log_pmf(counts, parameters).value

        if parameters.dispersion is None:
            # Poisson's formula is quicker than any table.
            return self.inner.log_pmf(counts, parameters)
        return LogProbability(_by_range(exact, counts, counts, parameters, self.tolerance))

    def mean(self, parameters: Parameters, low: Counts = 0.0, high: Counts = np.inf) -> Floats:
        def exact(low: Counts, high: Counts, parameters: Parameters) -> Floats:
            return np.log(self.inner.mean(parameters, low, high))

        large = np.prod(parameters.shape) >= FEW
        if not large or (self.inner.rate_is_mean and np.all(low <= 0) and np.all(high == np.inf)):
            return self.inner.mean(parameters, low, high)
        return np.exp(_by_range(exact, low, high, parameters, self.tolerance))

    def rvs(self, parameters: Parameters, rng: np.random.Generator) -> Floats:
        return self.inner.rvs(parameters, rng)


def _by_range(
    exact: RangeFunction, low: Counts, high: Counts, parameters: Parameters, tolerance: float
) -> Floats:
    parameters = parameters._replace(zero=None)
    shape = np.broadcast_shapes(parameters.shape, np.shape(low), np.shape(high))
    if np.prod(shape) < fewest(parameters) or max(np.ndim(low), np.ndim(high)) > 1:
        return exact(low, high, parameters)
    lows, highs = np.broadcast_to(low, shape[-1]), np.broadcast_to(high, shape[-1])
    parameters = parameters._replace(eta=np.broadcast_to(parameters.eta, shape))
    order = np.lexsort((highs, lows))
    changes = (lows[order][1:] != lows[order][:-1]) | (highs[order][1:] != highs[order][:-1])
    starts = np.flatnonzero(np.append(True, changes))
    sizes = np.diff(starts, append=len(order))
    tabled = sizes * np.prod(shape[:-1]) >= fewest(parameters)

    values = np.empty(shape[::-1]).T
    for start, size in zip(starts[tabled], sizes[tabled], strict=True):
        rows, first = _compact(order[start : start + size]), order[start]
        if highs[first] < lows[first]:
            values[..., rows] = -np.inf
        else:
            function = partial(exact, lows[first], highs[first])
            values[..., rows] = interpolate(function, parameters.of_rows(rows), tolerance)
    rest = order[np.repeat(~tabled, sizes)]
    if len(rest):
        values[..., rest] = exact(lows[rest], highs[rest], parameters.of_rows(rest))
    return values


def _compact(rows: Ints) -> Ints | slice:
    """Increasing rows as a slice where they have no gaps, which spares a copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
