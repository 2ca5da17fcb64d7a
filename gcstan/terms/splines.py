"""Cubic B-splines on even knots, with a second-difference penalty (Eilers and Marx 1996)."""

import warnings

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Sparse
from gcstan.errors import GcstanWarning
from gcstan.record import Record
from gcstan.terms.axis import Axis
from gcstan.terms.penalties import differences, rows_of

# The four pieces that cover a knot interval, by powers of the position within it.
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class Spline(Record):
    """``size`` basis functions from ``low`` to ``high``, beyond which they repeat or continue linearly."""

    axis: Axis
    low: float
    high: float
    size: int
    cyclic: bool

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
        intervals = self.size if self.cyclic else self.size - 3
        knots = (positions - self.low) / (self.high - self.low) * intervals
        if self.cyclic:
            knots = knots % intervals
        inside = np.clip(knots, 0, intervals)
        first = np.minimum(inside.astype(int), intervals - 1)
        t, beyond = inside - first, knots - inside
        powers = np.column_stack(
            [np.ones_like(t), t + beyond, t * (t + 2 * beyond), t * t * (t + 3 * beyond)]
        )
        return rows_of(powers @ _PIECES, (first[:, None] + np.arange(4)) % self.size, self.size)

    @property
    def span(self) -> str:
        return f"{self.axis.show(self.low)} to {self.axis.show(self.high)}"

    @property
    def root(self) -> Sparse:
        first = differences(self.size, cyclic=self.cyclic)
        return differences(first.shape[0], cyclic=self.cyclic) @ first

    @property
    def null(self) -> Floats:
        """The coefficients of the unpenalised functions: the constant, then any straight line."""
        return np.vander(np.linspace(-1, 1, self.size), 1 if self.cyclic else 2, increasing=True)
