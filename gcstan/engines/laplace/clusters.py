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

# Clusters are left alone if all together would add less than this to the log marginal likelihood.
NEGLIGIBLE = 0.15


class Correction(NamedTuple):
    log_marginal: float
    step: Floats


class Clusters:
    """Chosen once, at the mode, so that the correction is smooth in the hyperparameters."""

    def __init__(self, latent: LatentModel, covariance: Symmetric, sd: Floats, skewness: Floats) -> None:
        self._latent = latent
        pattern, replicates = latent.system.pattern, np.maximum(latent.likelihood.weights, 1)
        self.rows: Ints = np.flatnonzero(np.abs(skewness) * replicates > 1e-6)
        design = pattern.sparse_design[self.rows]
        shared = np.bincount(
            design.indices, replicates[self.rows].repeat(np.diff(design.indptr)), latent.size
        )
        doubts = design.power(2) @ sparse.diags_array(pattern.diagonal(covariance) * (shared > 1))
        kept = doubts.sum(axis=1) > 0
        self._assign(self.rows[kept], doubts[kept].argmax(axis=1) if kept.any() else self.rows[kept])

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
        self._covariances = self._latent.system.pattern.covariances_with(rows, columns)

    def correlations(self, covariance: Symmetric, sd: Floats) -> Floats:
        """Of each row's predictor with its cluster's coefficient."""
        variances = self._latent.system.pattern.diagonal(covariance)[self._columns[self.members]]
        return np.asarray(np.clip(self._covariances(covariance) / np.sqrt(variances) / sd[self.rows], -1, 1))

    def correction(self, covariance: Symmetric, marginals: Marginals) -> Correction:
        """The system must still hold the factorisation that gave the covariance."""
        latent, system = self._latent, self._latent.system
        if not len(self.rows):
            return Correction(0.0, np.zeros(latent.size))
        along, across = gauss_rule(15), gauss_rule(3)
        correlations = self.correlations(covariance, marginals.sd)
        log_products = np.zeros((len(self._columns), len(along.nodes)))
        first_order, own_squares = np.zeros(len(self._columns)), 0.0
        step = CHUNK // (len(along.nodes) * len(across.nodes))
        for part in (slice(start, start + step) for start in range(0, len(self.rows), step)):
            rows, rho = self.rows[part], correlations[part]
            z = rho * along.nodes[:, None] + np.sqrt(1 - rho**2) * across.nodes[:, None, None]
            logs = log_ratios(latent.likelihood, marginals, rows, z)[0]
            ratios = np.tensordot(across.weights, np.exp(logs - logs.max(axis=(0, 1))), 1) + 1e-300
            ratios /= along.weights @ ratios
            replicates, means = (
                np.maximum(latent.likelihood.weights[rows], 1),
                along.weights * along.nodes @ ratios,
            )
            log_products += self._sums[:, part] @ (replicates * np.log(ratios)).T
            first_order += self._sums[:, part] @ (replicates * means)
            own_squares += float(replicates @ means**2)

        log_products += np.log(along.weights)
        log_masses = logsumexp(log_products, axis=1, keepdims=True)
        shares = np.exp(log_products - log_masses)
        # The sweep has already allowed for each row's own shift, and for pairs of those.
        shifts = shares @ along.nodes - first_order
        counted = (first_order @ first_order - own_squares) / 2
        # A cluster's shift is its rows' doing, in proportion to what each says about the coefficient.
        loadings = correlations * marginals.sd[self.rows]
        stakes = np.maximum(latent.likelihood.weights[self.rows], 1) * marginals.leverage[self.rows]
        stakes *= loadings / marginals.sd[self.rows] ** 2
        pulls = np.zeros(len(marginals.sd))
        pulls[self.rows] = stakes * (shifts / (self._sums @ (stakes * loadings)))[self.members]
        gradient = system.pattern.transposed_times(pulls)
        move = system.solve(gradient)
        return Correction(float(log_masses.sum() - counted + (gradient @ move - shifts @ shifts) / 2), move)
