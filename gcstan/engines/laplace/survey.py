"""The hyperparameters' posterior: an interpolant of the marginal likelihood, times their exact priors.

Points are added where the posterior has mass and the interpolant is unsure, until it is sure everywhere that
matters. Priors only weight the interpolant, so one survey serves any number of them.
"""

from collections.abc import Sequence

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.design import most_informative, quadratic_design, scout_places
from gcstan.engines.laplace.interpolant import Interpolant
from gcstan.engines.laplace.pool import Pool, Proposal, Target, log_priors, moments, resample
from gcstan.engines.laplace.propagation import Point, Propagation, Sites
from gcstan.engines.latent.mode import find_mode
from gcstan.engines.latent.model import LatentModel
from gcstan.errors import FitError

# The root mean square error of the log marginal likelihood that is aimed for. An error of e moves no
# posterior mean by more than e standard deviations. Spread over many hyperparameters it moves each far less,
# so it grows with their number.
TOLERANCE, WIDEST_TOLERANCE = 0.1, 0.25
# The effective number of weighted draws that is aimed for.
EFFECTIVE_SIZE = 2000
LARGEST_POOL = 65_536
CANDIDATES = 192


class Survey:
    """After construction ``pool`` holds each target's posterior, and ``errors`` how well it is known."""

    pool: Pool
    errors: Floats

    def __init__(self, latent: LatentModel, targets: Sequence[Target], rng: np.random.Generator) -> None:
        self.latent, self.targets, self._rng = latent, targets, rng
        mode = find_mode(latent, tolerance=0.7)
        values = latent.values(mode.free)
        self.coordinates = coordinates = Coordinates(latent.spec.hyperparameters, values)
        self.propagation = Propagation(mode.conditional)
        self.points = [self.propagation.point(values, self.propagation.laplace_sites(mode.conditional))]
        # Of each point, on the warped scale.
        self.places = coordinates.warp(coordinates.centre)[None]
        self._level = self.points[0].log_marginal
        if len(values) == 0:
            level = np.array([self._level])
            weights = np.ones((len(targets), 1))
            self.pool = Pool(self.places, level, weights, np.zeros(1), level.repeat(len(targets)))
            self.errors = np.zeros(len(targets))
            self._fit(np.empty((0, 0)))
            return

        # The mode's covariance, carried from the priors' own unconstrained scale to the survey's two.
        nearby = coordinates.line(latent.values(mode.free + 1e-4))
        to_line = (nearby - coordinates.centre) / 1e-4
        to_warped = (coordinates.warp(nearby) - self.places[0]) / 1e-4
        covariance = mode.covariance * np.outer(to_warped, to_warped)
        for offset in quadratic_design(covariance):
            self._add(coordinates.unwarp(self.places[0] + offset), self._linear_weights(offset, covariance))
        self._fit(covariance)
        scouts = [place for place in scout_places(targets, coordinates, covariance) if self._scout(place)]
        self._fit(covariance)
        spread = mode.covariance * np.outer(to_line, to_line)
        self._refine(
            Proposal(targets, coordinates, spread, np.reshape(scouts, (-1, len(values)))), covariance
        )

    def sites(self, weights: Floats) -> Sites:
        """The points' sites, combined with these weights."""
        slopes, log_weights = np.zeros((2, len(self.propagation.eta)))
        ceiling = self.points[0].rows.log_weight
        for weight, point in zip(weights, self.points, strict=True):
            slopes += weight * point.rows.slope
            log_weights += weight * point.rows.log_weight
            ceiling = np.maximum(ceiling, point.rows.log_weight)
        return Sites(slopes, np.exp(np.minimum(log_weights, ceiling + 1)))

    def _refine(self, proposal: Proposal, metric: Floats) -> None:
        size = len(metric)
        count = 1024 + 128 * (len(self.targets) + size)
        attempts = len(self.points) + (40 + 30 * size) * (1 + (len(self.targets) > 1))
        tolerance = np.clip(TOLERANCE * np.sqrt(size / 2), TOLERANCE, WIDEST_TOLERANCE)
        final = False
        while True:
            self.pool = self._draw(proposal, count, final)
            warped = self.coordinates.warp(self.pool.line)
            self.errors, doubts = self._errors(warped)
            lacking = max(size + 2, 6) - self.interpolant.spare
            if (self.errors.max() < tolerance * (1 + final / 2) and lacking <= 0) or attempts <= len(
                self.points
            ):
                if final:
                    return
                final = True
                continue
            final = False
            # More at once while the error is large: a round costs as much as a point of a small model.
            batch = max(
                min(lacking, size + 2),
                min(size + 1, int(self.errors.max() / tolerance) + 1),
                len(self.points) // 8,
            )
            # Look where the worst known targets have mass, or may have it.
            interest = (self.errors**2 + 1e-12) @ self.pool.tempered(slice(None), np.minimum(doubts, 2.0))
            candidates = resample(interest, CANDIDATES, self._rng)
            known = len(self.points)
            for best in candidates[most_informative(self.interpolant.covariances(warped[candidates]), batch)]:
                weights = np.zeros(len(self.points))
                weights[:known] = self.interpolant.weights(warped[[best]])[0]
                attempts -= not self._add(self.coordinates.unwarp(warped[best]), weights)
            self._level = float((self.pool.weights @ self.pool.heights).min())
            metric = (metric + moments(warped, self.pool.weights)[1].mean(axis=0)) / 2
            self._fit(metric)

    def _draw(self, proposal: Proposal, count: int, final: bool) -> Pool:
        """A pool that is good enough to steer by, or, if it is the final one, to report."""
        wanted = EFFECTIVE_SIZE if final else 100
        count *= 3 if final else 1
        for _ in range(6):
            pool = proposal.draw(count, self._surface, self._rng)
            reached = pool.effective_sizes.min()
            if reached >= wanted or count == LARGEST_POOL:
                break
            count = min(int(count * np.clip(1.3 * wanted / reached, 1.3, 4 if final else 1.5)), LARGEST_POOL)
        return pool

    def _surface(self, line: Floats) -> Floats:
        """The interpolant, held down where it strays far from the points or above them."""
        heights, gaps = self.interpolant.heights(self.coordinates.warp(line))
        ceiling = max(point.log_marginal for point in self.points) + 3
        return np.minimum(heights, ceiling) - np.maximum(gaps - 2.5 - np.sqrt(line.shape[1]), 0) ** 2

    def _errors(self, warped: Floats) -> tuple[Floats, Floats]:
        """The interpolant's standard error over each target's posterior, and at each draw."""
        variances = self.interpolant.variances(warped)
        nearest = self.interpolant.distances(warped).argmin(axis=1)
        # The linear coefficients' means are held to the same tolerance, in standard deviations.
        sds = np.sqrt(np.mean([point.linear_variances for point in self.points], axis=0))
        known = np.array([[point.log_marginal, *(point.linear_means / sds)] for point in self.points])
        amplitudes = self.pool.weights @ self.interpolant.amplitudes(known)[nearest]
        errors = np.sqrt(amplitudes * (self.pool.weights @ variances))
        return errors, np.sqrt(amplitudes.mean() * variances)

    def _fit(self, metric: Floats) -> None:
        heights = np.array([point.log_marginal for point in self.points])
        # A point far below the posterior's level only says so. Passing through it would bend the rest.
        depths = np.maximum(self._level - heights - 5 - len(metric), 0)
        self.interpolant = Interpolant(self.places, heights, 1e-3 + (depths / 3) ** 2, metric)

    def _evaluate(self, line: Floats, weights: Floats) -> Point | None:
        try:
            return self.propagation.point(self.coordinates.values(line), self.sites(weights))
        except FitError:
            # The interpolant stays unsure here, which is reported if the posterior cares.
            return None

    def _keep(self, line: Floats, point: Point) -> None:
        self.points.append(point)
        self.places = np.vstack([self.places, self.coordinates.warp(line)])

    def _add(self, line: Floats, weights: Floats) -> bool:
        point = self._evaluate(line, weights)
        if point is not None:
            self._keep(line, point)
        return point is not None

    def _scout(self, line: Floats) -> bool:
        """Keep a far point only if some target's posterior there is comparable with the centre's."""
        point = self._evaluate(line, np.eye(len(self.points))[0])
        if point is None:
            return False
        there, here = log_priors(self.targets, self.coordinates, np.array([line, self.coordinates.centre])).T
        matters = bool(np.any(point.log_marginal + there > self.points[0].log_marginal + here - 12))
        if matters:
            self._keep(line, point)
        return matters

    def _linear_weights(self, offset: Floats, covariance: Floats) -> Floats:
        """For extrapolating along a plane through the centre, while there are too few points for more."""
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        offsets = whitener @ (self.places - self.places[0]).T
        weights = np.linalg.solve(
            offsets.T @ offsets + 0.1 * np.eye(len(self.points)), offsets.T @ whitener @ offset
        )
        weights[0] += 1 - weights.sum()
        return weights
