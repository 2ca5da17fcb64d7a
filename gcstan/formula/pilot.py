"""How large the data clearly show each linear coefficient to be, so that no default prior says otherwise.

A prior that is weak for one standard deviation of a covariate is strong where the counts respond within a
small part of its range, as in a decay over doses from 0 to 1,000. A plain GLM finds that out beforehand.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gcstan.arrays import Floats

# In standard errors.
_CLEAR = 2.5
# In squared standard errors. It is small because progress is slow while far rows still hold the curvature.
_TOLERANCE = 1e-4
_MOST_STEPS, _MOST_HALVINGS = 60, 30
_ROWS_IN_CACHE = 2048


@dataclass(frozen=True)
class Pilot:
    """A Poisson regression, or a logistic one. Rows of weight zero take no part."""

    response: Floats
    weights: Floats
    offset: Floats
    logistic: bool = False

    @np.errstate(all="ignore")
    def clear_changes(self, design: Floats, start: Floats) -> Floats:
        """Each coefficient's furthest clear move from ``start`` on the way to the maximum likelihood.

        The way matters where there is no maximum: an estimate then runs off, but its error runs faster.
        """
        clear, coefficients = np.zeros(len(start)), start
        height, means, variances = self._evaluate(design @ start)
        for _ in range(_MOST_STEPS):
            try:
                root = np.linalg.inv(np.linalg.cholesky(_gram(design, self.weights * variances))).T
            except ValueError:
                break
            change = np.abs(coefficients - start)
            clear = np.maximum(clear, change * (change > _CLEAR * np.linalg.norm(root, axis=1)))
            score = (self.weights * (self.response - means)) @ design @ root
            if score @ score < _TOLERANCE:
                break
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                moved = coefficients + length * root @ score
                if (trial := self._evaluate(design @ moved))[0] > height:
                    break
            else:
                break
            coefficients, (height, means, variances) = moved, trial
        return clear

    def _evaluate(self, linear: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and each row's mean and variance."""
        eta = np.where(self.weights > 0, linear + self.offset, 0)
        means = special.expit(eta) if self.logistic else np.exp(eta)
        cumulant, variances = (np.logaddexp(0, eta), means * (1 - means)) if self.logistic else (means, means)
        return float(self.weights @ (self.response * eta - cumulant)), means, variances


def _gram(design: Floats, weights: Floats) -> Floats:
    """X′ diag(weights) X, with no copy of the whole design."""
    total = np.zeros((design.shape[1],) * 2)
    for start in range(0, len(design), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        weighted = design[rows] * np.sqrt(weights[rows])[:, None]
        total += weighted.T @ weighted
    return np.asarray_chkfinite(total)
