"""Eliminate the interior one column at a time, which suits a thin factor such as a single map's.

With A the interior's block, G its links to the border and the multipliers, and S the saddle-point matrix,

    Σ = A⁻¹ + U S⁻¹ U′,        U = [−A⁻¹G; I 0]
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats
from gcstan.latent.pattern import Symmetric
from gcstan.latent.split import Split
from gcstan.linalg import Cholesky


class ByColumns:
    """The layout, which is the same for all weights."""

    def __init__(self, split: Split, identity: Cholesky | None) -> None:
        self.split, self._identity, pattern = split, identity, split.pattern
        # The pattern's entries that touch the border, and their cells in the border's columns.
        rows = np.concatenate([pattern.rows, pattern.columns])
        columns = np.concatenate([pattern.columns, pattern.rows])
        outer = np.flatnonzero(~split.is_interior[columns])
        self._outer = outer % max(1, len(pattern.rows))
        self._outer_cells = split.place[rows[outer]], split.place[columns[outer]] - len(split.interior)
        self.inner_constraints = sparse.csr_array(split.constraints)[:, split.interior]

    def eliminate(self, matrix: Symmetric) -> "ColumnElimination":
        split, constraints = self.split, self.split.constraints
        inside, linear, border = len(split.interior), len(split.pattern.dense), len(split.border)
        links = np.zeros((split.pattern.size, split.width), order="F")
        links[self._outer_cells] = matrix.entries[self._outer]
        links[split.place, :linear] = matrix.columns
        links[inside : inside + linear, linear:border] = links[inside + linear :, :linear].T
        links[split.place[constraints.col], border + constraints.row] = constraints.data
        factor = self._identity and self._identity.with_values(matrix.entries[split.inner])
        return ColumnElimination(self, factor, links[:inside], links[inside:])


class ColumnElimination:
    """An `Elimination`. ``links`` is G, and ``corner`` the border's own rows of the same columns."""

    def __init__(self, layout: ByColumns, factor: Cholesky | None, links: Floats, corner: Floats) -> None:
        self._layout, self._factor = layout, factor
        border, width = corner.shape
        self.saddle: Floats = np.zeros((width, width), order="F")
        self.saddle[:border] = corner
        self.saddle[border:, :border] = corner[:, border:].T
        self.log_determinant = 0.0
        # A⁻¹G.
        self._solved = links
        if factor is not None:
            self._solved = factor.solve(links)
            self.saddle -= links.T @ self._solved
            self.log_determinant = factor.log_determinant

    def forward(self, right: Floats) -> tuple[Floats, Floats]:
        return right if self._factor is None else self._factor.solve(right), -(right @ self._solved)

    def noise(self, normals: Floats) -> tuple[Floats, Floats]:
        inner = normals if self._factor is None else self._factor.correlate(normals)
        return inner, self._layout.inner_constraints @ inner

    def backward(self, partial: Floats, outer: Floats) -> Floats:
        shift = self._solved @ outer
        return np.asarray(np.subtract(partial, shift, out=shift))

    def covariance(self, solve_saddle: Callable[[Floats], Floats]) -> Symmetric:
        split, pattern = self._layout.split, self._layout.split.pattern
        basis = np.vstack([-self._solved, np.eye(len(split.border), split.width)])[split.place]
        mapped = solve_saddle(basis.T).T
        if self._factor is None:
            whole = mapped @ basis.T
            return Symmetric(whole[pattern.rows, pattern.columns], whole[:, pattern.dense])
        entries = np.zeros(len(pattern.rows))
        entries[split.inner] = self._factor.selected_inverse()
        for left, right in zip(mapped.T, basis.T, strict=True):
            entries += left.take(pattern.rows) * right.take(pattern.columns)
        return Symmetric(entries, mapped[:, : len(pattern.dense)].copy())
