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

from gcstan.arrays import Floats, Ints
from gcstan.errors import FitError
from gcstan.latent.pattern import Pattern, Symmetric
from gcstan.latent.prior import LatentPrior
from gcstan.linalg import Cholesky

# Up to this many coefficients, dense algebra costs less than the sparse factor's overheads.
LARGEST_DENSE = 100
# Several dense arrays of this many numbers are held at once.
MOST_LINKS = 200_000_000
SINGULAR = "The coefficients' posterior precision is singular to rounding error."


class System:
    """The layout of the matrix, which is the same for all weights."""

    def __init__(self, pattern: Pattern, prior: LatentPrior) -> None:
        self.pattern, dense, constraints = pattern, pattern.dense, prior.constraints
        entries = [pattern.entries_of(penalty) for penalty in prior.penalties]
        self._penalties = np.reshape(entries, (len(entries), len(pattern.rows)))
        self._linear_precision = prior.linear_precision[:, dense].toarray()

        interior = np.full(pattern.size, pattern.size > LARGEST_DENSE)
        interior[dense] = False
        if interior.any():
            interior[_anchors(prior)] = False
        self.interior = np.flatnonzero(interior)
        self.border = np.concatenate([dense, np.setdiff1d(np.flatnonzero(~interior), dense)])
        # Each coefficient's place when the interior comes first.
        self.place = place = np.argsort(np.concatenate([self.interior, self.border]))
        self._width = len(self.border) + constraints.shape[0]
        if pattern.size * self._width > MOST_LINKS:
            raise FitError(
                f"{constraints.shape[0]:,} constraints and {len(dense):,} linear columns are too many to "
                f"find the mode of {pattern.size:,} coefficients. Use fewer regions, times or factor levels."
            )

        # The pattern's entries within the interior, and a factor of the identity that has their ordering.
        self.inner = np.flatnonzero(interior[pattern.rows] & interior[pattern.columns])
        rows, columns = place[pattern.rows[self.inner]], place[pattern.columns[self.inner]]
        self._identity = None
        if interior.any():
            self._identity = Cholesky(sparse.csc_array((1.0 * (rows == columns), (rows, columns))))

        # Its other entries, and their cells in the border's columns.
        rows = np.concatenate([pattern.rows, pattern.columns])
        columns = np.concatenate([pattern.columns, pattern.rows])
        outer = np.flatnonzero(~interior[columns])
        self._outer = outer % max(1, len(pattern.rows))
        self._outer_cells = place[rows[outer]], place[columns[outer]] - len(self.interior)
        self._constraints = sparse.coo_array(constraints)
        self.inner_constraints = constraints[:, self.interior]
        self.log_volume = float(np.linalg.slogdet((constraints @ constraints.T).toarray())[1])

    def factorise(self, penalty_weights: Floats, row_weights: Floats) -> "Factorisation":
        gram = self.pattern.gram(row_weights)
        entries = gram.entries + penalty_weights @ self._penalties
        inside, linear, border = len(self.interior), len(self.pattern.dense), len(self.border)
        links = np.zeros((self.pattern.size, self._width), order="F")
        links[self._outer_cells] = entries[self._outer]
        links[self.place, :linear] = gram.columns + self._linear_precision
        links[inside : inside + linear, linear:border] = links[inside + linear :, :linear].T
        links[self.place[self._constraints.col], border + self._constraints.row] = self._constraints.data
        try:
            factor = self._identity and self._identity.with_values(entries[self.inner])
        except np.linalg.LinAlgError as error:
            raise FitError(SINGULAR) from error
        return Factorisation(self, factor, links[:inside], links[inside:])


class Factorisation:
    """The matrix for one choice of weights. Its callers need only the public members here.

    ``links`` is G, and ``corner`` the border's own rows of the same columns.
    """

    def __init__(self, system: System, factor: Cholesky | None, links: Floats, corner: Floats) -> None:
        self._system, self._factor = system, factor
        border, width = corner.shape
        self._diagonal = corner.diagonal().copy()
        self._saddle = np.zeros((width, width), order="F")
        self._saddle[:border] = corner
        self._saddle[border:, :border] = corner[:, border:].T
        self.log_determinant = -system.log_volume
        # A⁻¹G.
        self._solved = links
        if factor is not None:
            self._solved = factor.solve(links)
            self._saddle -= links.T @ self._solved
            self.log_determinant += factor.log_determinant
        if width:
            self._lu, self._swaps, _ = lapack.dgetrf(self._saddle)
            self.log_determinant += float(np.log(np.abs(self._lu.diagonal())).sum())
        if not np.isfinite(self.log_determinant):
            raise FitError(SINGULAR)

    def solve(self, right: Floats) -> Floats:
        """Σ times a vector."""
        inner, border = right[self._system.interior], self._system.border
        reduced = -(inner @ self._solved)
        reduced[: len(border)] += right[border]
        return self._assemble(inner if self._factor is None else self._factor.solve(inner), reduced)

    def covariance(self) -> Symmetric:
        """Σ on the pattern."""
        system, pattern = self._system, self._system.pattern
        basis = np.vstack([-self._solved, np.eye(len(system.border), len(self._saddle))])[system.place]
        mapped = self._solve_saddle(basis.T).T
        if self._factor is None:
            whole = mapped @ basis.T
            return Symmetric(whole[pattern.rows, pattern.columns], whole[:, pattern.dense])
        entries = np.zeros(len(pattern.rows))
        entries[system.inner] = self._factor.selected_inverse()
        for left, right in zip(mapped.T, basis.T, strict=True):
            entries += left.take(pattern.rows) * right.take(pattern.columns)
        return Symmetric(entries, mapped[:, : len(pattern.dense)].copy())

    def deviations(self, normals: Floats) -> Floats:
        """Turn coefficients × draws of standard normals into draws from N(0, Σ)."""
        inside, border = len(self._system.interior), len(self._system.border)
        inner = normals[:inside] if self._factor is None else self._factor.correlate(normals[:inside])
        # Scaled to a unit diagonal, or the root would be accurate only in the stiffest directions.
        scales = np.sqrt(np.maximum(self._diagonal, np.finfo(float).tiny))
        eigenvalues, vectors = np.linalg.eigh(self._saddle[:border, :border] / scales / scales[:, None])
        root = (scales[:, None] * vectors * np.sqrt(np.maximum(eigenvalues, 0.0))) @ vectors.T
        reduced = np.vstack([root @ normals[inside:], -(self._system.inner_constraints @ inner)])
        return self._assemble(inner, reduced)

    def _assemble(self, inner: Floats, reduced: Floats) -> Floats:
        outer = self._solve_saddle(reduced)
        stacked = np.concatenate([inner - self._solved @ outer, outer[: len(self._system.border)]])
        return np.asarray(stacked[self._system.place])

    def _solve_saddle(self, right: Floats) -> Floats:
        return np.asarray(lapack.dgetrs(self._lu, self._swaps, right)[0]) if right.size else right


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
