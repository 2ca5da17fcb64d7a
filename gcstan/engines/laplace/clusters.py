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

from gcstan.arrays import Floats, Ints
from gcstan.engines.laplace.quadrature import CHUNK, Marginals, gauss_rule, log_ratios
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

    def __init__(self, latent: LatentModel, covariance: Symmetric, sd: Floats, skewness: Floats) -> None:
        self._latent = latent
        pattern, replicates = latent.pattern, np.maximum(latent.likelihood.weights, 1)
        self.rows: Ints = np.flatnonzero(np.abs(skewness) * replicates > LEAST_SKEWNESS)
        design = pattern.sparse_design[self.rows]
        shared = np.bincount(
            design.indices, replicates[self.rows].repeat(np.diff(design.indptr)), latent.size
        )
        variances = design.power(2) @ sparse.diags_array(pattern.diagonal(covariance) * (shared > 1))
        kept = variances.sum(axis=1) > 0
        self._assign(self.rows[kept], variances[kept].argmax(axis=1) if kept.any() else self.rows[kept])

        own = skewness[self.rows] * self.correlations(covariance, sd) ** 3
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
        self._covariances = self._latent.pattern.covariances_with(rows, columns)

    def correlations(self, covariance: Symmetric, sd: Floats) -> Floats:
        """Of each row's predictor with its cluster's coefficient."""
        variances = self._latent.pattern.diagonal(covariance)[self._columns[self.members]]
        return np.asarray(np.clip(self._covariances(covariance) / np.sqrt(variances) / sd[self.rows], -1, 1))

    def correction(self, precision: Factorisation, covariance: Symmetric, marginals: Marginals) -> Correction:
        latent = self._latent
        if not len(self.rows):
            return Correction(0.0, np.zeros(latent.size))
        replicates = np.maximum(latent.likelihood.weights[self.rows], 1)
        correlations = self.correlations(covariance, marginals.sd)
        log_products = np.zeros((len(self._columns), len(ALONG.nodes)))
        first_order, own_squares = np.zeros(len(self._columns)), 0.0
        step = CHUNK // (len(ALONG.nodes) * len(ACROSS.nodes))
        for part in (slice(start, start + step) for start in range(0, len(self.rows), step)):
            rows, rho = self.rows[part], correlations[part]
            z = rho * ALONG.nodes[:, None] + np.sqrt(1 - rho**2) * ACROSS.nodes[:, None, None]
            logs = log_ratios(latent.likelihood, marginals, rows, z)[0]
            ratios = np.tensordot(ACROSS.weights, np.exp(logs - logs.max(axis=(0, 1))), 1) + 1e-300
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
        loadings = correlations * marginals.sd[self.rows]
        parts = replicates * marginals.leverage[self.rows] * loadings / marginals.sd[self.rows] ** 2
        slopes = np.zeros(len(marginals.sd))
        slopes[self.rows] = parts * (shifts / (self._sums @ (parts * loadings)))[self.members]
        gradient = latent.pattern.transposed_times(slopes)
        move = precision.solve(gradient)
        return Correction(float(log_masses.sum() - counted + (gradient @ move - shifts @ shifts) / 2), move)
