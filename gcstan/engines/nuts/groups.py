"""The groups of coefficients that are whitened in turn, and the data's curvature that is left for each."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.linalg import Cholesky, constrained_solve, widen
from gcstan.specification import Specification

# Up to this size, dense algebra costs less than the likelihood does.
SMALL = 150
# The program factorises a joint precision at every step, at a cost that grows as the cube of its size. So
# these are the largest run; the most shrunk coefficients, in runs of this size; and the fewest runs.
_LARGEST_JOINT = 100
_LARGEST_SHRUNK_JOINTLY, _SHRUNK_CHUNK = 400, 32
_FEWEST_RUNS = 11
# The most columns over which integrating a group out may fill the curvature, unless the fill is no more
# than this multiple of the coupling.
_WIDEST_FILL, _FILL_RATIO = 1500, 100


@dataclass(frozen=True, eq=False)
class WhitenedGroup:
    """Coefficients that are drawn together, given those of the groups before them.

    ``penalties`` pairs a position among the program's weights with that penalty's matrix.
    ``joint`` is the size of the runs of coefficients whose precision the program factorises afresh at each
    step, because several weights act on them and no fixed basis is diagonal for all. It is 0 where one is.
    """

    positions: Ints
    constraints: Sparse
    penalties: tuple[tuple[int, Sparse], ...]
    joint: int = 0

    @property
    def size(self) -> int:
        return len(self.positions)

    def prior(self, weights: Floats) -> Sparse:
        empty = sparse.csr_array((self.size, self.size))
        return sum((weights[j] * penalty for j, penalty in self.penalties), empty)


@dataclass(frozen=True, eq=False)
class Curvature:
    """A group's share of the curvature, with the later groups integrated out."""

    own: Sparse
    # Group × all coefficients; zero except for the earlier groups'.
    coupling: Sparse


def shrunk_positions(spec: Specification) -> Ints:
    return spec.predictors[0].linear.shrunk


def make_groups(spec: Specification) -> list[WhitenedGroup]:
    """Small groups, the unpenalised coefficients, then large groups with the most local last.

    A group follows those before it exactly, but sees those after it only through an approximation. So the
    unpenalised coefficients, which nothing is lost by integrating out, come as late as sparsity allows.
    """
    groups, weight = [], 0
    fixed = np.ones(spec.size, dtype=bool)
    fixed_constraints = [sparse.csr_array((0, spec.size))]
    for block, where, own in spec.blocks:
        positions = np.arange(where.start, where.stop)
        if own:
            penalties = tuple((weight + j, sparse.csr_array(r.T @ r)) for j, r in enumerate(block.roots))
            groups.append(_in_runs(WhitenedGroup(positions, sparse.csr_array(block.constraints), penalties)))
            fixed[positions] = False
        else:
            fixed_constraints.append(widen(block.constraints, where, spec.size))
        weight += len(block.roots)
    shrunk = shrunk_positions(spec)
    fixed[shrunk] = False
    unpenalised = WhitenedGroup(
        np.flatnonzero(fixed), sparse.vstack(fixed_constraints, format="csr")[:, fixed], ()
    )

    groups.sort(key=lambda group: (_is_local(group), group.size))
    early = [g for g in groups if g.size <= SMALL and g.joint in (0, g.size - g.constraints.shape[0])]
    late = [group for group in groups if group not in early]
    return [g for g in (*early, *_shrunk_groups(shrunk, weight), unpenalised, *late) if g.size]


def _in_runs(group: WhitenedGroup) -> WhitenedGroup:
    if len(group.penalties) == 1:
        return group
    count, labels = connected_components(sum(abs(penalty) for _, penalty in group.penalties))
    width = group.size // count
    free = group.size - group.constraints.shape[0]
    if (
        count >= _FEWEST_RUNS
        and width <= _LARGEST_JOINT
        and free == group.size
        and np.all(np.bincount(labels) == width)
    ):
        order = np.argsort(labels, kind="stable")
        penalties = tuple((j, penalty[order][:, order]) for j, penalty in group.penalties)
        return WhitenedGroup(group.positions[order], group.constraints, penalties, width)
    return WhitenedGroup(
        group.positions, group.constraints, group.penalties, free if free <= _LARGEST_JOINT else 0
    )


def _is_local(group: WhitenedGroup) -> bool:
    """Whether the prior leaves single coefficients, or short runs of them, independent."""
    return not group.constraints.shape[0] and all(
        within_runs(penalty, group.joint or 1) for _, penalty in group.penalties
    )


def _shrunk_groups(positions: Ints, first_weight: int) -> list[WhitenedGroup]:
    """Each shrunk coefficient has a weight of its own, after the blocks'."""
    jointly = len(positions) <= _LARGEST_SHRUNK_JOINTLY
    groups = []
    for start in range(0, len(positions), _SHRUNK_CHUNK if jointly else len(positions)):
        chunk = positions[start : start + _SHRUNK_CHUNK] if jointly else positions
        size = len(chunk)
        penalties = tuple(
            (first_weight + start + i, sparse.csr_array(([1.0], ([i], [i])), (size, size)))
            for i in range(size)
        )
        groups.append(WhitenedGroup(chunk, sparse.csr_array((0, size)), penalties, size if jointly else 1))
    return groups


def within_runs(matrix: Sparse, width: int) -> bool:
    entries = sparse.coo_array(matrix)
    return bool(np.all(entries.row // width == entries.col // width))


def run_blocks(matrix: Sparse, width: int) -> Floats:
    """The width × width blocks on the diagonal."""
    entries = sparse.coo_array(matrix)
    inside = entries.row // width == entries.col // width
    rows, columns = entries.row[inside], entries.col[inside]
    blocks = np.zeros((matrix.shape[0] // width, width, width))
    blocks[rows // width, rows % width, columns % width] = entries.data[inside]
    return blocks


def regular(precision: Sparse) -> Sparse:
    """Lift the null directions that constraints remove, so that a factorisation exists."""
    return sparse.csr_array(precision + sparse.diags_array(1e-13 * precision.diagonal()))


def eliminate(groups: list[WhitenedGroup], curvature: Sparse, weights: Floats) -> list[Curvature]:
    """Integrate the groups out, from the last to the first."""
    earlier = np.ones(curvature.shape[0])
    shares = []
    for group in reversed(groups):
        rows = curvature[group.positions]
        earlier[group.positions] = 0
        coupling = sparse.csr_array(rows @ sparse.diags_array(earlier))
        coupling.eliminate_zeros()
        share = Curvature(rows[:, group.positions], coupling)
        shares.append(share)
        if coupling.nnz:
            curvature = sparse.csr_array(curvature - _explained(group, share, weights))
    return shares[::-1]


def _explained(group: WhitenedGroup, share: Curvature, weights: Floats) -> Sparse:
    """C′P⁻¹C, for the coupling C and the group's posterior precision P on its free space."""
    precision, coupling = share.own + group.prior(weights), share.coupling
    columns = np.unique(coupling.indices)
    width = group.joint or 1
    if not group.constraints.shape[0] and within_runs(precision, width):
        fill = min(len(columns) ** 2, np.sum(np.diff(coupling.indptr).astype(float) ** 2))
        if fill <= max(_WIDEST_FILL**2, _FILL_RATIO * coupling.nnz):
            runs = np.arange(group.size // width + 1)
            inverse = sparse.bsr_array((np.linalg.inv(run_blocks(precision, width)), runs[:-1], runs))
            return coupling.T @ (inverse.tocsr() @ coupling)
    if len(columns) > _WIDEST_FILL:
        # The earlier groups then look better known than they are, which lengthens trajectories only.
        return sparse.csr_array((coupling.shape[1],) * 2)
    dense = coupling[:, columns].toarray()
    if group.size <= SMALL:
        solved = constrained_solve(precision, group.constraints, dense)
    else:
        # Conditioning by kriging is not exact, but is several times faster on a large field.
        factor = Cholesky(regular(precision))
        solved, normals = factor.solve(dense), factor.solve(group.constraints.T.toarray())
        solved -= normals @ np.linalg.solve(group.constraints @ normals, group.constraints @ solved)
    explained, size = dense.T @ solved, coupling.shape[1]
    return widen(widen((explained + explained.T) / 2, columns, size).T, columns, size)
