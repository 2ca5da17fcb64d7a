"""Matrices and ragged lists in the form that the Stan programs read."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse

# What a stored entry of a sparse product costs in Stan, in entries of a dense one.
_SPARSE_COST = 3


def cost(matrix: Sparse) -> int:
    return int(min(matrix.shape[0] * matrix.shape[1], _SPARSE_COST * matrix.nnz))


def is_cheaper_dense(matrix: Sparse) -> bool:
    return bool(cost(matrix) == matrix.shape[0] * matrix.shape[1])


def encode(matrix: Sparse, *, dense: bool) -> tuple[Floats, Floats, Ints, Ints]:
    """The dense matrix; or its values, columns and row starts, counting from 1. The other form is empty."""
    if dense:
        return matrix.toarray(), np.empty(0), np.empty(0, dtype=int), np.empty(0, dtype=int)
    # Stan's sparse product needs at least one entry.
    matrix = sparse.csr_array(matrix if matrix.nnz else ([0.0], ([0], [0])), matrix.shape).sorted_indices()
    return np.empty((0, 0)), matrix.data.astype(float), matrix.indices + 1, matrix.indptr + 1


def sparse_data(name: str, matrix: Sparse) -> dict[str, Any]:
    """The data that the ``sparse`` macro declares."""
    matrix = sparse.csr_array(matrix).sorted_indices()
    return {
        f"{name}_values": matrix.data.astype(float),
        f"{name}_columns": matrix.indices + 1,
        f"{name}_rows": matrix.indptr + 1,
    }


def matrix_data(name: str, matrix: Sparse) -> dict[str, Any]:
    """The data that the ``matrix`` macro declares."""
    dense, values, columns, rows = encode(matrix, dense=is_cheaper_dense(matrix))
    return {
        f"{name}_sizes": [*dense.shape, len(values), len(rows)],
        f"{name}_dense": dense,
        f"{name}_values": values,
        f"{name}_columns": columns,
        f"{name}_rows": rows,
    }


def starts(parts: Iterable[Sized]) -> Ints:
    """Where each part begins when they are laid end to end, counting from 1, and where a next one would."""
    return np.cumsum([1, *(len(part) for part in parts)])
