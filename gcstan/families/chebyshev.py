"""Many values of a smooth function of η and the dispersion, from a Chebyshev series through a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebval, chebvander

from gcstan.arrays import Floats
from gcstan.families.base import Parameters

# Below this many elements a table does not pay.
FEW = 2000
# The same where each row has its own dispersion, so that the series has two axes to sum for each element.
_FEW_WITH_OWN = 20_000
_MOST_TERMS = (96, 48)
# Elements summed at a time, so that they stay in the processor's cache.
_BLOCK = 2**14

type Span = tuple[float, float]


def fewest(parameters: Parameters) -> int:
    """The number of elements from which a table pays."""
    shared = parameters.dispersion is None or np.shape(parameters.dispersion)[-1:] in ((), (1,))
    return FEW if shared else _FEW_WITH_OWN


def interpolate(exact: Callable[[Parameters], Floats], parameters: Parameters, tolerance: float) -> Floats:
    """``exact(parameters)`` within about the tolerance, which is checked on the series' last terms."""
    eta, dispersion = np.broadcast_to(parameters.eta, parameters.shape), parameters.dispersion
    if eta.size < fewest(parameters):
        return exact(parameters)
    log_dispersion = np.zeros(1) if dispersion is None else np.log(dispersion)
    spans = _span(parameters.eta), _span(log_dispersion)
    if not np.isfinite(spans).all():
        return exact(parameters)
    series, rough_axis = _fit(exact, spans, dispersion is not None, tolerance, budget=eta.size // 2)
    if series is not None:
        return _sum_series(series, eta, spans[0], (log_dispersion - spans[1][0]) / spans[1][1])
    lower = np.broadcast_to((eta, log_dispersion)[rough_axis] < spans[rough_axis][0], eta.shape)
    if lower.all() or not lower.any():
        return exact(parameters)
    values = np.empty(eta.shape)
    for half in (lower, ~lower):
        values[half] = interpolate(exact, parameters.at(half), tolerance)
    return values


def _span(values: Floats) -> Span:
    """The middle and half the width."""
    low, high = float(np.min(values)), float(np.max(values))
    return (low + high) / 2, max((high - low) / 2, 1e-9)


def _fit(
    exact: Callable[[Parameters], Floats],
    spans: tuple[Span, Span],
    dispersed: bool,
    tolerance: float,
    budget: int,
) -> tuple[Floats | None, int]:
    """Coefficients, with η's degree along the first axis; or None, and the axis that needs too many."""
    sizes, rough = [24, 12 if dispersed else 1], 0
    while sizes[rough] <= _MOST_TERMS[rough] and sizes[0] * sizes[1] <= budget:
        nodes, other_nodes = map(chebpts1, sizes)
        eta, log_dispersion = spans[0][0] + spans[0][1] * nodes, spans[1][0] + spans[1][1] * other_nodes
        table = exact(Parameters(eta[:, None], np.exp(log_dispersion) if dispersed else None))
        if not np.isfinite(table).all():
            return None, 0
        by_eta = np.linalg.solve(chebvander(nodes, sizes[0] - 1), table)
        series = np.linalg.solve(chebvander(other_nodes, sizes[1] - 1), by_eta.T).T
        # What would be lost by cutting the series before each degree.
        losses = [np.cumsum(np.abs(series).sum(axis=1 - axis)[::-1])[::-1] for axis in (0, 1)]
        ends = [losses[0][-3], losses[1][-2] if dispersed else 0]
        if max(ends) < tolerance / 2:
            rows, columns = (max(np.count_nonzero(loss > tolerance / 2), 1) for loss in losses)
            return series[:rows, :columns], 0
        rough = int(np.argmax(ends))
        sizes[rough] *= 2
    return None, rough


def _sum_series(series: Floats, eta: Floats, span: Span, other: Floats) -> Floats:
    """Sum over the dispersion's degrees once for each dispersion, then over η's."""

    def by_degree(points: Floats) -> Floats:
        basis = chebvander(points.T, series.shape[1] - 1)
        return np.tensordot(series, basis, (1, -1))

    # Transposed, a block of rows is contiguous, and the draws of a shared dispersion run along it.
    other = other.reshape((1,) * (eta.ndim - other.ndim) + other.shape)
    shared = by_degree(other) if other.shape[-1] == 1 else None
    values = np.empty(eta.shape[::-1])
    step = max(_BLOCK * eta.shape[-1] // eta.size, 1)
    for start in range(0, len(values), step):
        block = slice(start, start + step)
        coefficients = by_degree(other[..., block]) if shared is None else shared
        points = np.subtract(eta[..., block].T, span[0], order="C") / span[1]
        values[block] = chebval(points, coefficients, tensor=False)
    return values.T
