"""Smooth functions of two variables, as polynomials on patches that are fitted when they are first needed."""

from collections.abc import Callable
from threading import Lock

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebpts2, chebvander
from scipy import sparse

from gcstan.arrays import Floats, Ints

# The side of a cell, and a patch's coefficients along x and along y.
_SIDE, _TERMS = 0.5, (10, 9)
# A cell that needs more patches than this is not tabulated.
_MOST_PATCHES = 64
# Elements evaluated at a time, so that they stay in the processor's cache.
_BLOCK = 2**12

# The nodes include a patch's edges, so that neighbours meet.
_NODES = [chebpts2(terms) for terms in _TERMS]
_TO_SERIES = [np.linalg.inv(chebvander(nodes, len(nodes) - 1)) for nodes in _NODES]
_TO_POWERS = [
    np.array([np.pad(cheb2poly(np.eye(terms)[k]), (0, terms - 1 - k)) for k in range(terms)]).T
    for terms in _TERMS
]


class Patches:
    """Two functions on the ``box`` between two corners. No value depends on what was asked for before.

    ``exact`` takes flat x and y and gives a row for each function. ``tolerance`` gives, at one point, the
    size below which each function's last Chebyshev coefficients must lie.
    """

    def __init__(
        self,
        exact: Callable[[Floats, Floats], Floats],
        tolerance: Callable[[float, float], Floats],
        box: tuple[tuple[float, float], tuple[float, float]],
    ) -> None:
        self._exact, self._tolerance, self._lock = exact, tolerance, Lock()
        # A border of cells stands for all that lies outside. Like a rough cell, it has patch 0, which is NaN.
        low, high = np.array(box)
        self._corner, self._cells = low - _SIDE, np.round((high - low) / _SIDE).astype(int) + 2
        self._first = np.pad(np.full(self._cells - 2, -1), 1).ravel()
        self._splits = np.ones((2, len(self._first)), dtype=int)
        # (Patch, power of y) × (power of x, function).
        self._powers = np.full((_TERMS[1], 2 * _TERMS[0]), np.nan)

    def __call__(self, x: Floats, y: Floats, derivatives: bool) -> Floats:
        """For flat arrays: both functions, then the first one's two derivatives in x. NaN off the table."""
        found = np.zeros((4, len(x)))
        for start in range(0, len(x), _BLOCK):
            block = slice(start, start + _BLOCK)
            patch, (u, v), splits = self._locate(np.array([x[block], y[block]]))
            shared = np.all(y[block] == y[start])
            powers = self._at_one_y(patch, v) if shared else self._at_each_y(patch, v)
            values, slope, half_bend = found[:2, block], found[2, block], found[3, block]
            for coefficients in powers.reshape(_TERMS[0], 2, -1)[::-1]:
                if derivatives:
                    half_bend *= u
                    half_bend += slope
                    slope *= u
                    slope += values[0]
                values *= u
                values += coefficients
            stretch = splits * (2 / _SIDE)
            slope *= stretch
            half_bend *= 2 * stretch**2
        return found

    def _locate(self, points: Floats) -> tuple[Ints, Floats, Ints]:
        """Each point's patch, its place there between −1 and 1, and the splits of its cell along x."""
        place = np.fmin(np.fmax((points - self._corner[:, None]) / _SIDE, 0), self._cells[:, None] - 1)
        whole = place.astype(int)
        cell = whole[0] * self._cells[1] + whole[1]
        if (missing := self._first.take(cell) < 0).any():
            self._add(np.unique(cell[missing]))
        splits = self._splits.take(cell, axis=1)
        place = (place - whole) * splits
        whole = place.astype(int)
        return self._first.take(cell) + whole[0] * splits[1] + whole[1], 2 * (place - whole) - 1, splits[0]

    def _at_each_y(self, patch: Ints, v: Floats) -> Floats:
        """The coefficients in x, with a column for each point. A sparse product gathers and sums at once."""
        terms, powers = _TERMS[1], self._powers
        basis, columns = np.ones((terms, len(v))), (terms * patch)[:, None] + np.arange(terms)
        for k in range(1, terms):
            np.multiply(basis[k - 1], v, out=basis[k])
        starts = np.arange(0, basis.size + 1, terms)
        chosen = sparse.csr_array((basis.T.ravel(), columns.ravel(), starts), (len(v), len(powers)))
        return np.ascontiguousarray((chosen @ powers).T)

    def _at_one_y(self, patch: Ints, v: Floats) -> Floats:
        places = np.full(patch.max() + 1, np.inf)
        places[patch] = v
        used = places < np.inf
        powers = self._at_each_y(np.flatnonzero(used), places[used])
        return np.asarray(powers.take(np.cumsum(used)[patch] - 1, axis=1))

    def _add(self, cells: Ints) -> None:
        with self._lock:
            fitted = [self._fit(cell) for cell in cells]
            sizes = np.array([len(own) for own in fitted])
            first = np.where(sizes > 0, (len(self._powers) + np.cumsum(sizes) - sizes) // _TERMS[1], 0)
            self._powers = np.vstack([self._powers, *fitted])
            self._first[cells] = first

    def _fit(self, cell: int) -> Floats:
        """The cell's rows of coefficients, after halving its patches along each axis that needs it."""
        corner = self._corner + _SIDE * np.array(divmod(cell, self._cells[1]))
        tolerance, splits = self._tolerance(*corner)[:, None, None, None], np.ones(2, dtype=int)
        while splits.prod() <= _MOST_PATCHES:
            x, y = (
                start + (np.arange(count)[:, None] + (nodes + 1) / 2) * (_SIDE / count)
                for start, count, nodes in zip(corner, splits, _NODES, strict=True)
            )
            x, y = np.broadcast_arrays(x[:, None, :, None], y[None, :, None, :])
            series = _TO_SERIES[0] @ self._exact(x.ravel(), y.ravel()).reshape(2, *x.shape) @ _TO_SERIES[1].T
            excess = np.array([np.max(abs(series.take(-1, axis)) / tolerance) for axis in (3, 4)])
            if np.all(excess < 1):
                self._splits[:, cell] = splits
                powers = _TO_POWERS[0] @ series @ _TO_POWERS[1].T
                return np.asarray(powers.transpose(1, 2, 4, 3, 0).reshape(-1, 2 * _TERMS[0]))
            splits *= np.where(excess < 1, 1, 2)
        return np.empty((0, 2 * _TERMS[0]))
