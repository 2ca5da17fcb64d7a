"""The whitening map as a list of steps, each one matrix product on a working vector."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.engines.nuts.bases import Basis
from gcstan.engines.nuts.groups import WhitenedGroup
from gcstan.engines.nuts.matrices import cost, encode, is_cheaper_dense, starts

# Padding may take the dense steps' storage to this multiple of their entries.
_MOST_PADDING = 3


@dataclass(frozen=True, eq=False)
class _Step:
    """work[to:] = matrix · work[source:]. With a ``width``, the result shifts a group's draw."""

    matrix: Sparse
    to: int
    source: int
    width: int = 0


def step_data(groups: list[WhitenedGroup], bases: list[Basis], couplings: list[Sparse]) -> dict[str, Any]:
    """The working vector holds the groups end to end, so each reads the earlier ones from its front."""
    offsets = np.cumsum([0, *(group.size for group in groups)])
    slots = np.empty(offsets[-1], dtype=int)
    for group, basis, offset in zip(groups, bases, offsets, strict=False):
        slots[group.positions] = offset + basis.slots
    steps = []
    for basis, coupling, offset in zip(bases, couplings, offsets, strict=False):
        steps += _draw(basis, -coupling[:, np.argsort(slots)], offset)
        steps += [step for factor in basis.factors for step in _in_place(factor, offset)]
    chosen = _dense_steps(steps)
    encoded = (encode(step.matrix, dense=step in chosen) for step in steps)
    dense, values, columns, row_starts = zip(*encoded, strict=True)
    height = max(len(matrix) for matrix in dense)
    return {
        "slot": slots + 1,
        "n_steps": len(steps),
        "step_writes": [(step.to + 1, step.to + step.matrix.shape[0]) for step in steps],
        "step_reads": [(step.source + 1, step.source + step.matrix.shape[1]) for step in steps],
        "step_width": [step.width for step in steps],
        "step_stored": np.column_stack([starts(m.T for m in dense), starts(values), starts(row_starts)]),
        "step_dense_height": height,
        "step_dense": np.hstack([np.pad(matrix, ((0, height - len(matrix)), (0, 0))) for matrix in dense]),
        "step_values": np.concatenate(values),
        "step_columns": np.concatenate(columns),
        "step_rows": np.concatenate(row_starts),
    }


def _dense_steps(steps: list[_Step]) -> set[_Step]:
    """Dense matrices are stored side by side, where a long row and a tall column would fill a square."""
    chosen, height, width, entries = set(), 0, 0, 0
    for step in sorted(steps, key=lambda step: -cost(step.matrix)):
        rows, columns = step.matrix.shape
        padded = max(height, rows) * (width + columns)
        if is_cheaper_dense(step.matrix) and padded <= _MOST_PADDING * (entries + rows * columns):
            chosen.add(step)
            height, width, entries = max(height, rows), width + columns, entries + rows * columns
    return chosen


def _draw(basis: Basis, coupling: Sparse, offset: int) -> list[_Step]:
    """V′ · coupling · earlier coefficients: as one matrix or factor by factor, whichever is cheaper."""
    first = offset + len(basis.slots) - basis.size
    gather = _trimmed(coupling[np.argsort(basis.slots)], offset, 0)
    if not basis.factors:
        return [replace(gather, width=basis.width)]
    chain = [gather, *(step for factor in basis.factors[::-1] for step in _in_place(factor.T, offset))]
    chain.append(_Step(sparse.eye_array(basis.size, format="csr"), first, first, basis.width))
    if basis.size * gather.matrix.shape[1] > sum(cost(step.matrix) for step in chain):
        return chain
    product = basis.transposed_times(gather.matrix[basis.slots].toarray())
    return [_Step(sparse.csr_array(product), first, gather.source, basis.width)]


def _in_place(factor: Sparse | Floats, offset: int) -> list[_Step]:
    """The rows of a square factor that change anything."""
    factor = sparse.csr_array(factor)
    changed = (factor - sparse.eye_array(factor.shape[0])).nonzero()[0]
    if not len(changed):
        return []
    return [_trimmed(factor[changed.min() : changed.max() + 1], offset + changed.min(), offset)]


def _trimmed(matrix: Sparse, to: int, source: int) -> _Step:
    low, high = (matrix.indices.min(), matrix.indices.max()) if matrix.nnz else (0, 0)
    return _Step(matrix[:, low : high + 1], int(to), int(source + low))
