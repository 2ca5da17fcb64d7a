"""The plan of a multifrontal factorisation (Duff and Reid 1983): which columns go together, and where to.

A *front* is a dense symmetric matrix over a run of pivots and the later rows that they touch. Eliminating the
pivots leaves an update over those rows, which is added to the parent front. A front is one flat array:
the pivots' columns, then the square over the later rows, both by columns. Only lower triangles count.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gcstan.arrays import Floats, Ints

# Rough costs in nanoseconds, of a factorisation with its usual share of solves and inverses: for a front, a
# number in its update, a number in its pivots' columns, and an operation of BLAS.
FRONT, UPDATE_CELL, PIVOT_CELL, OPERATION = 12_000, 1.3, 1.5, 0.035


class Child(NamedTuple):
    """A front's number, and where its rows and their columns lie in its parent's array."""

    number: int
    places: Ints
    starts: Ints

    def cells(self) -> Ints:
        """Of its update, by columns. Those above the diagonal are in range, and mean nothing."""
        return (self.starts[:, None] + self.places).ravel()


class Front(NamedTuple):
    pivots: slice
    rows: Ints
    children: list[Child]
    # The matrix's entries in its pivots' columns, by their positions in the matrix's list and in its array.
    entries: Ints
    cells: Ints
    # Of its array.
    size: int

    def parts(self, array: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of pivots × pivots, rows × pivots and rows × rows."""
        count, below = self.pivots.stop - self.pivots.start, len(self.rows)
        end = count * (count + below)
        columns = array[:end].reshape(count, count + below).T
        return columns[:count], columns[count:], array[end:].reshape(below, below).T


def amalgamate(parents: Ints, counts: Ints) -> tuple[Ints, float]:
    """Merge columns into their parents wherever that saves time, at the price of storing some zeros.

    ``counts`` are the factor's entries below each diagonal. Gives the last column of each column's front, and
    the cost of all fronts.
    """
    below, pivots, last = counts.tolist(), [1] * len(counts), list(range(len(counts)))
    costs = _cost(1, counts.astype(float)).tolist()
    for child, parent in enumerate(parents.tolist()):
        if parent >= 0:
            merged = _cost(pivots[child] + pivots[parent], below[parent])
            if merged < costs[child] + costs[parent]:
                pivots[parent] += pivots[child]
                last[child], costs[child], costs[parent] = parent, 0.0, merged
    for child in reversed(range(len(last))):
        last[child] = last[last[child]]
    return np.array(last), sum(costs)


def _cost[T: (float, Floats)](pivots: int, below: T) -> T:
    operations = pivots * (pivots * pivots / 3 + below * (pivots + below))
    cells = UPDATE_CELL * below * below + PIVOT_CELL * pivots * (pivots + below)
    return FRONT + cells + OPERATION * operations


def plan(first: Ints, second: Ints, sizes: Ints, width: int) -> list[Front]:
    """For a symmetric matrix with entries at (first, second), and pivots in runs of these sizes.

    The last front has no pivots. Its rows are the ``width`` unknowns that come after them all.
    """
    rows, columns = np.maximum(first, second), np.minimum(first, second)
    bounds = np.cumsum([0, *sizes, 0]).tolist()
    owners = np.repeat(np.arange(len(sizes) + 1, dtype=np.min_scalar_type(len(sizes))), [*sizes, width])
    groups = np.split(
        np.argsort(owners[columns], kind="stable"),
        np.cumsum(np.bincount(owners[columns], minlength=len(sizes) + 1))[:-1],
    )
    children: list[list[int]] = [[] for _ in groups]
    fronts: list[Front] = []
    places = np.empty(len(owners), dtype=np.intp)
    for number, ((start, stop), entries) in enumerate(zip(pairwise(bounds), groups, strict=True)):
        if start < stop:
            touched = np.concatenate([rows[entries], *(fronts[child].rows for child in children[number])])
            later = np.unique(touched[touched >= stop])
            children[owners[later[0]] if len(later) else -1].append(number)
        else:
            later = np.arange(stop, stop + width)
        count, below = stop - start, len(later)
        places[start:stop], places[later] = np.arange(count), count + np.arange(below)
        # Where each column would begin if it had all the front's rows.
        starts = np.append(
            np.arange(count) * (count + below), count * (count + below - 1) + np.arange(below) * below
        )
        inherited = {child: places[fronts[child].rows] for child in children[number]}
        links = [Child(child, own, starts[own]) for child, own in inherited.items()]
        cells = starts[places[columns[entries]]] + places[rows[entries]]
        size = count * (count + below) + below**2
        fronts.append(Front(slice(start, stop), later, links, entries, cells, size))
    return fronts
