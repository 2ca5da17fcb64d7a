"""Solves, determinants, variances and draws for the precision Q + Z′WZ on the constrained space.

That matrix may be singular away from the constraints, so the coefficients are split in two. The *border* is
the linear coefficients and one anchor for each constraint. The *interior* is the rest, and its block A is
positive definite, so it has a sparse Cholesky factor. With G the interior's links to the border and to the
constraints' multipliers, eliminating it leaves a small dense saddle-point matrix S, and the covariance is

    Σ = A⁻¹ + U S⁻¹ U′,        U = [−A⁻¹G; I 0]

This is exact: nothing is added to the diagonal. A small system is all border.
"""

from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.errors import FitError
from gcstan.latent.pattern import Pattern, Symmetric
from gcstan.latent.prior import LatentPrior
from gcstan.linalg import Cholesky

LARGEST_DENSE = 100
# Several dense arrays of this many numbers are held at once.
MOST_LINKS = 200_000_000


class System:
    """Holds one factorisation at a time, which `factorise` replaces and the other methods use."""

    log_determinant: float

    def __init__(self, design: Sparse, prior: LatentPrior) -> None:
        dense, constraints = prior.linear_positions, prior.constraints
        self.pattern = pattern = Pattern(design, dense, prior.penalties)
        shape = (len(prior.penalties), len(pattern.rows))
        self._penalties = np.array([pattern.entries_of(penalty) for penalty in prior.penalties]).reshape(
            shape
        )
        self._linear_precision = prior.linear_precision[:, dense].toarray()

        interior = np.full(pattern.size, pattern.size > LARGEST_DENSE)
        interior[dense] = False
        if interior.any():
            interior[_anchors(prior)] = False
        self._interior = np.flatnonzero(interior)
        self._border = np.concatenate([dense, np.setdiff1d(np.flatnonzero(~interior), dense)])
        self._inner = np.flatnonzero(interior[pattern.rows] & interior[pattern.columns])
        place = np.argsort(np.concatenate([self._interior, self._border]))
        self._inner_cells = place[pattern.rows[self._inner]], place[pattern.columns[self._inner]]
        self._factor: Cholesky | None = None

        # The border's columns and then the constraints, with the interior's rows first. Entries of the
        # pattern are copied into their cells at each factorisation.
        width = len(self._border) + constraints.shape[0]
        if pattern.size * width > MOST_LINKS:
            raise FitError(
                f"{constraints.shape[0]:,} constraints and {len(dense):,} linear columns are too many to "
                f"find the mode of {pattern.size:,} coefficients. Use fewer regions, times or factor levels."
            )
        self._links = np.zeros((pattern.size, width), order="F")
        self._links[place, len(self._border) :] = constraints.T.toarray()
        self._place = place
        rows = np.concatenate([pattern.rows, pattern.columns])
        columns = np.concatenate([pattern.columns, pattern.rows])
        outer = np.flatnonzero(~interior[columns])
        self._outer = outer % max(1, len(pattern.rows))
        self._outer_cells = place[rows[outer]], place[columns[outer]] - len(self._interior)
        self._log_volume = float(np.linalg.slogdet((constraints @ constraints.T).toarray())[1])

    def factorise(self, penalty_weights: Floats, row_weights: Floats) -> None:
        gram = self.pattern.gram(row_weights)
        entries = gram.entries + penalty_weights @ self._penalties
        inside, linear, border = len(self._interior), len(self.pattern.dense), len(self._border)
        links = self._links
        links[self._outer_cells] = entries[self._outer]
        links[self._place, :linear] = gram.columns + self._linear_precision
        links[inside : inside + linear, linear:border] = links[inside + linear :, :linear].T

        saddle = np.zeros((links.shape[1], links.shape[1]), order="F")
        saddle[:border] = links[inside:]
        saddle[border:, :border] = links[inside:, border:].T
        self.log_determinant = -self._log_volume
        self._reach = links[:inside]
        if inside:
            factor = self._factorise_interior(entries[self._inner])
            self._reach = factor.solve(links[:inside])
            saddle -= links[:inside].T @ self._reach
            self.log_determinant += factor.log_determinant
        self._saddle = saddle
        if saddle.size:
            self._lu, self._swaps, _ = lapack.dgetrf(saddle)
            self.log_determinant += float(np.log(np.abs(self._lu.diagonal())).sum())
        if not np.isfinite(self.log_determinant):
            raise FitError("The coefficients' posterior precision is singular to rounding error.")

    def solve(self, right: Floats) -> Floats:
        """Σ times a vector."""
        inner = right[self._interior]
        reduced = -(inner @ self._reach)
        reduced[: len(self._border)] += right[self._border]
        return self._assemble(inner if self._factor is None else self._factor.solve(inner), reduced)

    def covariance(self) -> Symmetric:
        """Σ on the pattern."""
        pattern = self.pattern
        basis = np.vstack([-self._reach, np.eye(len(self._border), self._links.shape[1])])[self._place]
        mapped = self._solve_saddle(basis.T).T
        if self._factor is None:
            whole = mapped @ basis.T
            return Symmetric(whole[pattern.rows, pattern.columns], whole[:, pattern.dense])
        entries = np.zeros(len(pattern.rows))
        entries[self._inner] = self._factor.selected_inverse()
        for left, right in zip(mapped.T, basis.T, strict=True):
            entries += left.take(pattern.rows) * right.take(pattern.columns)
        return Symmetric(entries, mapped[:, : len(pattern.dense)])

    def deviations(self, normals: Floats) -> Floats:
        """Turn coefficients × draws of standard normals into draws from N(0, Σ)."""
        inside, border = len(self._interior), len(self._border)
        inner = normals[:inside] if self._factor is None else self._factor.correlate(normals[:inside])
        # Scaled to a unit diagonal, or the root would be accurate only in the stiffest directions.
        block = self._saddle[:border, :border]
        scales = np.sqrt(np.maximum(self._links[inside:].diagonal(), np.finfo(float).tiny))
        eigenvalues, vectors = np.linalg.eigh(block / scales / scales[:, None])
        root = (scales[:, None] * vectors * np.sqrt(np.maximum(eigenvalues, 0.0))) @ vectors.T
        reduced = np.vstack([root @ normals[inside:], -self._links[:inside, border:].T @ inner])
        return self._assemble(inner, reduced)

    def _assemble(self, inner: Floats, reduced: Floats) -> Floats:
        outer = self._solve_saddle(reduced)
        return np.asarray(
            np.concatenate([inner - self._reach @ outer, outer[: len(self._border)]])[self._place]
        )

    def _solve_saddle(self, right: Floats) -> Floats:
        return np.asarray(lapack.dgetrs(self._lu, self._swaps, right)[0]) if right.size else right

    def _factorise_interior(self, entries: Floats) -> Cholesky:
        try:
            if self._factor is None:
                shape = (len(self._interior), len(self._interior))
                self._factor = Cholesky(sparse.csc_array((entries, self._inner_cells), shape))
            else:
                self._factor.refactor(entries)
        except np.linalg.LinAlgError as error:
            raise FitError("The coefficients' posterior precision is singular to rounding error.") from error
        return self._factor


def _anchors(prior: LatentPrior) -> Ints:
    """One coefficient for each constraint, such that holding them fixed leaves the prior proper.

    Smoothing a block's constraints by its penalty gives directions that span the penalty's null space, and
    pivoting picks the coefficients that tell those directions apart best.
    """
    anchors = [np.empty(0, dtype=np.int64)]
    for block, where, _ in prior.blocks:
        constraints = sparse.csr_array(block.constraints)
        if len(np.unique(constraints.indices)) == constraints.nnz:
            # Sums over disjoint sets, which remove each set's level.
            for start, stop in pairwise(constraints.indptr):
                strongest = start + np.argmax(np.abs(constraints.data[start:stop]), keepdims=True)
                anchors.append(where.start + constraints.indices[strongest])
            continue
        penalty = sum((root.T @ root) / root.power(2).max() for root in block.roots)
        ridge = 1e-10 * sparse.eye_array(block.size)
        smoothed = Cholesky(penalty + ridge).solve(constraints.T.toarray())
        directions = linalg.qr(smoothed, mode="economic")[0]
        anchors.append(
            where.start + linalg.qr(directions.T, mode="r", pivoting=True)[1][: constraints.shape[0]]
        )
    return np.concatenate(anchors)
