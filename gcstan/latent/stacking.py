"""Several predictors a row, as one tall design: each predictor's own, and then the sum of each pair.

One weight for each of its rows then expresses any symmetric curvature among a row's predictors, and the
variances of its rows give their covariances. Stacked arrays are flat; vectors and matrices end in the rows.
"""

from itertools import combinations

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse


class Stacking:
    def __init__(self, count: int) -> None:
        self.count, axes = count, np.eye(count)
        self._sums = np.array([*axes, *(a + b for a, b in combinations(axes, 2))])
        # From weights to a matrix's cells. Its transpose takes a covariance matrix to the variances.
        self._to_cells = np.array([np.outer(each, each).ravel() for each in self._sums]).T
        self._from_cells = np.linalg.pinv(self._to_cells).round(12)

    def design(self, designs: list[Sparse]) -> Sparse:
        if len(designs) == 1:
            return designs[0]
        return sparse.vstack([*designs, *(a + b for a, b in combinations(designs, 2))], format="csr")

    def parts(self, stacked: Floats) -> Floats:
        return stacked.reshape(len(self._sums), -1)

    def links(self, stacked: Floats) -> Floats:
        """From the stacked design times some coefficients."""
        return self.parts(stacked)[: self.count]

    def covariances(self, variances: Floats) -> Floats:
        return self._mapped(self._from_cells.T, self.parts(variances)).reshape(self.count, self.count, -1)

    def gradients(self, slopes: Floats) -> Floats:
        return self._mapped(self._sums.T, self.parts(slopes))

    def curvatures(self, weights: Floats) -> Floats:
        return self._mapped(self._to_cells, self.parts(weights)).reshape(self.count, self.count, -1)

    def slopes(self, gradients: Floats) -> Floats:
        return self._mapped(np.eye(*self._sums.shape), gradients).ravel()

    def weights(self, curvatures: Floats) -> Floats:
        return self._mapped(self._from_cells, curvatures.reshape(self.count**2, -1)).ravel()

    def positive(self, weights: Floats) -> Floats:
        """With the signs of each row's eigenvalues dropped, so that a Newton step always goes uphill."""
        if self.count == 1:
            return np.abs(weights)
        eigenvalues, vectors = np.linalg.eigh(self.curvatures(weights).T)
        return self.weights(((vectors * np.abs(eigenvalues)[:, None, :]) @ vectors.mT).T)

    def _mapped(self, matrix: Floats, rows: Floats) -> Floats:
        return rows if self.count == 1 else matrix @ rows
