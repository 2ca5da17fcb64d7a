"""Solves, determinants, variances and draws for the precision Q + Z′WZ on the constrained space.

The interior's block A is positive definite (see `split`), so it has a sparse Cholesky factor. With G its
links to the border and to the constraints' multipliers, eliminating it leaves a small dense saddle-point
matrix S. This is exact: nothing is added to the diagonal.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from gcstan.arrays import Floats
from gcstan.errors import FitError
from gcstan.latent.by_blocks import ByBlocks
from gcstan.latent.by_columns import ByColumns
from gcstan.latent.fronts import amalgamate
from gcstan.latent.pattern import Pattern, Symmetric
from gcstan.latent.prior import LatentPrior
from gcstan.latent.split import Split

# A factor with fewer entries a column than this is too thin for blocks, so none are looked for.
THIN = 24
# What `fronts` has for blocks, for columns: nanoseconds for an entry of the factor, and for an operation.
ENTRY, OPERATION = 40, 1.0
SINGULAR = "The coefficients' posterior precision is singular to rounding error."


class Elimination(Protocol):
    """The interior, eliminated. A *partial* result has a form that only `backward` knows."""

    # S, and the log determinant of A.
    saddle: Floats
    log_determinant: float

    def forward(self, right: Floats) -> tuple[Floats, Floats]:
        """For a vector b: A⁻¹b as a partial result, and −G′A⁻¹b."""

    def noise(self, normals: Floats) -> tuple[Floats, Floats]:
        """Draws from N(0, A⁻¹) as a partial result, and the constraints' values at them."""

    def backward(self, partial: Floats, outer: Floats) -> Floats:
        """The partial result, less A⁻¹G times these values of the border and the multipliers."""

    def covariance(self, solve_saddle: Callable[[Floats], Floats]) -> Symmetric:
        """The constrained inverse Σ of the whole matrix, on the pattern."""


class System:
    """The layout of the matrix, which is the same for all weights."""

    def __init__(self, pattern: Pattern, prior: LatentPrior) -> None:
        self.split = Split(pattern, prior)
        self.layout = _cheaper_layout(self.split)
        # Whether a factorisation costs as much as many solves.
        self.costly = isinstance(self.layout, ByBlocks)
        entries = [pattern.entries_of(penalty) for penalty in prior.penalties]
        self._penalties = np.reshape(entries, (len(entries), len(pattern.rows)))
        self._linear_precision = prior.linear_precision[:, pattern.dense].toarray()
        self.log_volume = float(np.linalg.slogdet((prior.constraints @ prior.constraints.T).toarray())[1])

    def factorise(self, penalty_weights: Floats, row_weights: Floats) -> "Factorisation":
        entries, columns = self.split.pattern.gram(row_weights)
        entries += penalty_weights @ self._penalties
        try:
            factor = Factorisation(self, Symmetric(entries, columns + self._linear_precision))
        except np.linalg.LinAlgError as error:
            raise FitError(SINGULAR) from error
        if row_weights.min(initial=0) < 0 and not factor.is_definite():
            raise FitError(SINGULAR)
        return factor


def _cheaper_layout(split: Split) -> ByColumns | ByBlocks:
    identity = split.identity()
    if identity is not None:
        order, parents, counts = identity.tree()
        if counts.mean() >= THIN:
            fronts, cost = amalgamate(parents, counts + len(split.pattern.dense))
            if cost < counts @ (ENTRY + OPERATION * (counts + split.width)):
                sizes = np.unique(fronts, return_counts=True)[1]
                return ByBlocks(split, order[np.argsort(fronts, kind="stable")], sizes)
    return ByColumns(split, identity)


class Factorisation:
    """The matrix for one choice of weights. Its callers need only the public members here."""

    def __init__(self, system: System, matrix: Symmetric) -> None:
        self._split, self._matrix = system.split, matrix
        self._interior: Elimination = system.layout.eliminate(matrix)
        self.log_determinant = self._interior.log_determinant - system.log_volume
        if self._split.width:
            self._lu, self._swaps, _ = lapack.dgetrf(self._interior.saddle)
            self.log_determinant += float(np.log(np.abs(self._lu.diagonal())).sum())
        if not np.isfinite(self.log_determinant):
            raise FitError(SINGULAR)

    def is_definite(self) -> bool:
        """On the constrained space. S then has just one negative eigenvalue for each constraint."""
        if not self._split.width:
            return True
        factor, pivots, _ = lapack.dsytrf(self._interior.saddle)
        # Each 2 × 2 pivot, which takes two negative marks, has one eigenvalue of either sign.
        negative = np.sum(pivots < 0) // 2 + np.sum(factor.diagonal()[pivots > 0] < 0)
        return bool(negative == self._split.constraints.shape[0])

    def solve(self, right: Floats) -> Floats:
        """Σ times a vector."""
        partial, reduced = self._interior.forward(right[self._split.interior])
        reduced[: len(self._split.border)] += right[self._split.border]
        return self._assemble(partial, reduced)

    def covariance(self) -> Symmetric:
        """Σ on the pattern."""
        return self._interior.covariance(self._solve_saddle)

    def deviations(self, normals: Floats) -> Floats:
        """Turn coefficients × draws of standard normals into draws from N(0, Σ)."""
        pattern, inside, border = self._split.pattern, len(self._split.interior), self._split.border
        partial, sums = self._interior.noise(normals[:inside])
        # Scaled to a unit diagonal, or the root would be accurate only in the stiffest directions.
        diagonal = pattern.diagonal(self._matrix)
        diagonal[pattern.dense] = self._matrix.columns[pattern.dense].diagonal()
        scales = np.sqrt(np.maximum(diagonal[border], np.finfo(float).tiny))
        corner = self._interior.saddle[: len(border), : len(border)]
        eigenvalues, vectors = np.linalg.eigh(corner / scales / scales[:, None])
        root = (scales[:, None] * vectors * np.sqrt(np.maximum(eigenvalues, 0.0))) @ vectors.T
        return self._assemble(partial, np.vstack([root @ normals[inside:], -sums]))

    def _assemble(self, partial: Floats, reduced: Floats) -> Floats:
        outer = self._solve_saddle(reduced)
        split = self._split
        whole = np.empty((split.pattern.size, *outer.shape[1:]))
        whole[split.interior] = self._interior.backward(partial, outer)
        whole[split.border] = outer[: len(split.border)]
        return whole

    def _solve_saddle(self, right: Floats) -> Floats:
        return np.asarray(lapack.dgetrs(self._lu, self._swaps, right)[0]) if right.size else right
