"""The nodes of a process in time. Between nodes, its effect is linear."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Sparse
from gcstan.errors import DataError
from gcstan.expressions.expression import Expression
from gcstan.record import Record
from gcstan.terms.axis import Axis, make_axis
from gcstan.terms.penalties import rows_of
from gcstan.terms.request import Request

# A time within this many steps of a regular node is on it: decimal years are often rounded.
_ROUNDING = 0.02
# Steps are tried down to this fraction of the smallest gap.
_FINEST_DIVISION = 12
# Irregular nodes are no closer than the range over this, which keeps a penalty well conditioned.
_RESOLUTION = 1000
_LONGEST_FORECAST = 5000


@dataclass(frozen=True)
class Horizon:
    """The steps past one end of a timeline that some rows need."""

    # 1 after the last node, −1 before the first.
    direction: int
    # Rows × steps: each row's weights on the changes since that end.
    design: Sparse
    rng: np.random.Generator


class Timeline(Record):
    """``nodes`` and ``period`` count steps from ``origin``. Irregular nodes' step is their mean gap."""

    axis: Axis
    origin: float
    step: float
    nodes: Floats
    period: float | None
    # Whether the fitted times lie on evenly spaced nodes.
    regular: bool

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def index(self) -> pd.Index:
        return self.axis.index(self.origin + self.step * self.nodes)

    def describe(self) -> str:
        first, last = (self.axis.show(self.origin + self.step * node) for node in self.nodes[[0, -1]])
        return f"{self.size:,} points from {first} to {last}"

    def _steps(self, data: pd.DataFrame) -> Floats:
        steps = (self.axis.positions(data) - self.origin) / self.step
        near = np.abs(steps - np.round(steps)) < (_ROUNDING if self.regular else 1e-9)
        return np.where(near, np.round(steps), steps)

    def basis(self, data: pd.DataFrame) -> Sparse:
        """Past either end, the basis stays as it is there."""
        if self.period is None:
            return _interpolation(self._steps(data), self.nodes, self.size)
        return _interpolation(self._steps(data) % self.period, np.append(self.nodes, self.period), self.size)

    def horizons(self, data: pd.DataFrame, rng: np.random.Generator) -> Iterator[Horizon]:
        # A stream for each end gives a time the same draws whichever other rows are asked for.
        seeds, steps = rng.integers(2**63, size=2), self._steps(data)
        for direction, past, seed in zip((1, -1), (steps - self.nodes[-1], -steps), seeds, strict=True):
            length = int(np.ceil(past.max(initial=0)))
            if self.period is not None or length == 0:
                continue
            if length > _LONGEST_FORECAST:
                raise DataError(
                    f"{self.axis.expression.text} goes {length:,} steps past the fitted {self.describe()}. "
                    f"Forecasts reach {_LONGEST_FORECAST:,} steps."
                )
            design = _interpolation(past, np.arange(length + 1.0), length + 1)[:, 1:]
            yield Horizon(direction, design, np.random.default_rng(seed))


def make_timeline(request: Request, expression: Expression, *, cyclic: bool = False) -> Timeline:
    """Even steps if the times fit them, with the gaps filled; else the distinct times; or ``bins`` steps."""
    data, bins = request.context.data, request.count("bins", least=3, most=_RESOLUTION)
    axis = make_axis(expression, data, calendar=bins is None)
    times = np.unique(axis.positions(data))
    # Times that differ only by floating-point error are one time.
    times = times[np.append(True, np.diff(times) > 1e-10 * np.ptp(times))]
    if len(times) < 2:
        raise DataError(f"{request.label} needs at least 2 distinct values of {expression.text}.")
    origin, offsets = float(times[0]), times - times[0]
    period = request.period() if cyclic else None
    if bins is not None:
        # A cycle's last time is a step short of its first.
        width = float(period or offsets[-1] + cyclic * np.median(np.diff(times))) / bins
        return Timeline(axis, origin, width, np.arange(bins + 1.0 - cyclic), bins if cyclic else None, False)
    if (step := _even_step(offsets, monthly=axis.day_of_month is not None)) is not None:
        size = round(offsets[-1] / step) + 1
        if period is not None:
            size = period_in_steps(request, period, axis, step)
        return Timeline(axis, origin, step, np.arange(float(size)), size if cyclic else None, True)
    if period is not None:
        offsets = np.unique(offsets % period)
    least = (period or offsets[-1]) / _RESOLUTION
    if np.diff(np.append(offsets, period or np.inf)).min() < least:
        ticks = np.round(offsets / least)
        offsets = least * np.unique(ticks if period is None else ticks % _RESOLUTION)
    gap = float(offsets[-1]) / (len(offsets) - 1)
    nodes = np.append(offsets[:-1] / gap, len(offsets) - 1)
    cycle = len(nodes) if period is None else period / gap
    return Timeline(axis, origin, gap, nodes, float(cycle) if cyclic else None, False)


def period_in_steps(request: Request, period: float, axis: Axis, step: float) -> int:
    """A period is in the column's units for numbers, and in steps for dates."""
    steps = period if axis.dated else period / step
    if abs(steps - round(steps)) > _ROUNDING or not 2 <= round(steps) <= _RESOLUTION:
        unit = "" if axis.dated else f" of {step:.6g}"
        raise request.error(f"period must be a whole number of steps{unit}, from 2 to {_RESOLUTION}.")
    return round(steps)


def _even_step(offsets: Floats, *, monthly: bool) -> float | None:
    """The longest step that all the times fall on, unless nearly all its nodes would be gaps."""
    gaps = np.diff(offsets)
    if monthly:
        return float(np.gcd.reduce(np.round(gaps).astype(int)))
    shortest = gaps[gaps < gaps.min() * (1 + 2 * _ROUNDING)].mean()
    for division in range(1, _FINEST_DIVISION + 1):
        counts = np.cumsum(np.round(gaps / shortest * division))
        step = offsets[-1] / counts[-1]
        if counts[-1] > max(10 * len(offsets), 400):
            break
        # Rounding is forgiven only in many times; a few can fit some step by chance.
        if np.abs(offsets[1:] / step - counts).max() < (_ROUNDING if len(offsets) > 5 else 1e-6):
            return float(step)
    return None


def _interpolation(positions: Floats, nodes: Floats, size: int) -> Sparse:
    place = np.interp(positions, nodes, np.arange(len(nodes)))
    # Floating-point error must not put a row on two nodes.
    place = np.where(np.abs(place - np.round(place)) < 1e-9, np.round(place), place)
    first = place.astype(int)
    weights = np.column_stack([1 - (place - first), place - first])
    return rows_of(weights, (first[:, None] + np.arange(2)) % size, size)
