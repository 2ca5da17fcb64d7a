"""A cheap stand-in for the log marginal likelihood: a spline through points where it has been evaluated."""

from collections.abc import Callable

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.importance import ImportanceSample
from gcstan.engines.laplace.interpolant import Interpolant
from gcstan.engines.laplace.propagation import Propagation, Sites
from gcstan.errors import FitError
from gcstan.latent.mode import Mode

# Points × rows whose summaries are kept, at 32 bytes each. Beyond that, later points keep none.
KEPT_ROWS = 25_000_000
# A point far below the posterior's level only says so, and passing through it would bend the rest. So past
# this depth, plus 1 for each hyperparameter, its nugget grows as the square of depth over this scale.
NUGGET, TRUSTED_DEPTH, DEPTH_SCALE = 1e-3, 5, 3
# The rows' criteria are right to first order only, and two close points must not magnify their errors.
ROW_NUGGET = 0.5
# A spline grows without bound where it extrapolates. It may rise this far above its highest point, and is
# bent down from this many sds, plus a typical draw's radius, from its nearest one.
HIGHEST_RISE, TRUSTED_DISTANCE = 3, 2.5
# Keeps the first plane through the sites level in the directions that no point has yet tried.
RIDGE = 0.1


class Surrogate:
    """It begins with one point at the mode. `add` evaluates another, and `refit` updates the spline."""

    def __init__(self, mode: Mode, tick: Callable[[], object]) -> None:
        self.latent, self._tick = mode.conditional.latent, tick
        values = self.latent.values(mode.free)
        self.coordinates = Coordinates(self.latent.spec.hyperparameters, values)
        self.propagation = Propagation(mode.conditional)
        point, rows = self.propagation.point(values, self.propagation.laplace_sites(mode.conditional))
        self.points, self.rows = [point], [rows]
        self._largest_weights = rows.weight
        # Of each point, on the warped scale.
        self.places = self.coordinates.warp(self.coordinates.centre)[None]

    def add(self, free: Floats, guess: Sites, least: float = -np.inf) -> bool:
        """Evaluate a place, and keep it unless its log marginal likelihood is below ``least``."""
        try:
            point, rows = self.propagation.point(self.coordinates.values(free), guess)
        except FitError:
            # The spline stays unsure here, which is reported if the posterior has mass here.
            return False
        if point.log_marginal < least:
            return False
        self._tick()
        self.points.append(point)
        self.places = np.vstack([self.places, self.coordinates.warp(free)])
        if len(self.rows) * rows.slope.size < KEPT_ROWS or len(self.rows) <= 2 * len(free):
            self.rows.append(rows)
            self._largest_weights = np.maximum(self._largest_weights, rows.weight)
        return True

    def refit(self, metric: Floats, level: float) -> None:
        """For a posterior with this warped covariance, and about this log marginal likelihood."""
        heights, kept = np.array([point.log_marginal for point in self.points]), len(self.rows)
        nugget = NUGGET + (np.maximum(level - heights - TRUSTED_DEPTH - len(metric), 0) / DEPTH_SCALE) ** 2
        self.interpolant = Interpolant(self.places, heights, nugget, metric)
        self._site_interpolant, self.row_interpolant = (
            Interpolant(self.places[:kept], heights[:kept], nugget[:kept] + noise, metric)
            for noise in (0, ROW_NUGGET)
        )

    def log_marginal(self, warped: Floats) -> Floats:
        """The spline, held down where it strays far from the points or above them."""
        heights, distances = self.interpolant.heights(warped)
        ceiling = max(point.log_marginal for point in self.points) + HIGHEST_RISE
        beyond = np.maximum(distances - TRUSTED_DISTANCE - np.sqrt(warped.shape[1]), 0)
        return np.asarray(np.minimum(heights, ceiling) - beyond**2)

    def errors(self, sample: ImportanceSample) -> tuple[Floats, Floats]:
        """The spline's standard error over each target's posterior, and at each draw."""
        spline, variances = self.interpolant, self.interpolant.variances(sample.warped)
        # The linear coefficients' means are held to the same tolerance, in standard deviations.
        sds = np.sqrt(np.mean([point.linear_variances for point in self.points], axis=0))
        known = np.array([[point.log_marginal, *(point.linear_means / sds)] for point in self.points])
        amplitudes = sample.weights @ spline.amplitudes(known)[spline.nearest(sample.warped)]
        return np.sqrt(amplitudes * (sample.weights @ variances)), np.sqrt(amplitudes.mean() * variances)

    def sites(self, place: Floats) -> Sites:
        """Interpolated to a place on the warped scale."""
        return self.combined_sites(self._site_interpolant.weights(place[None])[0])

    def extrapolated_sites(self, offset: Floats, metric: Floats) -> Sites:
        """Along a plane through the centre, while there are too few points for a spline."""
        whitener = np.linalg.inv(np.linalg.cholesky(metric))
        offsets = whitener @ (self.places[: len(self.rows)] - self.places[0]).T
        ridge = RIDGE * np.eye(len(self.rows))
        weights = np.linalg.solve(offsets.T @ offsets + ridge, offsets.T @ whitener @ offset)
        weights[0] += 1 - weights.sum()
        return self.combined_sites(weights)

    def combined_sites(self, weights: Floats) -> Sites:
        """Of the first points, one for each weight. No positive site gets over e times its largest one."""
        slopes, kept = np.zeros((2, *self._largest_weights.shape))
        for weight, rows in zip(weights, self.rows, strict=False):
            slopes += weight * rows.slope
            kept += weight * rows.weight
        kept = kept if self.latent.signed else np.minimum(kept, self._largest_weights + 1)
        return Sites(slopes.ravel(), self.propagation.weights(kept).ravel())
