"""What expectation propagation misses when several rows with small counts share one effect.

It takes the rows one at a time, but their departures from Gaussian add up along the effect that they share.
The error is small for one group, and biases the scale of thousands. So each row is assigned to its most
uncertain shared coefficient, and the product of a cluster's departures is integrated along that coefficient
(the factorised correction of Cseke and Heskes 2011).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.engines.laplace import small
from gcstan.engines.laplace.quadrature import (
    CHUNK,
    Marginals,
    along,
    axes_of,
    gauss_rule,
    log_ratios,
    weights_of,
)
from gcstan.latent.model import LatentModel
from gcstan.latent.pattern import Symmetric
from gcstan.latent.system import Factorisation

# Clusters are left alone if all together would add less than this to the log marginal likelihood.
NEGLIGIBLE = 0.15
# Rows with less skewness than this are Gaussian to rounding error.
LEAST_SKEWNESS = 1e-6
# The product of many rows needs a fine rule along their coefficient. Across it each row is alone.
ALONG, ACROSS = gauss_rule(15), gauss_rule(3)


class Correction(NamedTuple):
    log_marginal: float
    step: Floats


class Clusters:
    """Chosen once, at the mode, so that the correction is smooth in the hyperparameters."""

    def __init__(self, latent: LatentModel, covariance: Symmetric, whitener: Floats, cubes: Floats) -> None:
        self._latent = latent
        pattern, replicates = latent.pattern, np.maximum(latent.factors.weights, 1)
        self._starts = np.arange(len(whitener))[:, None] * len(replicates)
        self.rows: Ints = np.flatnonzero(small.norm(cubes) * replicates > LEAST_SKEWNESS)
        first, *others = (pattern.sparse_design[rows] for rows in self._starts + self.rows)
        design = sum(others, first)
        shared = np.bincount(
            design.indices, replicates[self.rows].repeat(np.diff(design.indptr)), latent.size
        )
        variances = design.power(2) @ sparse.diags_array(pattern.diagonal(covariance) * (shared > 1))
        kept = variances.sum(axis=1) > 0
        self._assign(self.rows[kept], _largest(variances[kept]))

        own = along(cubes[..., self.rows], self.correlations(covariance, whitener))
        totals, squares = (self._sums @ (replicates[self.rows] * own**power) for power in (1, 2))
        gains = np.abs(totals**2 - squares) / 12
        order = np.argsort(gains)
        kept = np.isin(self.members, order[np.cumsum(gains[order]) > NEGLIGIBLE])
        self._assign(self.rows[kept], self._columns[self.members[kept]])

    def _assign(self, rows: Ints, columns: Ints) -> None:
        self.rows = rows
        self._columns, self.members = np.unique(columns, return_inverse=True)
        cells = (self.members, np.arange(len(rows)))
        self._sums = sparse.csc_array((np.ones(len(rows)), cells), (len(self._columns), len(rows)))
        stacked = (self._starts + rows).ravel()
        self._covariances = self._latent.pattern.covariances_with(
            stacked, np.tile(columns, len(self._starts))
        )

    def correlations(self, covariance: Symmetric, whitener: Floats) -> Floats:
        """Of each row's z with its cluster's coefficient."""
        variances = self._latent.pattern.diagonal(covariance)[self._columns[self.members]]
        loadings = self._covariances(covariance).reshape(len(whitener), -1) / np.sqrt(variances)
        correlations = small.times(whitener[..., self.rows], loadings)
        return np.asarray(correlations / np.maximum(np.linalg.norm(correlations, axis=0), 1))

    def correction(
        self, precision: Factorisation, covariance: Symmetric, marginals: Marginals, whitener: Floats
    ) -> Correction:
        latent = self._latent
        if not len(self.rows):
            return Correction(0.0, np.zeros(latent.size))
        replicates = np.maximum(latent.factors.weights[self.rows], 1)
        correlations, rules = self.correlations(covariance, whitener), [ACROSS] * len(whitener)
        rest = small.cholesky(small.identity(len(rules)) - correlations * correlations[:, None], 1e-12)
        across, weights = axes_of(rules, trailing=2), weights_of(rules)
        log_products = np.zeros((len(self._columns), len(ALONG.nodes)))
        first_order, own_squares = np.zeros(len(self._columns)), 0.0
        step = CHUNK // (len(ALONG.nodes) * len(weights))
        for part in (slice(start, start + step) for start in range(0, len(self.rows), step)):
            middles = correlations[:, None, part] * ALONG.nodes[:, None]
            z = [small.affine(own, rest[j, :, part], across, range(j + 1)) for j, own in enumerate(middles)]
            logs = log_ratios(latent.factors, marginals, self.rows[part], z)[0]
            logs = logs.reshape(len(weights), *logs.shape[-2:])
            ratios = np.tensordot(weights, np.exp(logs - logs.max(axis=(0, 1))), 1) + 1e-300
            ratios /= ALONG.weights @ ratios
            means = ALONG.weights * ALONG.nodes @ ratios
            log_products += self._sums[:, part] @ (replicates[part] * np.log(ratios)).T
            first_order += self._sums[:, part] @ (replicates[part] * means)
            own_squares += float(replicates[part] @ means**2)

        log_products += np.log(ALONG.weights)
        log_masses = logsumexp(log_products, axis=1, keepdims=True)
        shares = np.exp(log_products - log_masses)
        # The sweep has already allowed for each row's own shift, and for pairs of those.
        shifts = shares @ ALONG.nodes - first_order
        counted = (first_order @ first_order - own_squares) / 2
        # A cluster's shift is its rows' doing, in proportion to what each says about the coefficient.
        said = np.abs(
            small.times(small.times(marginals.leverage[..., self.rows], correlations), correlations)
        )
        said = replicates * said + 1e-300
        parts = said * (shifts / (self._sums @ said))[self.members] / (small.norm(correlations) ** 2 + 1e-300)
        slopes = np.zeros(marginals.mean.shape)
        slopes[:, self.rows] = small.times(small.transposed(whitener[..., self.rows]), correlations * parts)
        gradient = latent.pattern.transposed_times(latent.stacking.slopes(slopes))
        move = precision.solve(gradient)
        return Correction(float(log_masses.sum() - counted + (gradient @ move - shifts @ shifts) / 2), move)


def _largest(matrix: Sparse) -> Ints:
    """The column of each row's largest entry. SciPy's `argmax` loops over the rows in Python."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return np.asarray(matrix.indices[np.lexsort((-matrix.data, rows))[matrix.indptr[:-1]]])
