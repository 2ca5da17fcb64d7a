"""The posterior under a quadratic log-likelihood, which needs no rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from gcstan.arrays import Floats
from gcstan.engines.laplace.many_rows.expansion import Expansion
from gcstan.latent.model import LatentModel

# Far outside the window, the curvature's multiplier is held above this.
LEAST_STIFFNESS = 0.1


class Conditionals(NamedTuple):
    """For each of many values of the hyperparameters, on the basis of `Space`."""

    # log p(y | values), which is −∞ where the precision is singular.
    log_marginal: Floats
    means: Floats
    deviations: Floats


class Space:
    """An orthonormal basis of the coefficients that meet the constraints, and the prior's precision on it."""

    def __init__(self, latent: LatentModel) -> None:
        self.latent, prior = latent, latent.prior
        bases = [np.eye(len(prior.linear_positions))]
        for block, _, _ in prior.blocks:
            constraints = block.constraints.toarray()
            bases.append(linalg.null_space(constraints) if len(constraints) else np.eye(block.size))
        self.basis: Floats = linalg.block_diag(*bases)
        parts = (self.basis.T @ (part @ self.basis) for part in (prior.linear_precision, *prior.penalties))
        # Cells × parts. Each part fills only its own diagonal block.
        self.precisions = sparse.hstack([sparse.csc_array(part.reshape(-1, 1)) for part in parts])

    def coefficients(self, reduced: Floats) -> Floats:
        return np.asarray(self.latent.prior.mean + reduced @ self.basis.T)


@dataclass(frozen=True, eq=False)
class Condensed:
    space: Space
    expansion: Expansion

    def conditionals(self, values: Floats, normals: Floats | None = None) -> Conditionals:
        """``normals``, which are values × draws × size, are turned into deviations from the means."""
        latent, (curvature, pull, gradient, level, drop) = self.space.latent, self._about_the_priors_mean
        powers = self.expansion.powers(latent.spec.dispersion_in(values))
        stiffness = np.maximum(powers @ self.expansion.stiffness, LEAST_STIFFNESS)
        right = powers @ gradient + np.outer(stiffness, pull)
        weights = np.column_stack([np.ones(len(values)), latent.prior.weights(values)])
        means, pivots = np.zeros_like(right), np.full_like(right, np.inf)
        deviations = np.empty((len(values), 0, len(pull))) if normals is None else np.zeros_like(normals)
        for i, multiplier in enumerate(stiffness):
            cells = blas.daxpy(curvature.ravel(), self.space.precisions @ weights[i], a=multiplier)
            precision = cells.reshape(curvature.shape)
            root, mean, failed = lapack.dposv(precision.T, right[i], lower=True, overwrite_a=True)
            if not failed:
                means[i], pivots[i] = mean, root.diagonal()
                if normals is not None:
                    deviations[i] = lapack.dtrtrs(root, normals[i].T, lower=True, trans=1)[0].T
        peak = powers @ level - stiffness * drop + np.vecdot(right, means) / 2
        log_marginal = peak + latent.prior.log_determinant(values) / 2 - np.log(pivots).sum(axis=1)
        return Conditionals(np.nan_to_num(log_marginal, nan=-np.inf, neginf=-np.inf), means, deviations)

    @cached_property
    def _about_the_priors_mean(self) -> tuple[Floats, Floats, Floats, Floats, float]:
        """From there a huge penalty cancels nothing. The curvature adds a pull and a drop on the way."""
        basis, expansion = self.space.basis, self.expansion
        away = expansion.centre - self.space.latent.prior.mean
        pull = expansion.curvature @ away
        level = expansion.level - expansion.gradient @ away
        curvature = basis.T @ expansion.curvature @ basis
        return curvature, pull @ basis, expansion.gradient @ basis, level, float(away @ pull) / 2
