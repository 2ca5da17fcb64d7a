"""Intrinsic penalties, made proper by constraints, and the sparse patterns that terms are built from."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.linalg import Cholesky
from gcstan.priors.base import Hyperparameter
from gcstan.terms.base import Block, Covariance
from gcstan.terms.covariances import Scaled


@dataclass(frozen=True)
class Penalty:
    """R′R, with constraints that make it positive definite and its log determinant under them."""

    root: Sparse
    constraints: Sparse
    log_determinant: float

    @property
    def rank(self) -> int:
        return int(self.constraints.shape[1] - self.constraints.shape[0])

    def times(self, factor: float) -> "Penalty":
        log_determinant = self.log_determinant + self.rank * float(np.log(factor))
        return replace(self, root=self.root * np.sqrt(factor), log_determinant=log_determinant)

    def block(self, covariance: Covariance, *hyperparameters: Hyperparameter) -> Block:
        labels = tuple(hyperparameter.label for hyperparameter in hyperparameters)
        return Block((sparse.csr_array(self.root),), sparse.csr_array(self.constraints), covariance, labels)

    def scaled_block(self, sd: Hyperparameter) -> Block:
        return self.block(Scaled(self.rank, self.log_determinant), sd)


def independent(size: int) -> Penalty:
    return Penalty(identity(size), sparse.csr_array((0, size)), 0.0)


def intrinsic(root: Sparse, null: Floats, constraints: Floats) -> tuple[Penalty, float]:
    """Constrain R′R, whose null space is spanned by the columns of ``null``, and give its typical variance.

    That is the geometric mean of the variances orthogonal to the null space (Sørbye and Rue 2014).
    """
    null = np.linalg.qr(null).Q
    # Pinning a node for each null direction gives a sparse matrix whose inverse is a generalised inverse.
    pins = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    pinned = sparse.vstack([root, indicators(pins, len(null)) * abs(root).max()], format="csr")
    factor = Cholesky(pinned.T @ pinned)
    crossed = factor.solve(null)
    variances = factor.inverse_diagonal() + np.sum(null * (null @ (null.T @ crossed) - 2 * crossed), axis=1)
    pseudo = factor.log_determinant - 2 * np.linalg.slogdet(null[pins] * abs(root).max()).logabsdet
    units = sparse.csr_array(constraints / np.linalg.norm(constraints, axis=1, keepdims=True))
    penalty = Penalty(root, units, float(pseudo) + obliqueness(null, constraints))
    return penalty, float(np.exp(np.log(variances).mean()))


def obliqueness(null: Floats, constraints: Floats) -> float:
    """The log determinant under the constraints, less the log product of the non-zero eigenvalues."""
    cosines = np.linalg.qr(constraints.T).Q.T @ np.linalg.qr(null).Q
    return 2 * float(np.linalg.slogdet(cosines).logabsdet)


def identity(size: int) -> Sparse:
    return indicators(np.arange(size), size)


def indicators(positions: Ints, size: int) -> Sparse:
    return rows_of(np.ones((len(positions), 1)), positions[:, None], size)


def rows_of(values: Floats, columns: Ints, size: int) -> Sparse:
    """A sparse matrix from the same number of entries in every row."""
    rows, width = values.shape
    # Narrow indices spare a quarter of the memory of every design made from this.
    index = sparse.get_index_dtype(maxval=max(values.size, size))
    parts = values.flatten(), columns.astype(index, "C").ravel(), width * np.arange(rows + 1, dtype=index)
    matrix = sparse.csr_array(parts, (rows, size))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def differences(size: int, *, cyclic: bool = False) -> Sparse:
    first = np.arange(size if cyclic else size - 1)[:, None]
    return rows_of(np.tile([-1.0, 1.0], (len(first), 1)), (first + np.arange(2)) % size, size)


def row_products(left: Sparse, right: Sparse) -> Sparse:
    """The Kronecker product of each pair of rows."""
    owners = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    partners, size = right[owners], left.shape[1] * right.shape[1]
    lengths, index = np.diff(partners.indptr), sparse.get_index_dtype((partners.indptr,), maxval=size)
    columns = np.repeat(left.indices.astype(index) * right.shape[1], lengths) + partners.indices
    parts = np.repeat(left.data, lengths) * partners.data, columns, partners.indptr[left.indptr]
    return sparse.csr_array(parts, (left.shape[0], size))


def zero_sum_basis(size: int) -> Sparse:
    """Haar's orthonormal basis of the vectors that sum to zero, with about log₂(size) entries a row."""
    basis = sparse.lil_array((size - 1, size))
    spans = [(0, size)]
    for row in range(size - 1):
        start, stop = spans.pop()
        middle = (start + stop) // 2
        before, after = middle - start, stop - middle
        basis[row, start:middle] = np.sqrt(after / before / (before + after))
        basis[row, middle:stop] = -np.sqrt(before / after / (before + after))
        spans += [span for span in ((start, middle), (middle, stop)) if span[1] - span[0] > 1]
    return basis.T.tocsr()
