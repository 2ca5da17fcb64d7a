"""Averages over the hyperparameters' posterior of what is known at the survey's points."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise
from gcstan.engines.laplace.pool import resample
from gcstan.engines.laplace.quadrature import CHUNK, gauss_rule
from gcstan.engines.laplace.survey import Survey
from gcstan.families.base import Parameters

# A row's leave-one-out figures are marked unreliable if leaving it out moves its predictor by this many
# standard deviations, or multiplies the weight of one point of the survey by so much that it dominates.
FARTHEST_CAVITY = 6.0
LARGEST_SHARE = 0.7


class Averages:
    """For each target of a survey, by its position."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._warped = survey.coordinates.warp(survey.pool.line)
        self._order = np.argsort(survey.pool.line[:, :1].sum(axis=1))
        self.values = survey.coordinates.values(survey.pool.line)

    @cached_property
    def point_means(self) -> Floats:
        """Points × coefficients."""
        return np.array([point.mean for point in self.survey.points])

    @cached_property
    def coefficient_means(self) -> Floats:
        """Targets × coefficients."""
        return self.survey.pool.weights @ self._mixes @ self.point_means

    @cached_property
    def linear_moments(self) -> tuple[Floats, Floats]:
        """Pool × linear coefficients: their conditional means and standard deviations, in the data's units."""
        spec = self.survey.latent.spec
        means = self.point_means[:, spec.slices["mean"]] @ spec.predictors[0].linear.to_reported.T
        log_variances = np.log([point.linear_variances for point in self.survey.points])
        log_variances = np.minimum(self._mixes @ log_variances, log_variances.max(axis=0) + 1)
        return self._mixes @ means, np.exp(log_variances / 2)

    @cached_property
    def _mixes(self) -> Floats:
        return self.survey.interpolant.weights(self._warped)

    def resample(self, target: int, count: int, rng: np.random.Generator) -> Ints:
        """Positions in the pool, stratified along the first hyperparameter."""
        return self._order[resample(self.survey.pool.weights[target, self._order], count, rng)]

    @cached_property
    def point_weights(self) -> Floats:
        """Targets × points: positive weights that give the posterior's first two moments, where any can."""
        interpolant, weights = self.survey.interpolant, self.survey.pool.weights
        nearest = interpolant.distances(self._warped).argmin(axis=1)
        features = interpolant.trend(interpolant.knots)
        wanted = weights @ interpolant.trend(interpolant.whiten(self._warped))
        cells = [np.bincount(nearest, row, len(features)) for row in weights]
        return np.array(
            [_calibrate(cell + 1e-9, features - goal) for cell, goal in zip(cells, wanted, strict=True)]
        )

    def dispersion(self, target: int) -> Floats | None:
        """Its geometric mean."""
        if self.survey.latent.spec.dispersion is None:
            return None
        return np.exp(self.survey.pool.weights[target] @ self.survey.pool.line[:, :1])

    def pointwise(self, target: int, *, pit: bool) -> Pointwise:
        """For every row of the specification. Without ``pit`` its bounds are NaN."""
        latent = self.survey.latent
        count = len(latent.likelihood.counts)
        step = max(1, 16 * CHUNK // len(self.survey.points))
        parts = [self._mix(target, slice(start, start + step), pit) for start in range(0, count, step)]
        whole = np.full((len(parts[0]), len(latent.spec.data)), np.nan)
        whole[:, latent.spec.likelihood.observed] = np.hstack(parts)[:, latent.merged_into]
        return Pointwise(*whole)

    def _mix(self, target: int, rows: slice, pit: bool) -> Floats:
        used = np.flatnonzero(self.point_weights[target] > 1e-7)
        weights = self.point_weights[target, used] / self.point_weights[target, used].sum()
        kept = [[field[rows] for field in self.survey.points[k].rows] for k in used]
        slope, log_weight, centres, spreads, means, variances, log_means, log_cpos = np.array(
            kept, float
        ).swapaxes(0, 1)
        mean = weights @ means
        best, worst = log_means.max(axis=0), log_cpos.min(axis=0)
        # Without a row, a point's weight is divided by the probability that it gave that row.
        without = weights[:, None] * np.exp(worst - log_cpos)
        total = without.sum(axis=0)
        without /= total
        log_cpo = worst - np.log(total)
        centre = (without * centres).sum(axis=0)
        sd = np.sqrt((without * (spreads + (centres - centre) ** 2)).sum(axis=0))

        share = self.survey.propagation.share[rows]
        curvature = np.exp(weights @ log_weight)
        pull = share * (weights @ slope - curvature * centre) * sd
        stiffness = share * curvature * sd**2
        unreliable = np.abs(pull) / (1 + stiffness) > FARTHEST_CAVITY
        unreliable |= (without - weights[:, None]).max(axis=0) > LARGEST_SHARE
        below = np.full(len(mean), np.nan)
        if pit:
            positions = rows.start + np.arange(len(mean))
            below = self._below(target, positions, centre, sd, pull, stiffness)
        return np.array(
            [
                mean,
                weights @ (variances + (means - mean) ** 2),
                best + np.log(weights @ np.exp(log_means - best)),
                log_cpo,
                np.minimum(below, -np.expm1(np.minimum(log_cpo, 0))),
                np.minimum(below + np.exp(log_cpo), 1),
                unreliable,
            ]
        )

    def _below(
        self, target: int, rows: Ints, centre: Floats, sd: Floats, pull: Floats, stiffness: Floats
    ) -> Floats:
        """P(Y < y) with the predictor drawn from its cavity. In its z, the site is pull·z − stiffness·z²/2."""
        below = np.empty(len(rows))
        tiers = np.digitize(np.maximum(stiffness, sd**2), [0.03, 1.0])
        for tier in np.unique(tiers):
            own = np.flatnonzero(tiers == tier)
            if tier < 2:
                rule = gauss_rule((2, 6)[tier])
                z, weights = rule.nodes[:, None], rule.weights[:, None]
            else:
                z, weights = _across_step(pull[own] / stiffness[own], stiffness[own] ** -0.5)
            eta = self.survey.propagation.eta[rows[own]] + centre[own] + sd[own] * z
            likelihood = self.survey.latent.likelihood.take(rows[own])
            below[own] = (weights * likelihood.cdf_bounds(Parameters(eta, self.dispersion(target)))[0]).sum(
                axis=0
            )
        return below


def _across_step(middle: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for a standard normal, for an integrand that changes only near ``middle``."""
    low, high = np.clip([middle - 6 * width, middle + 5 * width], -4.5, 4.5)
    z = np.linspace(low, high, 14)
    weights = np.exp(-(z**2) / 2) * (z[1] - z[0]) / np.sqrt(2 * np.pi)
    # The ends take the tails, and the inner nodes keep the trapezoid rule's accuracy.
    weights[0] = ndtr((z[0] + z[1]) / 2)
    weights[-1] = np.maximum(1 - weights[:-1].sum(), 0)
    return z, weights


def _calibrate(weights: Floats, misses: Floats) -> Floats:
    """Tilt the weights exponentially until the weighted misses vanish, or as near as a small ridge allows."""
    ridge = 1e-4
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
