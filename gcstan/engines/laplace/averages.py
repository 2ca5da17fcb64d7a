"""Averages over the hyperparameters' posterior of what is known at the surrogate's points."""

from functools import cached_property

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise, resample
from gcstan.engines.laplace.importance import ImportanceSample, moments
from gcstan.engines.laplace.pointwise import integrate_rows
from gcstan.engines.laplace.surrogate import Surrogate

# The rule for the rows' criteria has this many nodes, and so many more for each second moment.
NODES, NODES_EACH = 24, 8
# About as many strata as there are draws to spread over them.
STRATA = 1000
# Newton's method for the rule's weights. The ridge bounds them where the nodes cannot match the moments.
MAX_ITERATIONS, TOLERANCE, RIDGE = 50, 1e-5, 1e-6


class Averages:
    """For each target, by its position. ``errors`` says how well the surrogate knows each posterior."""

    def __init__(self, surrogate: Surrogate, sample: ImportanceSample, errors: Floats) -> None:
        self.surrogate, self.sample, self.errors = surrogate, sample, errors
        self._order = _cell_order(sample.free)
        self.values = surrogate.coordinates.values(sample.free)

    @cached_property
    def point_means(self) -> Floats:
        """Points × coefficients."""
        return np.array([point.mean for point in self.surrogate.points])

    @cached_property
    def coefficient_means(self) -> Floats:
        """Targets × coefficients."""
        return np.asarray(self.sample.weights @ self._mixes @ self.point_means)

    @cached_property
    def linear_moments(self) -> tuple[Floats, Floats]:
        """Draws × linear coefficients: their conditional means and sds, in the data's units."""
        means = np.array([point.linear_means for point in self.surrogate.points])
        log_variances = np.log([point.linear_variances for point in self.surrogate.points])
        log_variances = np.minimum(self._mixes @ log_variances, log_variances.max(axis=0) + 1)
        return self._mixes @ means, np.exp(log_variances / 2)

    def linear_scatter(self, target: int) -> Floats:
        """The covariance of the linear coefficients' conditional means, on the internal scale."""
        means = self._mixes @ self.point_means[:, self.surrogate.latent.pattern.dense]
        return np.asarray(moments(means, self.sample.weights[[target]])[1][0])

    @cached_property
    def _mixes(self) -> Floats:
        return self.surrogate.interpolant.weights(self.sample.warped)

    def resample(self, target: int, count: int, rng: np.random.Generator) -> Ints:
        """Positions in the sample, stratified over the hyperparameters."""
        return self._order[resample(self.sample.weights[target, self._order], count, rng)]

    @cached_property
    def point_shares(self) -> Floats:
        """Targets × points: how much of the posterior lies nearest to each."""
        nearest = self.surrogate.interpolant.nearest(self.sample.warped)
        return np.array(
            [np.bincount(nearest, row, len(self.surrogate.points)) for row in self.sample.weights]
        )

    def pointwise(self, target: int, *, pit: bool) -> Pointwise:
        """For every row of the specification. Without ``pit`` its bounds are NaN."""
        return integrate_rows(self.surrogate, *self._rule(target), pit=pit)

    def _rule(self, target: int) -> tuple[Floats, Floats]:
        """A few places on the free scale, and positive weights that give the posterior's first two moments.

        They reach into the tails, where the posterior may move when a row is left out.
        """
        weights, size = self.sample.weights[target], self.sample.free.shape[1]
        tempered = self.sample.tempered(target)
        count = NODES + NODES_EACH * size * (size + 1) // 2
        chosen, copies = np.unique(
            self._order[resample(tempered[self._order], count, np.random.default_rng(0))], return_counts=True
        )
        misses = self._monomials[chosen] - weights @ self._monomials
        return self.sample.free[chosen], _calibrate(copies * weights[chosen] / tempered[chosen], misses)

    @cached_property
    def _monomials(self) -> Floats:
        return self.surrogate.interpolant.trend(self.surrogate.interpolant.whiten(self.sample.warped))


def _cell_order(free: Floats) -> Ints:
    """An order in which neighbours are alike, so that systematic resampling stratifies every column."""
    count, size = free.shape
    bins = max(2, round(STRATA ** (1 / max(size, 1))))
    ranks = free.argsort(axis=0).argsort(axis=0)
    return np.lexsort([np.arange(count), *ranks.T[-1:], *(ranks.T[-2::-1] * bins // count)])


def _calibrate(weights: Floats, misses: Floats) -> Floats:
    """Tilt the weights exponentially until the weighted misses vanish, or as near as a small ridge allows."""
    multipliers = np.zeros(misses.shape[1])
    tilted = weights / weights.sum()
    for _ in range(MAX_ITERATIONS):
        miss = tilted @ misses
        gradient = miss + RIDGE * multipliers
        if np.abs(gradient).max() < TOLERANCE:
            break
        hessian = (tilted * misses.T) @ misses - np.outer(miss, miss) + RIDGE * np.eye(len(miss))
        step = np.linalg.solve(hessian, gradient)
        # No weight that matters is multiplied by more than about e in one step.
        rise = np.max(-(misses - miss) @ step / np.maximum(1, -np.log(tilted + 1e-300) / 2))
        multipliers -= step / max(1.0, rise)
        exponents = misses @ multipliers
        tilted = weights * np.exp(exponents - exponents.max())
        tilted /= tilted.sum()
    return tilted
