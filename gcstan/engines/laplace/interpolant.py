"""A quintic polyharmonic spline with a quadratic trend, read as a Gaussian process for its own error."""

import numpy as np

from gcstan.arrays import Floats, Ints


class Interpolant:
    """Through ``heights`` at ``places``, with distances measured in units of the covariance ``metric``.

    ``nugget`` is each point's noise variance, in the kernel's units: a point with much of it is only advice.
    """

    def __init__(self, places: Floats, heights: Floats, nugget: Floats, metric: Floats) -> None:
        self._origin = places[0]
        self._whitener = np.linalg.inv(np.linalg.cholesky(metric)).T
        self._pairs = np.triu_indices(places.shape[1])
        self.knots = self.whiten(places)
        trend = self.trend(self.knots)
        count, terms = trend.shape
        kernel = _kernel(_distances(self.knots, self.knots)) + np.diag(nugget)
        # The small corner keeps the system solvable when the points do not yet fix the whole trend.
        matrix = np.block([[kernel, trend], [trend.T, -1e-9 * np.eye(terms)]])
        self._inverse = np.linalg.inv(matrix)
        self._level = heights.max()
        self._coefficients = self._inverse[:, :count] @ (heights - self._level)
        self.spare = count - terms

    def whiten(self, places: Floats) -> Floats:
        return np.asarray((places - self._origin) @ self._whitener)

    def trend(self, whitened: Floats) -> Floats:
        products = whitened[:, self._pairs[0]] * whitened[:, self._pairs[1]]
        return np.hstack([np.ones((len(whitened), 1)), whitened, products])

    def nearest(self, places: Floats) -> Ints:
        """The point that is nearest to each place."""
        return np.asarray(_distances(self.whiten(places), self.knots).argmin(axis=1))

    def heights(self, places: Floats) -> tuple[Floats, Floats]:
        """The spline at each place, and how far that place is from the nearest point."""
        whitened = self.whiten(places)
        distances = _distances(whitened, self.knots)
        kernel_weights, trend = np.split(self._coefficients, [len(self.knots)])
        heights = _kernel(distances) @ kernel_weights + self.trend(whitened) @ trend
        return self._level + heights, distances.min(axis=1)

    def weights(self, places: Floats) -> Floats:
        """Places × points: what interpolates any other quantity known at the points."""
        return np.asarray(self._basis(places) @ self._inverse[:, : len(self.knots)])

    def amplitudes(self, known: Floats) -> Floats:
        """What turns the kernel's units into a variance near each point, for the worst of these columns.

        It is the squared error of predicting that point from the others, over its variance in those units.
        """
        inverse = self._inverse[: len(self.knots), : len(self.knots)]
        kernel_weights = inverse @ (known - known[0])
        return np.asarray((kernel_weights**2).max(axis=1) / (np.abs(inverse.diagonal()) + 1e-12))

    def variances(self, places: Floats) -> Floats:
        """Of the error at each place, in the kernel's units."""
        basis = self._basis(places)
        return np.maximum(-np.einsum("ij,ij->i", basis @ self._inverse, basis), 0)

    def covariances(self, places: Floats) -> Floats:
        """Of the errors, in the kernel's units."""
        basis, whitened = self._basis(places), self.whiten(places)
        return np.asarray(_kernel(_distances(whitened, whitened)) - basis @ self._inverse @ basis.T)

    def _basis(self, places: Floats) -> Floats:
        whitened = self.whiten(places)
        return np.hstack([_kernel(_distances(whitened, self.knots)), self.trend(whitened)])


def _kernel(distances: Floats) -> Floats:
    squares = distances * distances
    return squares * squares * distances / -30


def _distances(first: Floats, second: Floats) -> Floats:
    squares = first @ (-2 * second.T)
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))
