"""The fixed sparsity pattern of Q + Z′WZ, and the two products with Z that are needed on it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse

# How many pairs of design entries are worked on at once, and kept between calls (12 bytes each).
CHUNK_PAIRS = 2_000_000
KEPT_PAIRS = 100_000_000


class Symmetric(NamedTuple):
    """A symmetric matrix over the coefficients, as far as the pattern sees it."""

    # The upper triangle among the sparse columns, in the pattern's order.
    entries: Floats
    # Its dense columns, whole: coefficients × dense columns.
    columns: Floats


class Pattern:
    """A design whose dense columns go through BLAS, and whose sparse ones have their products tabulated."""

    def __init__(self, design: Sparse, dense: Ints, penalties: Sequence[Sparse]) -> None:
        self.count, self.size = design.shape
        self.dense = dense
        self._dense = np.asfortranarray(design[:, dense].toarray())
        self.sparse_design = design.copy()
        self.sparse_design.data[np.isin(design.indices, dense)] = 0.0
        self.sparse_design.eliminate_zeros()
        self.sparse_design.sum_duplicates()
        self._transposed = self.sparse_design.T

        # Magnitudes, so that no entry cancels out of the pattern.
        magnitudes = abs(self.sparse_design)
        structure = sum((abs(penalty) for penalty in penalties), magnitudes.T @ magnitudes)
        upper = sparse.triu(structure, format="csc")
        upper.sort_indices()
        self.rows: Ints = upper.indices
        self.columns: Ints = np.repeat(np.arange(self.size), np.diff(upper.indptr))
        self._keys = self.columns * self.size + self.rows
        self._on_diagonal = np.flatnonzero(self.rows == self.columns)
        self._multiplicity = np.where(self.rows == self.columns, 1.0, 2.0)

        lengths = np.diff(self.sparse_design.indptr).astype(np.int64)
        pairs = lengths * (lengths + 1) // 2
        step = max(1, CHUNK_PAIRS // max(1, int(pairs.max(initial=0))))
        self._chunks = [slice(start, start + step) for start in range(0, self.count, step)]
        self._kept = [self._tabulate(rows) for rows in self._chunks[: KEPT_PAIRS // CHUNK_PAIRS]]

    def entries_of(self, matrix: Sparse) -> Floats:
        """A symmetric matrix that lies within the pattern, in the pattern's order."""
        upper = sparse.triu(matrix, format="coo")
        return np.bincount(self._positions(upper.row, upper.col), upper.data, len(self.rows))

    def times(self, coefficients: Floats) -> Floats:
        """Z x."""
        return np.asarray(self.sparse_design @ coefficients + self._dense @ coefficients[self.dense])

    def transposed_times(self, by_row: Floats) -> Floats:
        """Z′ v."""
        result: Floats = self._transposed @ by_row
        result[self.dense] = self._dense.T @ by_row
        return result

    def gram(self, weights: Floats) -> Symmetric:
        """Z′ diag(weights) Z."""
        entries = np.zeros(len(self.rows))
        for rows, (_, transposed) in self._products():
            entries += transposed @ weights[rows]
        return Symmetric(entries, self.transposed_times(self._dense * weights[:, None]))

    def row_variances(self, covariance: Symmetric) -> Floats:
        """The diagonal of Z Σ Z′."""
        across = 2 * (self.sparse_design @ covariance.columns) + self._dense @ covariance.columns[self.dense]
        variances: Floats = np.einsum("ij,ij->i", across, self._dense)
        entries = covariance.entries * self._multiplicity
        for rows, (products, _) in self._products():
            variances[rows] += products @ entries
        return variances

    def diagonal(self, matrix: Symmetric) -> Floats:
        """Over the sparse columns, and zero at the dense ones."""
        diagonal = np.zeros(self.size)
        diagonal[self.rows[self._on_diagonal]] = matrix.entries[self._on_diagonal]
        return diagonal

    def covariances_with(self, rows: Ints, columns: Ints) -> Callable[[Symmetric], Floats]:
        """What gives (Z Σ)[rows, columns] from Σ. Each row must have an entry in its sparse column."""
        part, dense = self.sparse_design[rows], self._dense[rows]
        others = columns.repeat(np.diff(part.indptr))
        positions = self._positions(np.minimum(part.indices, others), np.maximum(part.indices, others))
        picker = sparse.csr_array((part.data, positions, part.indptr), (len(rows), len(self.rows)))
        return lambda covariance: picker @ covariance.entries + np.vecdot(dense, covariance.columns[columns])

    def _positions(self, rows: Ints, columns: Ints) -> Ints:
        return np.asarray(np.searchsorted(self._keys, columns.astype(np.int64) * self.size + rows))

    def _products(self) -> Iterator[tuple[slice, tuple[Sparse, Sparse]]]:
        for number, rows in enumerate(self._chunks):
            yield rows, self._kept[number] if number < len(self._kept) else self._tabulate(rows)

    def _tabulate(self, rows: slice) -> tuple[Sparse, Sparse]:
        """Rows × pattern entries, holding z_ij z_ik for j ≤ k, and a view of its transpose."""
        part = self.sparse_design[rows]
        entry = np.arange(part.nnz)
        partners = np.repeat(part.indptr[1:], np.diff(part.indptr)) - entry
        starts = np.concatenate([[0], np.cumsum(partners)])
        first = np.repeat(entry, partners)
        second = np.arange(starts[-1]) - np.repeat(starts[:-1] - entry, partners)
        positions = self._positions(part.indices[first], part.indices[second])
        products = sparse.csr_array(
            (
                part.data[first] * part.data[second],
                positions.astype(np.int32),
                starts[part.indptr].astype(np.int32),
            ),
            (part.shape[0], len(self.rows)),
        )
        return products, products.T
