"""The posterior under a quadratic log-likelihood, which needs no rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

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
    """A basis of the coefficients that meet the constraints, and the prior's precision on it."""

    def __init__(self, latent: LatentModel) -> None:
        self.latent, prior = latent, latent.prior
        linear = np.ix_(prior.linear_positions, prior.linear_positions)
        pieces = [
            _simplified(np.eye(len(prior.linear_positions)), [prior.linear_precision[linear].toarray()])
        ]
        for block, _, _ in prior.blocks:
            constraints = block.constraints.toarray()
            basis = linalg.null_space(constraints) if len(constraints) else np.eye(block.size)
            pieces.append(_simplified(basis, [(part := root @ basis).T @ part for root in block.roots]))
        self.basis: Floats = linalg.block_diag(*(basis for basis, _ in pieces))
        self.log_volume = sum(float(np.linalg.slogdet(basis.T @ basis)[1]) / 2 for basis, _ in pieces)
        # The cells of the upper triangle that some part of the precision fills, and each part's values there.
        cells, values, start, size = [], [], 0, self.basis.shape[1]
        for basis, parts in pieces:
            rows, columns = np.nonzero(np.triu(parts.any(axis=0)))
            cells.append((start + rows) * size + start + columns)
            values.append(parts[:, rows, columns])
            start += basis.shape[1]
        self.cells, self.parts = np.concatenate(cells), linalg.block_diag(*values)

    def coefficients(self, reduced: Floats) -> Floats:
        return np.asarray(self.latent.prior.mean + reduced @ self.basis.T)


def _simplified(basis: Floats, parts: list[Floats]) -> tuple[Floats, Floats]:
    """Another basis of the same span, on which one or two parts are diagonal, and the parts on it."""
    if len(parts) > 2:
        return basis, np.array(parts)
    vectors = linalg.eigh(parts[0], sum(parts) if len(parts) == 2 else None)[1]
    diagonals = [np.maximum(np.vecdot(vectors, part @ vectors, axis=0), 0) for part in parts]
    return basis @ vectors, np.array(list(map(np.diag, diagonals)))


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
            precision = curvature * multiplier
            precision.ravel()[self.space.cells] += weights[i] @ self.space.parts
            root, mean, failed = lapack.dposv(precision.T, right[i], lower=True, overwrite_a=True)
            if not failed:
                means[i], pivots[i] = mean, root.diagonal()
                if normals is not None:
                    deviations[i] = lapack.dtrtrs(root, normals[i].T, lower=True, trans=1)[0].T
        peak = powers @ level - stiffness * drop + np.vecdot(right, means) / 2 + self.space.log_volume
        log_marginal = peak + latent.prior.log_determinant(values) / 2 - np.log(pivots).sum(axis=1)
        return Conditionals(np.nan_to_num(log_marginal, nan=-np.inf, neginf=-np.inf), means, deviations)

    def effective_size(self, values: Floats) -> float:
        """The number of coefficients that the data determine, in the middle of the window."""
        curvature, space = self._about_the_priors_mean[0], self.space
        precision = curvature.copy()
        precision.ravel()[space.cells] += np.append(1, space.latent.prior.weights(values)) @ space.parts
        return float(np.trace(lapack.dposv(precision.T, curvature, lower=True)[1]))

    @cached_property
    def _about_the_priors_mean(self) -> tuple[Floats, Floats, Floats, Floats, float]:
        """From there a huge penalty cancels nothing. The curvature adds a pull and a drop on the way."""
        basis, expansion = self.space.basis, self.expansion
        away = expansion.centre - self.space.latent.prior.mean
        pull = expansion.curvature @ away
        level = expansion.level - expansion.gradient @ away
        curvature = basis.T @ expansion.curvature @ basis
        return curvature, pull @ basis, expansion.gradient @ basis, level, float(away @ pull) / 2
