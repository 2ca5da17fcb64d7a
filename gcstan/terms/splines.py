"""Cubic B-splines with a second-difference penalty on their coefficients (Eilers and Marx 1996)."""

import warnings
from functools import cached_property

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.errors import GcstanWarning
from gcstan.record import Record
from gcstan.terms.axis import Axis
from gcstan.terms.penalties import differences, rows_of

# Knots are even unless one of this many equal stretches would hold more than this share of the values.
_STRETCHES, _CROWDED = 17, 0.25
# A gap is this many times as wide as the tenth of the values on either side of it.
_GAP = 10
_ROWS_IN_CACHE = 8192


class Spline(Record):
    """``size`` basis functions from ``low`` to ``high``, beyond which they repeat or continue linearly."""

    axis: Axis
    low: float
    high: float
    size: int
    cyclic: bool
    # From ``low`` to ``high``, or None if they are even.
    knots: Floats | None

    def basis(self, data: pd.DataFrame) -> Sparse:
        positions = self.axis.positions(data)
        if not self.cyclic and np.any((positions < self.low) | (positions > self.high)):
            warnings.warn(
                f"{self.axis.expression.text} goes outside its fitted range, {self.span}. "
                "Its smooth is continued as a straight line.",
                GcstanWarning,
                stacklevel=2,
            )
        return self.at(positions)

    def at(self, positions: Floats) -> Sparse:
        positions = self.wrapped(positions)
        heights, columns = np.empty((len(positions), 4)), np.empty((len(positions), 4), np.int32)
        for start in range(0, len(positions), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            heights[rows], columns[rows] = self._covering(positions[rows])
        return rows_of(heights, columns, self.size)

    def wrapped(self, positions: Floats) -> Floats:
        return self.low + (positions - self.low) % (self.high - self.low) if self.cyclic else positions

    def cells(self, positions: Floats, count: int) -> Ints:
        """Which of ``count`` stretches, as dense as the knots are, each wrapped position lies in."""
        if self.knots is None:
            places = (positions - self.low) * (count / (self.high - self.low))
        else:
            places = np.interp(positions, self.knots, np.linspace(0, count, len(self.knots)))
        return np.asarray(np.clip(places.astype(np.intp), 0, count - 1))

    def _covering(self, positions: Floats) -> tuple[Floats, Ints]:
        """The four B-splines that cover each position: their heights, and which they are."""
        knots, inside = self._padded_knots, np.clip(positions, self.low, self.high)
        even = self.knots is None
        first = self.cells(inside, len(knots) - 7) if even else np.searchsorted(knots[4:-4], inside, "right")
        # De Boor's recurrence. Its last round takes the position itself, which continues the tangent.
        near = [knots[first + j] for j in range(1, 7)]
        heights = [np.ones(len(positions))]
        for degree in (1, 2, 3):
            x = inside if degree < 3 else inside + 3 * (positions - inside)
            carried, raised = np.zeros(len(x)), []
            for j, height in enumerate(heights):
                start, stop = near[3 + j - degree], near[3 + j]
                rising = height * (x - start) / (stop - start)
                raised.append(carried + height - rising)
                carried = rising
            heights = [*raised, carried]
        columns = (np.arange(self.size)[:, None] + np.arange(4)) % self.size
        return np.column_stack(heights), columns.take(first, axis=0)

    @cached_property
    def _padded_knots(self) -> Floats:
        """With three more beyond each end, as far apart as the last two."""
        count = self.size + 1 if self.cyclic else self.size - 2
        knots = np.linspace(self.low, self.high, count) if self.knots is None else self.knots
        steps = np.arange(1, 4)
        before, after = knots[0] - steps * (knots[1] - knots[0]), knots[-1] + steps * (knots[-1] - knots[-2])
        return np.concatenate([before[::-1], knots, after])

    def grid(self, points: int) -> Floats:
        """Positions at which to report a curve, as dense as the knots are."""
        if self.knots is None:
            return np.linspace(self.low, self.high, points)
        return np.interp(np.linspace(0, len(self.knots) - 1, points), np.arange(len(self.knots)), self.knots)

    @property
    def line(self) -> Floats:
        """The coefficients of the position itself."""
        return np.convolve(self._padded_knots[1:-1], np.full(3, 1 / 3), "valid")

    @property
    def span(self) -> str:
        return f"{self.axis.show(self.low)} to {self.axis.show(self.high)}"

    @property
    def root(self) -> Sparse:
        first = differences(self.size, cyclic=self.cyclic)
        return differences(first.shape[0], cyclic=self.cyclic) @ first

    @property
    def null(self) -> Floats:
        """The coefficients of the unpenalised functions: the constant, then a line if the knots are even."""
        return np.vander(np.linspace(-1, 1, self.size), 1 if self.cyclic else 2, increasing=True)


def uneven_knots(positions: Floats, size: int) -> Floats | None:
    """Knots that follow skewed or clustered values, or None where even ones will do.

    They are quantiles of the distinct values, closer in probability towards the ends, where quantiles spread.
    """
    distinct = np.unique(positions)
    distinct = distinct[np.append(np.diff(distinct) > 1e-14 * np.ptp(distinct), True)]
    distinct[0] = positions.min()
    # Three values in one stretch are more than it can resolve, and few values crowd a stretch by chance.
    if np.histogram(distinct, _STRETCHES)[0].max() <= _CROWDED * len(distinct) + min(2, len(distinct) / 6):
        return None
    levels = np.sin(np.linspace(0, np.pi / 2, size - 2)) ** 2
    reach = int(min(2 * np.diff(levels).max(), 0.3) * len(distinct))
    return np.asarray(np.quantile(np.append(distinct, _mirrored_into_gaps(distinct, reach)), levels))


def _mirrored_into_gaps(distinct: Floats, reach: int) -> Floats:
    """The values next to each wide gap, reflected into it.

    A spline is nearly flat at the ends of a long interval, so its knots must run on past a cluster's edge.
    """
    near = max(min(reach, len(distinct) // 10), 2)
    edges = np.arange(near, len(distinct) - near - 1)
    spans = np.maximum(
        distinct[edges] - distinct[edges - near], distinct[edges + 1 + near] - distinct[edges + 1]
    )
    mirrored = [np.empty(0)]
    for edge in edges[distinct[edges + 1] - distinct[edges] > _GAP * spans]:
        low, high = distinct[edge : edge + 2]
        both = np.append(2 * low - distinct[:edge][::-1][:reach], 2 * high - distinct[edge + 2 :][:reach])
        mirrored.append(both[(low < both) & (both < high)])
    return np.concatenate(mirrored)
