"""Eliminate the interior by dense fronts, at the speed of BLAS. This suits a full factor, as of space × time.

The border and the multipliers are rows of the fronts like any other, and what is left of them is the
saddle-point matrix S. Takahashi's recursion starts from S⁻¹, and so gives the constrained covariance itself.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from gcstan.arrays import Floats, Ints
from gcstan.latent.fronts import Front, plan
from gcstan.latent.pattern import Symmetric
from gcstan.latent.split import Split


class ByBlocks:
    """The layout, for the interior in this order with the pivots in runs of these sizes."""

    def __init__(self, split: Split, order: Ints, sizes: Ints) -> None:
        self.split, self.order, self.rank = split, order, np.argsort(order)
        pattern, constraints = split.pattern, split.constraints
        place = np.append(self.rank, np.arange(len(order), pattern.size))[split.place]
        # The matrix as one list: the pattern's entries, the dense columns by rows, and the constraints.
        first = [place[pattern.rows], place.repeat(len(pattern.dense)), place[constraints.col]]
        second = [
            place[pattern.columns],
            np.tile(place[pattern.dense], pattern.size),
            pattern.size + constraints.row,
        ]
        *self.fronts, self.top = plan(np.concatenate(first), np.concatenate(second), sizes, split.width)

    def eliminate(self, matrix: Symmetric) -> "BlockElimination":
        values = np.concatenate([matrix.entries, matrix.columns.ravel(), self.split.constraints.data])
        return BlockElimination(self, values)


class BlockElimination:
    """An `Elimination`. For each front it keeps the factor's triangle L, and the block B below that."""

    def __init__(self, layout: ByBlocks, values: Floats) -> None:
        self._layout, self._count = layout, len(values)
        self._blocks: list[tuple[Front, Floats, Floats]] = []
        updates: dict[int, Floats] = {}
        for number, front in enumerate(layout.fronts):
            corner, below, update = _assemble(front, values, updates)
            triangle, failed = lapack.dpotrf(corner, lower=True)
            if failed:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            below = blas.dtrsm(1.0, triangle, below, side=1, lower=True, trans_a=True)
            if below.size:
                update = blas.dsyrk(-1.0, below, 1.0, update, lower=True, overwrite_c=True)
            updates[number] = update
            self._blocks.append((front, triangle, below))
        lower = _assemble(layout.top, values, updates)[2]
        self.saddle: Floats = lower + np.tril(lower, -1).T
        pivots = np.concatenate([triangle.diagonal() for _, triangle, _ in self._blocks])
        self.log_determinant = 2 * float(np.log(pivots).sum())

    def forward(self, right: Floats) -> tuple[Floats, Floats]:
        work = np.concatenate([right[self._layout.order], np.zeros(len(self.saddle))])
        for front, triangle, below in self._blocks:
            work[front.pivots] = solved = blas.dtrsv(triangle, work[front.pivots], lower=True)
            work[front.rows] -= below @ solved
        return work[: len(right)], work[len(right) :]

    def noise(self, normals: Floats) -> tuple[Floats, Floats]:
        split = self._layout.split
        sums = np.zeros((split.constraints.shape[0], normals.shape[1]))
        for front, _, below in self._blocks:
            multipliers = slice(np.searchsorted(front.rows, split.pattern.size), None)
            sums[front.rows[multipliers] - split.pattern.size] += below[multipliers] @ normals[front.pivots]
        return normals, sums

    def backward(self, partial: Floats, outer: Floats) -> Floats:
        work = np.concatenate([partial, outer])
        for front, triangle, below in reversed(self._blocks):
            rest = work[front.pivots] - below.T @ work[front.rows]
            if work.ndim == 1:
                work[front.pivots] = blas.dtrsv(triangle, rest, lower=True, trans=True)
            else:
                work[front.pivots] = blas.dtrsm(1.0, triangle, rest.T, side=1, lower=True, overwrite_b=True).T
        return np.asarray(work[self._layout.rank])

    def covariance(self, solve_saddle: Callable[[Floats], Floats]) -> Symmetric:
        layout, pattern = self._layout, self._layout.split.pattern
        values = np.empty(self._count)
        inverses: dict[int, Floats] = {}
        _hand_down(layout.top, solve_saddle(np.eye(len(self.saddle))).ravel("F"), values, inverses)
        for number, (front, triangle, below) in reversed(list(enumerate(self._blocks))):
            array = np.empty(front.size)
            corner, across, later = front.parts(array)
            later[:] = inverses.pop(number).reshape(later.shape).T
            corner[:] = lapack.dpotri(triangle, lower=True)[0]
            if below.size:
                regression = blas.dtrsm(1.0, triangle, below, side=1, lower=True)
                across[:] = blas.dsymm(-1.0, later, regression, lower=True)
                corner -= regression.T @ across
            _hand_down(front, array, values, inverses)
        entries, columns, _ = np.split(
            values, np.cumsum([len(pattern.rows), pattern.size * len(pattern.dense)])
        )
        return Symmetric(entries, columns.reshape(pattern.size, len(pattern.dense)))


def _assemble(front: Front, values: Floats, updates: dict[int, Floats]) -> tuple[Floats, Floats, Floats]:
    """The matrix's own entries plus the children's updates, which are zero above their diagonals."""
    array = np.zeros(front.size)
    array[front.cells] = values[front.entries]
    for child in front.children:
        np.add.at(array, child.cells(), updates.pop(child.number).ravel("F"))
    return front.parts(array)


def _hand_down(front: Front, array: Floats, values: Floats, inverses: dict[int, Floats]) -> None:
    """The reverse, for a front of the inverse: note its own entries, and the part over each child's rows."""
    values[front.entries] = array[front.cells]
    for child in front.children:
        inverses[child.number] = array.take(child.cells())
