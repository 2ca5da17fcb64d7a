"""Averages over the hyperparameters' posterior of what is known at the survey's points."""

from functools import cached_property

import numpy as np

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise
from gcstan.engines.laplace.pointwise import integrate_rows
from gcstan.engines.laplace.pool import resample
from gcstan.engines.laplace.survey import Survey


class Averages:
    """For each target of a survey, by its position."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._warped = survey.coordinates.warp(survey.pool.line)
        self._order = _cell_order(survey.pool.line)
        self.values = survey.coordinates.values(survey.pool.line)

    @cached_property
    def point_means(self) -> Floats:
        """Points × coefficients."""
        return np.array([point.mean for point in self.survey.points])

    @cached_property
    def coefficient_means(self) -> Floats:
        """Targets × coefficients."""
        return np.asarray(self.survey.pool.weights @ self._mixes @ self.point_means)

    @cached_property
    def linear_moments(self) -> tuple[Floats, Floats]:
        """Pool × linear coefficients: their conditional means and sds, in the data's units."""
        means = np.array([point.linear_means for point in self.survey.points])
        log_variances = np.log([point.linear_variances for point in self.survey.points])
        log_variances = np.minimum(self._mixes @ log_variances, log_variances.max(axis=0) + 1)
        return self._mixes @ means, np.exp(log_variances / 2)

    @cached_property
    def _mixes(self) -> Floats:
        return self.survey.interpolant.weights(self._warped)

    def resample(self, target: int, count: int, rng: np.random.Generator) -> Ints:
        """Positions in the pool, stratified over the hyperparameters."""
        return self._order[resample(self.survey.pool.weights[target, self._order], count, rng)]

    @cached_property
    def point_shares(self) -> Floats:
        """Targets × points: how much of the posterior lies nearest to each."""
        nearest = self.survey.interpolant.nearest(self._warped)
        return np.array(
            [np.bincount(nearest, row, len(self.survey.points)) for row in self.survey.pool.weights]
        )

    def pointwise(self, target: int, *, pit: bool) -> Pointwise:
        """For every row of the specification. Without ``pit`` its bounds are NaN."""
        return integrate_rows(self.survey, *self._rule(target), pit=pit)

    def _rule(self, target: int) -> tuple[Floats, Floats]:
        """A few places on the line, and positive weights that give the posterior's first two moments.

        They reach into the tails, where the posterior may move when a row is left out.
        """
        pool, interpolant = self.survey.pool, self.survey.interpolant
        weights, size = pool.weights[target], pool.line.shape[1]
        tempered = pool.tempered(target)
        count = 24 + 4 * size * (size + 1)
        chosen, copies = np.unique(
            self._order[resample(tempered[self._order], count, np.random.default_rng(0))], return_counts=True
        )
        misses = interpolant.trend(interpolant.whiten(self._warped[chosen])) - self._moments[target]
        return pool.line[chosen], _calibrate(copies * weights[chosen] / tempered[chosen], misses)

    @cached_property
    def _moments(self) -> Floats:
        interpolant = self.survey.interpolant
        return np.asarray(self.survey.pool.weights @ interpolant.trend(interpolant.whiten(self._warped)))


def _cell_order(line: Floats) -> Ints:
    """An order in which neighbours are alike, so that systematic resampling stratifies every column."""
    count, size = line.shape
    bins = max(2, round(1000 ** (1 / max(size, 1))))
    ranks = line.argsort(axis=0).argsort(axis=0)
    return np.lexsort([np.arange(count), *ranks.T[-1:], *(ranks.T[-2::-1] * bins // count)])


def _calibrate(weights: Floats, misses: Floats) -> Floats:
    """Tilt the weights exponentially until the weighted misses vanish, or as near as a small ridge allows."""
    ridge = 1e-6
    multipliers = np.zeros(misses.shape[1])
    tilted = weights / weights.sum()
    for _ in range(50):
        miss = tilted @ misses
        gradient = miss + ridge * multipliers
        if np.abs(gradient).max() < 1e-5:
            break
        hessian = (tilted * misses.T) @ misses - np.outer(miss, miss) + ridge * np.eye(len(miss))
        step = np.linalg.solve(hessian, gradient)
        # No weight that matters is multiplied by more than about e in one step.
        rise = np.max(-(misses - miss) @ step / np.maximum(1, -np.log(tilted + 1e-300) / 2))
        multipliers -= step / max(1.0, rise)
        exponents = misses @ multipliers
        tilted = weights * np.exp(exponents - exponents.max())
        tilted /= tilted.sum()
    return tilted
