"""The two costly products with a tall design, as dense algebra on tiles that stay in the processor's cache.

Rows that use the same columns are brought together, so that a tile holds only the few columns that it needs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.threads import in_threads

# Of a tile. Tiles go to the threads in at most this many runs, each of which holds one total.
ROWS, RUNS = 1536, 8
# Dense products are quicker until a tile is this many times as wide as a row has entries.
WIDEST_DENSE = 14


class Tile(NamedTuple):
    rows: Ints
    columns: Ints
    entries: Sparse

    def block(self) -> Floats | Sparse:
        """As a fresh dense array, if that multiplies more quickly."""
        height, width = self.entries.shape
        dense = height * width <= WIDEST_DENSE * self.entries.nnz
        return self.entries.toarray() if dense else self.entries


class Tiles:
    def __init__(self, design: Sparse) -> None:
        self._count, self._size = design.shape
        groups = np.array_split(_alike_together(design), -(-self._count // ROWS))
        runs = [groups[start::RUNS] for start in range(min(RUNS, len(groups)))]
        self._runs = in_threads(lambda run: [_tile(design, rows) for rows in run], runs, rows=self._count)

    def gram(self, weights: Floats) -> Floats:
        """Z′ diag(weights) Z."""

        def part(tiles: list[Tile]) -> Floats:
            total = np.zeros((self._size, self._size))
            for tile in tiles:
                total[np.ix_(tile.columns, tile.columns)] += _gram(tile.block(), weights[tile.rows])
            return total

        return np.asarray(sum(self._each_run(part)))

    def variances(self, covariance: Floats) -> Floats:
        """The diagonal of Z Σ Z′."""
        variances = np.empty(self._count)

        def fill(tiles: list[Tile]) -> None:
            for tile in tiles:
                block = tile.block()
                product = block @ covariance[np.ix_(tile.columns, tile.columns)]
                variances[tile.rows] = (
                    (block * product).sum(axis=1) if sparse.issparse(block) else np.vecdot(block, product)
                )

        self._each_run(fill)
        return variances

    def _each_run[R](self, function: Callable[[list[Tile]], R]) -> list[R]:
        return in_threads(function, self._runs, rows=self._count)


def _alike_together(design: Sparse) -> Ints:
    """An order by the columns of three entries of each row. The middle one is likely the widest term's."""
    starts, lengths = design.indptr[:-1], np.diff(design.indptr)
    keys = [design.indices.take(starts + lengths * quarter // 4, mode="clip") for quarter in (1, 3, 2)]
    # Narrow integers get a radix sort.
    return np.asarray(np.lexsort([key.astype(np.min_scalar_type(design.shape[1])) for key in keys]))


def _tile(design: Sparse, rows: Ints) -> Tile:
    part = design[rows]
    used = np.zeros(design.shape[1], dtype=bool)
    used[part.indices] = True
    places = np.cumsum(used, dtype=part.indices.dtype) - 1
    entries = sparse.csr_array((part.data, places.take(part.indices), part.indptr), (len(rows), used.sum()))
    return Tile(rows, np.flatnonzero(used), entries)


def _gram(block: Floats | Sparse, weights: Floats) -> Floats | Sparse:
    if sparse.issparse(block) or weights.min() < 0:
        return block.T @ (block * weights[:, None])
    # A matrix times its own transpose takes half the work.
    block *= np.sqrt(weights)[:, None]
    return block.T @ block
