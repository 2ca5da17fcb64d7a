"""The hyperparameters' posterior: an interpolant of the marginal likelihood, times their exact priors.

Points are added where the posterior has mass and the interpolant is unsure, until it is sure everywhere that
matters. Priors only weight the interpolant, so one survey serves any number of them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.laplace.coordinates import Coordinates
from gcstan.engines.laplace.design import most_informative, quadratic_design, scout_places
from gcstan.engines.laplace.interpolant import Interpolant
from gcstan.engines.laplace.pool import Pool, Proposal, Target, log_priors, moments, resample
from gcstan.engines.laplace.propagation import Propagation, Sites
from gcstan.errors import FitError
from gcstan.latent.mode import find_mode
from gcstan.latent.model import LatentModel

# The root mean square error of the log marginal likelihood that is aimed for. An error of e moves no
# posterior mean by more than e standard deviations. Spread over many hyperparameters it moves each far less,
# so it grows with their number.
TOLERANCE, TOLERANCE_EACH, WIDEST_TOLERANCE = 0.07, 0.025, 0.25
# The effective number of weighted draws that is aimed for.
EFFECTIVE_SIZE = 2000
LARGEST_POOL = 65_536
CANDIDATES = 192
# Points × rows for which `Rows` are kept, at 32 bytes each.
KEPT_ROWS = 25_000_000


class Survey:
    """After construction ``pool`` holds each target's posterior, and ``errors`` how well it is known."""

    pool: Pool
    errors: Floats

    def __init__(
        self,
        latent: LatentModel,
        targets: Sequence[Target],
        rng: np.random.Generator,
        tick: Callable[[], object],
    ) -> None:
        self.latent, self.targets, self._rng, self._tick = latent, targets, rng, tick
        mode = find_mode(latent, tolerance=0.7)
        values = latent.values(mode.free)
        self.coordinates = coordinates = Coordinates(latent.spec.hyperparameters, values)
        self.propagation = Propagation(mode.conditional)
        point, rows = self.propagation.point(values, self.propagation.laplace_sites(mode.conditional))
        # With very many rows, only the first points keep theirs.
        self.points, self.rows = [point], [rows]
        self._ceiling = rows.log_weight
        # Of each point, on the warped scale.
        self.places = coordinates.warp(coordinates.centre)[None]
        self._level = point.log_marginal
        if len(values) == 0:
            level, weights = np.array([self._level]), np.ones((len(targets), 1))
            self.pool = Pool(self.places, level, weights, np.zeros(1), level.repeat(len(targets)))
            self.errors = np.zeros(len(targets))
            self._fit(np.empty((0, 0)))
            return

        # The mode's covariance, carried from the priors' own unconstrained scale to the survey's two.
        nearby = coordinates.line(latent.values(mode.free + 1e-4))
        to_line = (nearby - coordinates.centre) / 1e-4
        to_warped = (coordinates.warp(nearby) - self.places[0]) / 1e-4
        metric = mode.covariance * np.outer(to_warped, to_warped)
        for offset in quadratic_design(metric):
            self._add(coordinates.unwarp(self.places[0] + offset), self._extrapolated_sites(offset, metric))
        scouts = [place for place in scout_places(targets, coordinates, metric) if self._scout(place)]
        self._fit(metric)
        spread = mode.covariance * np.outer(to_line, to_line)
        self._refine(Proposal(targets, coordinates, spread, np.reshape(scouts, (-1, len(values)))), metric)

    def sites(self, place: Floats) -> Sites:
        """Interpolated to a place on the warped scale."""
        return self._combined_sites(self.row_interpolant.weights(place[None])[0])

    def _refine(self, proposal: Proposal, metric: Floats) -> None:
        size = len(metric)
        count = 1024 + 128 * (min(len(self.targets), 64) + size)
        attempts = len(self.points) + (40 + 30 * size) * (1 + (len(self.targets) > 1))
        tolerance = np.clip(TOLERANCE_EACH * size, TOLERANCE, WIDEST_TOLERANCE)
        final = False
        while True:
            self.pool = self._draw(proposal, count, final)
            warped = self.coordinates.warp(self.pool.line)
            self.errors, doubts = self._errors(warped)
            # The error can be judged only from points beyond those that the trend needs.
            lacking = max(size + 2, 6) - self.interpolant.spare
            excess = self.errors.max() / tolerance
            if (excess < (1.5 if final else 1) and lacking <= 0) or attempts <= len(self.points):
                if final:
                    return
                final = True
                continue
            final = False
            # More at once while the error is large: a round costs as much as a point of a small model.
            batch = max(min(lacking, size + 2), min(size + 1, int(excess) + 1), len(self.points) // 8)
            # Look where the worst known targets have mass, or may have it.
            interest = (self.errors**2 + 1e-12) @ self.pool.tempered(slice(None), np.minimum(doubts, 2.0))
            candidates = warped[resample(interest, CANDIDATES, self._rng)]
            for place in candidates[most_informative(self.interpolant.covariances(candidates), batch)]:
                attempts -= not self._add(self.coordinates.unwarp(place), self.sites(place))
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
        held = np.minimum(heights, ceiling) - np.maximum(gaps - 2.5 - np.sqrt(line.shape[1]), 0) ** 2
        return np.asarray(held)

    def _errors(self, warped: Floats) -> tuple[Floats, Floats]:
        """The interpolant's standard error over each target's posterior, and at each draw."""
        variances = self.interpolant.variances(warped)
        # The linear coefficients' means are held to the same tolerance, in standard deviations.
        sds = np.sqrt(np.mean([point.linear_variances for point in self.points], axis=0))
        known = np.array([[point.log_marginal, *(point.linear_means / sds)] for point in self.points])
        amplitudes = self.pool.weights @ self.interpolant.amplitudes(known)[self.interpolant.nearest(warped)]
        return np.sqrt(amplitudes * (self.pool.weights @ variances)), np.sqrt(amplitudes.mean() * variances)

    def _fit(self, metric: Floats) -> None:
        heights = np.array([point.log_marginal for point in self.points])
        # A point far below the posterior's level only says so. Passing through it would bend the rest.
        slack = 1e-3 + (np.maximum(self._level - heights - 5 - len(metric), 0) / 3) ** 2
        self.interpolant = self.row_interpolant = Interpolant(self.places, heights, slack, metric)
        if (kept := len(self.rows)) < len(self.points):
            self.row_interpolant = Interpolant(self.places[:kept], heights[:kept], slack[:kept], metric)

    def _add(self, line: Floats, guess: Sites, least: float = -np.inf) -> bool:
        """Evaluate a place, and keep it unless its log marginal likelihood is below ``least``."""
        try:
            point, rows = self.propagation.point(self.coordinates.values(line), guess)
        except FitError:
            # The interpolant stays unsure here, which is reported if the posterior cares.
            return False
        if point.log_marginal < least:
            return False
        self._tick()
        self.points.append(point)
        self.places = np.vstack([self.places, self.coordinates.warp(line)])
        if len(self.rows) * len(rows.slope) < KEPT_ROWS or len(self.rows) <= 2 * len(line):
            self.rows.append(rows)
            self._ceiling = np.maximum(self._ceiling, rows.log_weight)
        return True

    def _scout(self, line: Floats) -> bool:
        """Keep a far point only if some target's posterior there is comparable with the centre's."""
        there, here = log_priors(self.targets, self.coordinates, np.array([line, self.coordinates.centre])).T
        possible = there > -np.inf
        gain = np.max(there[possible] - here[possible], initial=-np.inf)
        return self._add(line, self._combined_sites(np.ones(1)), self.points[0].log_marginal - gain - 12)

    def _extrapolated_sites(self, offset: Floats, metric: Floats) -> Sites:
        """Along a plane through the centre, while there are too few points for more."""
        whitener = np.linalg.inv(np.linalg.cholesky(metric))
        offsets = whitener @ (self.places[: len(self.rows)] - self.places[0]).T
        ridge = 0.1 * np.eye(len(self.rows))
        weights = np.linalg.solve(offsets.T @ offsets + ridge, offsets.T @ whitener @ offset)
        weights[0] += 1 - weights.sum()
        return self._combined_sites(weights)

    def _combined_sites(self, weights: Floats) -> Sites:
        """Of the first points, one for each weight."""
        slopes, log_weights = np.zeros((2, len(self._ceiling)))
        for weight, rows in zip(weights, self.rows, strict=False):
            slopes += weight * rows.slope
            log_weights += weight * rows.log_weight
        return Sites(slopes, np.exp(np.minimum(log_weights, self._ceiling + 1)))
