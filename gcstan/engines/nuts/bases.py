"""Bases in which a group's prior and the data's curvature are both diagonal, or nearly so."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.engines.nuts.groups import SMALL, WhitenedGroup, regular, run_blocks, within_runs
from gcstan.linalg import Cholesky

# An exact eigenbasis suits every value of a scale, but costs a dense product. Up to this size that is cheap.
_ALWAYS_DENSE = 250
# Up to this size it is still worth it if a sparse basis would overlap too much.
_DENSE_IF_OVERLAPPING = 600
# And up to this size if the precision is fuller than this, or if a log weight is so uncertain that a sparse
# factor made at the mode fits too poorly in the tails.
_LARGEST_DENSE, _FULLEST_SPARSE, _WIDEST_SPARSE = 1500, 0.1, 0.6
# The overlap that may be ignored, as a share of the diagonal's sum of squares, which is what the data say of
# the scale. No more entries than this for each direction are kept to get there.
_IGNORED_OVERLAP, _MOST_OVERLAPS = 0.04, 8
# Directions × the elimination tree's height, beyond which finding the overlap would take too much memory.
_LARGEST_OVERLAP_SEARCH = 20_000_000
# Random vectors that estimate a diagonal, to an eighth of the size of what lies off it.
_PROBES = 64
# What one more stage of a triangular solve costs in Stan, counted in stored entries.
_STAGE_COST = 600


@dataclass(frozen=True, eq=False)
class Basis:
    """A map V from directions to a group's coefficients, which meets its constraints.

    The directions fill the end of a vector as long as the group, the square ``factors`` act on that vector
    in turn, and it then holds coefficient i at ``slots[i]``. V′ · ``metric`` · V is the identity.
    """

    size: int
    factors: tuple[Sparse | Floats, ...]
    slots: Ints
    metric: Sparse
    # The size of the diagonal blocks that are kept of V′AV.
    width: int = 1
    # The largest entries below the diagonal of V′ · curvature · V, and whether the rest can be ignored.
    overlap: Sparse | None = None
    is_tight: bool = True

    def times(self, directions: Floats) -> Floats:
        work = np.concatenate([np.zeros((len(self.slots) - self.size, *directions.shape[1:])), directions])
        for factor in self.factors:
            work = factor @ work
        return work[self.slots]

    def transposed_times(self, rows: Floats) -> Floats:
        work = rows[np.argsort(self.slots)]
        for factor in reversed(self.factors):
            work = factor.T @ work
        return work[len(self.slots) - self.size :]

    def coordinates(self, coefficients: Floats) -> Floats:
        return self.transposed_times(self.metric @ coefficients)

    def blocks(self, matrix: Sparse) -> Floats:
        """The diagonal blocks of V′AV."""
        if not self.factors:
            return run_blocks(matrix, self.width)
        probes, images = self._probes
        if self.width > 1:
            return np.asarray(images.T @ (matrix @ images))[None]
        if probes is None:
            return np.asarray(np.einsum("ij,ij->j", images, matrix @ images))[:, None, None]
        # Hutchinson's estimate. Its error is a small share of the off-diagonal part, which is dropped anyway.
        return np.asarray(np.mean(probes * self.transposed_times(matrix @ images), axis=1))[:, None, None]

    @cached_property
    def _probes(self) -> tuple[Floats | None, Floats]:
        if isinstance(self.factors[0], np.ndarray):
            return None, self.factors[0][:, len(self.slots) - self.size :]
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, _PROBES))
        return probes, self.times(probes)


def make_basis(group: WhitenedGroup, curvature: Sparse, weights: Floats, uncertainty: float) -> Basis:
    """``uncertainty`` is the posterior standard deviation of the log of the group's weight."""
    size, constrained = group.size, group.constraints.shape[0] > 0
    prior = group.prior(weights)
    precision = curvature + prior
    natural, identity = np.arange(size), sparse.eye_array(size, format="csr")
    if not constrained and (group.joint or within_runs(precision, 1)):
        return Basis(size, (), natural, identity, group.joint or 1)
    if group.joint:
        return Basis(group.joint, (_padded(_free_space(group)),), natural, identity, group.joint)
    sparse_is_poor = precision.nnz > _FULLEST_SPARSE * size**2 or uncertainty > _WIDEST_SPARSE
    if size > (_LARGEST_DENSE if sparse_is_poor else _ALWAYS_DENSE):
        basis = _sparse_basis(group, regular(precision), curvature)
        if basis.is_tight or size > _DENSE_IF_OVERLAPPING:
            return basis
    space = _free_space(group)
    vectors = linalg.eigh(space.T @ (prior @ space), space.T @ (precision @ space))[1]
    return Basis(space.shape[1], (_padded(space @ vectors),), natural, precision)


def _free_space(group: WhitenedGroup) -> Floats:
    """An orthonormal basis of what the constraints allow."""
    return np.asarray(linalg.qr(group.constraints.T.toarray())[0][:, group.constraints.shape[0] :])


def _padded(columns: Floats) -> Floats:
    return np.pad(columns, ((0, 0), (len(columns) - columns.shape[1], 0)))


def _sparse_basis(group: WhitenedGroup, precision: Sparse, curvature: Sparse) -> Basis:
    """The inverse of the sparse Cholesky factor, in stages, after a rotation away from the constraints."""
    root, order, heights = Cholesky(precision).root()
    # Ancestors in the elimination tree come first, so that the root is lower triangular.
    downwards = np.argsort(-heights, kind="stable")
    triangle = sparse.csr_array(root[downwards][:, downwards])
    triangle.sort_indices()
    stages = tuple(_stage(triangle, *span) for span in pairwise(_stage_limits(triangle, heights[downwards])))
    whole = Basis(group.size, stages, np.argsort(order[downwards]), precision)
    overlap, is_tight = None, False
    if group.size * heights.max() <= _LARGEST_OVERLAP_SEARCH:
        overlap, is_tight = _overlap(stages, curvature[order[downwards]][:, order[downwards]])
    rotation: tuple[Sparse, ...] = ()
    kept: Ints = np.arange(group.size)
    if group.constraints.shape[0]:
        rotation, kept = _complement(whole.transposed_times(group.constraints.T.toarray()))
    overlap = None if overlap is None else overlap[kept][:, kept]
    return Basis(len(kept), rotation + stages, whole.slots, precision, 1, overlap, is_tight)


def _overlap(stages: tuple[Sparse, ...], curvature: Sparse) -> tuple[Sparse, bool]:
    """Only a direction and its ancestors in the tree overlap, and few of those pairs matter."""
    product = curvature @ reduce(lambda basis, stage: stage @ basis, stages)
    for stage in reversed(stages):
        product = stage.T.tocsr() @ product
    below = sparse.tril(product, -1, format="coo")
    rising = np.argsort(np.abs(below.data))
    allowed = _IGNORED_OVERLAP * np.sum(product.diagonal() ** 2)
    needed = below.nnz - np.searchsorted(2 * np.cumsum(below.data[rising] ** 2), allowed)
    most = _MOST_OVERLAPS * product.shape[0]
    kept = rising[::-1][: min(needed, most)]
    return sparse.csr_array(
        (below.data[kept], (below.row[kept], below.col[kept])), below.shape
    ), needed <= most


def _stage_limits(triangle: Sparse, heights: Ints) -> list[int]:
    """Join levels of the tree into one stage for as long as that fills in fewer entries than it saves."""
    counts = np.diff(triangle.indptr)
    rows = np.arange(len(counts))
    parents = np.where(counts > 1, triangle.indices[triangle.indptr[1:] - 2], -1)
    filled = counts.copy()
    limits, waste = [0], 0
    for level in np.split(rows, np.flatnonzero(np.diff(heights)) + 1):
        joined = np.where(parents[level] >= limits[-1], filled[parents[level]] + 1, counts[level])
        waste += int((joined - counts[level]).sum())
        if waste > _STAGE_COST + level[0]:
            limits.append(int(level[0]))
            waste = 0
        else:
            filled[level] = joined
    return [*limits, len(counts)]


def _stage(triangle: Sparse, start: int, stop: int) -> Sparse:
    """The matrix that solves for rows start..stop, given the solution before them, and keeps all else."""
    identity = sparse.eye_array(triangle.shape[0], format="csr")
    own = triangle[start:stop, start:stop]
    right = sparse.hstack([-triangle[start:stop, :start], identity[start:stop, start:]], format="csr")
    if stop - start <= 2 * SMALL:
        inverse = sparse.csr_array(linalg.solve_triangular(own.toarray(), np.eye(stop - start), lower=True))
    else:
        # A wide stage is shallow, so substitution ends after a few rounds.
        inverse = diagonal = sparse.diags_array(1 / own.diagonal(), format="csr")
        below = -diagonal @ sparse.tril(own, -1, format="csr")
        term = below @ diagonal
        while term.nnz:
            inverse, term = inverse + term, below @ term
    return sparse.vstack([identity[:start], inverse @ right, identity[stop:]], format="csr")


def _complement(normals: Floats) -> tuple[tuple[Sparse, Sparse], Ints]:
    """Two sparse factors that map onto the columns' orthogonal complement, and the axes that they keep near.

    With orthonormal columns [U₁; U₂] and U₁ positive definite, that is [−U₂′; I − U₂(I + U₁)⁻¹U₂′].
    """
    size, count = normals.shape
    basis = np.linalg.qr(normals)[0]
    pivots = linalg.qr(basis.T, mode="r", pivoting=True)[1][:count]
    others = np.setdiff1d(np.arange(size), pivots)
    basis = basis @ linalg.polar(basis[pivots], side="left")[0].T
    spread = np.empty((size, count))
    spread[pivots] = np.eye(count)
    spread[others] = np.linalg.solve(np.eye(count) + basis[pivots], basis[others].T).T
    # Constraints on separate components of a map do not meet, but for rounding.
    gather, spread = (sparse.csr_array(np.where(abs(a) > 1e-14, a, 0)) for a in (basis[others].T, spread))
    identity = sparse.eye_array(size, format="csr")
    return (
        sparse.vstack([gather @ identity[count:], identity[count:]], format="csr"),
        sparse.hstack([-spread, identity[:, others]], format="csr"),
    ), others
