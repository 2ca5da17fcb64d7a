"""Sparse algebra: Cholesky factors and their selected inverses, constrained solves, and widening."""

from copy import copy
from functools import cached_property

import numpy as np
import qdldl
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import splu

from gcstan.arrays import Floats, Ints, Sparse

_LARGEST_DENSE_TOP = 1000


def widen(matrix: Sparse, columns: slice | Ints, size: int) -> Sparse:
    """The matrix, with its columns at these places among ``size``."""
    matrix = sparse.csr_array(matrix)
    places = np.arange(size, dtype=matrix.indices.dtype)[columns]
    unmoved = np.array_equal(places, np.arange(len(places)))
    indices = matrix.indices if unmoved else places.take(matrix.indices)
    return sparse.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], size))


def constrained_solve(precision: Sparse, constraints: Sparse, right: Floats) -> Floats:
    """For each column b, the u that minimises u′Qu/2 − b′u under the constraints. Q may be singular."""
    system = sparse.block_array([[precision, constraints.T], [constraints, None]], format="csc")
    # Preferring diagonal pivots keeps a constraint's dense row from filling the factors.
    factor = splu(system, diag_pivot_thresh=1e-6)
    return np.asarray(factor.solve(np.pad(right, ((0, constraints.shape[0]), (0, 0))))[: len(right)])


class Cholesky:
    """LDL′ of a symmetric positive definite matrix. It never changes; `with_values` cheaply makes another.

    The pattern is the upper triangle's stored entries, explicit zeros included, in the order of ``rows`` and
    ``columns``. A matrix that is not positive definite raises ``numpy.linalg.LinAlgError``.
    """

    def __init__(self, matrix: Sparse) -> None:
        self._symbolic = _Symbolic(matrix)
        self.rows, self.columns = self._symbolic.rows, self._symbolic.columns
        self._factorise(self._symbolic.loaded)

    def with_values(self, values: Floats) -> "Cholesky":
        """The factor of the matrix that has these entries on the same pattern."""
        other = copy(self)
        other._factorise(np.array(values))
        return other

    def _factorise(self, values: Floats) -> None:
        self.values = values
        self._lower, self._pivots, self._order = self._symbolic.solver(values).factors()
        # qdldl accepts indefinite matrices.
        if not np.all(self._pivots > 0):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    @property
    def log_determinant(self) -> float:
        return float(np.log(self._pivots).sum())

    def solve(self, right: Floats) -> Floats:
        """A⁻¹ times a vector, or times each column of a matrix."""
        solver = self._symbolic.solver(self.values)
        if right.ndim == 1:
            return np.asarray(solver.solve(right))
        solutions = np.empty(right.shape[::-1])
        for solution, column in zip(solutions, np.ascontiguousarray(right.T), strict=True):
            solution[:] = solver.solve(column)
        return solutions.T

    def correlate(self, normals: Floats) -> Floats:
        """Turn columns of standard normals into draws from N(0, A⁻¹)."""
        draws = normals / np.sqrt(self._pivots)[:, None]
        self._symbolic.recursion.substitute(self._lower, draws)
        return np.asarray(draws[np.argsort(self._order)])

    def root(self) -> tuple[Sparse, Ints, Ints]:
        """Upper triangular R with R′R = A[order][:, order], that order, and each column's tree height."""
        lower = self._lower + sparse.eye_array(len(self._pivots))
        root = sparse.diags_array(np.sqrt(self._pivots)) @ lower.T
        return sparse.csr_array(root), self._order, _heights(self._lower.indptr, self._lower.indices)

    def tree(self) -> tuple[Ints, Ints, Ints]:
        """The order of elimination; and in it, each column's parent or −1, and its off-diagonal count."""
        starts = self._lower.indptr
        counts, parents = np.diff(starts), np.full(len(self._order), -1)
        parents[counts > 0] = self._lower.indices[starts[:-1][counts > 0]]
        return self._order, parents, counts

    def selected_inverse(self) -> Floats:
        """The entries of A⁻¹ on the pattern."""
        return self._symbolic.recursion.run(self._lower.data, self._pivots)[self._symbolic.selection]

    def inverse_diagonal(self) -> Floats:
        return self.selected_inverse()[self.rows == self.columns]


class _Symbolic:
    """What all factors on one pattern share: the ordering, and the qdldl solver that holds it."""

    def __init__(self, matrix: Sparse) -> None:
        self._upper = sparse.csc_matrix(sparse.triu(matrix, format="csc"), dtype=float)
        self._upper.sort_indices()
        self.rows: Ints = self._upper.indices
        self.columns: Ints = np.repeat(np.arange(matrix.shape[0]), np.diff(self._upper.indptr))
        self.loaded: Floats = self._upper.data
        try:
            self._solver = qdldl.Solver(self._upper, upper=True)
        except RuntimeError as error:
            raise np.linalg.LinAlgError("The matrix is singular.") from error

    def solver(self, values: Floats) -> qdldl.Solver:
        """It has room for one factor, so going back to an earlier one factorises that again."""
        if values is not self.loaded:
            self._upper.data = self.loaded = values
            self._solver.update(self._upper, upper=True)
        return self._solver

    @cached_property
    def recursion(self) -> "_Takahashi":
        return _Takahashi(self._solver.factors()[0])

    @cached_property
    def selection(self) -> Ints:
        place = np.argsort(self._solver.factors()[2])
        return self.recursion.locate(place[self.rows], place[self.columns])


class _Takahashi:
    """Z = (LDL′)⁻¹ on the pattern of L, by Z[S, j] = −Z[S, S] L[S, j], with S the rows of column j.

    A column needs only its ancestors in the elimination tree, so all columns of one height go in one step.
    The top of the tree is narrow and nearly full, and is inverted as one dense matrix.
    Z is stored as L's entries followed by the diagonal.
    """

    def __init__(self, lower: Sparse) -> None:
        self._size = size = lower.shape[0]
        starts, rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        counts = np.diff(starts)
        columns = np.repeat(np.arange(size), counts)
        # The sentinel keeps a search for a diagonal entry in range.
        self._keys = np.append(columns * size + rows, size * size)
        heights = _heights(starts, rows)
        cut = _cheapest_cut(heights, counts)

        self._top = np.flatnonzero(heights >= cut)
        self._top_entries = np.flatnonzero(heights[columns] >= cut)
        self._top_cells = tuple(np.searchsorted(self._top, at[self._top_entries]) for at in (rows, columns))

        self._levels = []
        for height in range(cut - 1, -1, -1):
            level = np.flatnonzero((heights == height) & (counts > 0))
            entries, column_starts = _ranges(starts[level], counts[level])
            partners, entry_starts = _ranges(starts[columns[entries]], counts[columns[entries]])
            sources = self.locate(np.repeat(rows[entries], counts[columns[entries]]), rows[partners])
            self._levels.append((len(rows) + level, entries, column_starts, partners, entry_starts, sources))

    def locate(self, first: Ints, second: Ints) -> Ints:
        low, high = np.minimum(first, second), np.maximum(first, second)
        below = np.searchsorted(self._keys, low * self._size + high)
        return np.where(low == high, len(self._keys) - 1 + low, below)

    def run(self, lower: Floats, pivots: Floats) -> Floats:
        inverse = np.concatenate([np.empty_like(lower), 1 / pivots])
        if len(self._top):
            factor = self._top_factor(lower)
            factor *= np.sqrt(pivots[self._top])
            top, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
            inverse[self._top_entries] = top[self._top_cells]
            inverse[len(lower) + self._top] = top.diagonal()
        for diagonal, entries, column_starts, partners, entry_starts, sources in self._levels:
            sums = np.add.reduceat(inverse[sources] * lower[partners], entry_starts)
            inverse[entries] = -sums
            inverse[diagonal] += np.add.reduceat(sums * lower[entries], column_starts)
        return inverse

    def substitute(self, lower: Sparse, right: Floats) -> None:
        """Overwrite the columns of ``right`` with L′⁻¹ times them, by the same levels."""
        if len(self._top):
            top = self._top_factor(lower.data)
            right[self._top] = blas.dtrsm(1.0, top, right[self._top].T, side=1, lower=True).T
        for diagonal, entries, column_starts, *_ in self._levels:
            parts = (lower.data[entries], lower.indices[entries], np.append(column_starts, len(entries)))
            right[diagonal - lower.nnz] -= sparse.csr_array(parts, (len(diagonal), self._size)) @ right

    def _top_factor(self, lower: Floats) -> Floats:
        factor = np.eye(len(self._top), order="F")
        factor[self._top_cells] = lower[self._top_entries]
        return factor


def _heights(starts: Ints, rows: Ints) -> Ints:
    """Each column's height in the elimination tree, in which its parent is its first row."""
    children = np.flatnonzero(np.diff(starts))
    heights = [0] * (len(starts) - 1)
    for child, parent in zip(children.tolist(), rows[starts[children]].tolist(), strict=True):
        heights[parent] = max(heights[parent], heights[child] + 1)
    return np.array(heights)


def _cheapest_cut(heights: Ints, counts: Ints) -> int:
    """The height from which the dense inverse takes over, by rough costs in nanoseconds."""
    below = np.append(0, np.cumsum(8000 + 6 * np.bincount(heights, counts**2)))
    above = len(heights) - np.append(0.0, np.cumsum(np.bincount(heights)))
    return int(np.argmin(np.where(above <= _LARGEST_DENSE_TOP, below + above**3 / 40 + 5 * above**2, np.inf)))


def _ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The ranges start..start + count end to end, and where each begins among them."""
    offsets = np.cumsum(counts) - counts
    return np.repeat(starts - offsets, counts) + np.arange(counts.sum()), offsets
