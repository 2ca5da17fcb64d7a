"""Draws of a normal linear model's coefficients, for several data sets and chains at once.

The noise has unit variance. Designs are (data set, row, column); other arrays are (data set, chain, ·).
"""

import numpy as np

from gcstan.arrays import Floats
from gcstan.engines.gibbs.variances import Variances

# A prior this much wider than the noise is flat to rounding error, and a wider one would swamp the solve.
_LARGEST_LOG_SD = 13.0


class Regression:
    """A design whose first ``shrunk`` columns have the shrinkage prior."""

    def __init__(self, design: Floats, shrunk: int, rng: np.random.Generator) -> None:
        self.design, self.shrunk, self.rng = design, shrunk, rng
        rows, columns = design.shape[1:]
        self.gram = (design.mT @ design)[:, None] if columns <= rows else None
        if shrunk:
            _, singular, self.directions = np.linalg.svd(design[..., :shrunk], full_matrices=False)
            self.ceiling = np.maximum(singular[:, None, :1], 1.0)
            self.shortfall = np.sqrt(self.ceiling**2 - singular[:, None] ** 2) - self.ceiling

    def fitted(self, coefficients: Floats) -> Floats:
        return np.asarray(coefficients @ self.design.mT)

    def draw(self, response: Floats, log_variances: Floats) -> Floats:
        """All coefficients jointly, given their prior variances, by solving a randomly perturbed problem."""
        sd = np.exp(np.minimum(log_variances / 2, _LARGEST_LOG_SD))
        prior = self.rng.standard_normal(sd.shape)
        noisy = response + self.rng.standard_normal(response.shape)
        if self.gram is not None:
            precision = sd[..., None] * self.gram * sd[..., None, :]
            return sd * _solve_plus_identity(precision, sd * (noisy @ self.design) + prior)
        # Bhattacharya, Chakraborty and Mallick (2016): a system in the rows, at a cost linear in the columns.
        scaled = self.design[:, None] * sd[..., None, :]
        weights = _solve_plus_identity(scaled @ scaled.mT, noisy - self.fitted(sd * prior))
        return np.asarray(sd * (prior + sd * (weights @ self.design)))

    def shrink(self, response: Floats, coefficients: Floats, variances: Variances) -> tuple[Floats, Floats]:
        """Update the variances. Return the coefficients, the shrunk ones drawn afresh, and Σ β²/variance.

        Imagined rows that make the design orthogonal (Ghosh and Clyde, 2011) leave one independent estimate
        of each slope, so that all the variances can jump at once.
        """
        shrunk = coefficients[..., : self.shrunk]
        noise = self.rng.standard_normal(shrunk.shape)
        noise = self.ceiling * noise + (noise @ self.directions.mT * self.shortfall) @ self.directions
        score = (response - self.fitted(coefficients)) @ self.design[..., : self.shrunk]
        estimates = shrunk + (score + noise) / self.ceiling**2
        log_noise = -2 * np.log(self.ceiling)
        variances.jump(estimates, log_noise)

        log_posterior = -np.logaddexp(-variances.log_variances, -log_noise)
        sd = np.exp(log_posterior / 2)
        standardised = estimates * sd * self.ceiling**2 + self.rng.standard_normal(sd.shape)
        log_squares = log_posterior + np.log(standardised**2)
        variances.update(log_squares)
        squares = np.exp(log_squares - variances.log_variances).sum(axis=-1, keepdims=True)
        return np.concatenate([sd * standardised, coefficients[..., self.shrunk :]], axis=-1), squares


def _solve_plus_identity(matrix: Floats, vector: Floats) -> Floats:
    np.einsum("...ii->...i", matrix)[...] += 1
    return np.linalg.solve(matrix, vector[..., None])[..., 0]
