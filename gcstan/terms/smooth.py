"""``s(x)`` and ``te(x, z)``: P-splines, and their tensor product with one smoothness for each margin."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import isqrt, prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Sparse
from gcstan.errors import DataError
from gcstan.expressions.expression import Expression
from gcstan.terms.axis import make_axis
from gcstan.terms.base import Block
from gcstan.terms.basis import BasisTerm, standardised, with_trends
from gcstan.terms.covariances import KroneckerSum
from gcstan.terms.penalties import Penalty, identity, obliqueness, row_products
from gcstan.terms.request import Request, is_number
from gcstan.terms.splines import Spline, uneven_knots

_CURVE_SIZE, _LARGEST_CURVE, _CURVE_POINTS = 20, 1000, 101
_MARGIN_SIZE, _LARGEST_MARGIN, _MARGIN_POINTS = 8, 40, 31
# A skewed margin's outer intervals are long, and the usual size misses the surface there.
_SKEWED_MARGIN_SIZE = 12
_ROWS_AT_ONCE = 4096
# Many rows are represented by cells: so many for each basis function of a curve and of a surface's margin,
# and in a surface at least one for so many rows. The error in a mean then stays below its standard error.
_CELLS_EACH, _ROWS_EACH = {1: 100, 2: 7}, 8
# Bases of mgcv that are terms of their own here.
_MGCV_TERMS = {"re": "(1|{})", "mrf": "mrf({})"}


class Smooth(BasisTerm):
    spline: Spline

    layout, noun, title = "curve", "smooth", "A P-spline, in a basis whose coefficients are independent"

    @property
    def own_columns(self) -> tuple[str, ...]:
        return tuple(self.spline.axis.expression.columns)

    def basis(self, data: pd.DataFrame) -> Sparse:
        return self.spline.basis(data)

    def grid(self) -> tuple[pd.Index, Sparse]:
        return _grid(self.spline, _CURVE_POINTS)

    def summary(self) -> str:
        kind = "cyclic P-spline" if self.spline.cyclic else "P-spline"
        knots = "" if self.spline.knots is None else " on quantiles"
        return f"{kind} with {self.spline.size} basis functions{knots}, from {self.spline.span}"


class TensorSmooth(BasisTerm):
    margins: tuple[Spline, ...]

    layout, noun, title = (
        "surface",
        "surface",
        "A tensor product of P-splines, with a penalty for each margin",
    )

    @property
    def own_columns(self) -> tuple[str, ...]:
        return tuple(column for margin in self.margins for column in margin.axis.expression.columns)

    def basis(self, data: pd.DataFrame) -> Sparse:
        return row_products(*(margin.basis(data) for margin in self.margins))

    def grid(self) -> tuple[pd.Index, Sparse]:
        indexes, bases = zip(*(_grid(margin, _MARGIN_POINTS) for margin in self.margins), strict=True)
        return pd.MultiIndex.from_product(indexes), sparse.kron(*bases, format="csr")

    def summary(self) -> str:
        sizes = " × ".join(f"{margin.size}{' cyclic' * margin.cyclic}" for margin in self.margins)
        return f"tensor-product P-spline with {sizes} basis functions"


def build_smooth(request: Request) -> Smooth:
    if isinstance(basis := request.call.options.get("bs"), str) and basis in _MGCV_TERMS:
        raise request.error(f"write {_MGCV_TERMS[basis].format(request.call.arguments[0].text)} instead.")
    size = request.count("k", least=4, most=_LARGEST_CURVE) or _CURVE_SIZE
    (spline,) = _splines(request, [size], [request.choice("bs", ("ps", "cc"), default="ps")])
    (root,), eigenvalues, constraints, shift, trends = _penalise(request, [spline])
    sd = request.sd()
    block = Penalty(root, constraints, shift + float(np.log(eigenvalues).sum())).scaled_block(sd)
    term = Smooth(request.label, (block,), (sd,), request.by, identity(size), spline)
    return with_trends(term, request, trends)


def build_tensor(request: Request) -> TensorSmooth:
    wanted = f"a whole number from 4 to {_LARGEST_MARGIN}"
    sizes = _pair(request, "k", _MARGIN_SIZE, wanted, lambda k: type(k) is int and 4 <= k <= _LARGEST_MARGIN)
    kinds = _pair(request, "bs", "ps", "'ps' or 'cc'", lambda bs: bs in ("ps", "cc"))
    margins = _splines(request, sizes, kinds)
    if "k" not in request.call.options:
        sizes = [_MARGIN_SIZE if margin.knots is None else _SKEWED_MARGIN_SIZE for margin in margins]
        margins = _splines(request, sizes, kinds)
    roots, eigenvalues, constraints, shift, trends = _penalise(request, margins)
    sds = tuple(request.sd(f"{request.label}[{margin.axis.expression.name}]") for margin in margins)
    block = Block(roots, constraints, KroneckerSum(eigenvalues, shift), tuple(sd.label for sd in sds))
    term = TensorSmooth(request.label, (block,), sds, request.by, identity(block.size), margins)
    return with_trends(term, request, trends)


def _pair(request: Request, name: str, default: Any, wanted: str, valid: Callable[[Any], bool]) -> list[Any]:
    def both(value: Any) -> list[Any]:
        return list(value) if isinstance(value, tuple | list) else [value, value]

    def valid_pair(value: Any) -> bool:
        return len(both(value)) == 2 and all(map(valid, both(value)))

    return both(request.option(name, default, f"{wanted}, or a pair of them", valid_pair))


def _splines(request: Request, sizes: Sequence[int], kinds: Sequence[str]) -> tuple[Spline, ...]:
    period, knots = request.period(), request.option("knots", None, "the cycle's two ends", _are_ends)
    if (period or knots) and "cc" not in kinds:
        raise request.error('period and knots describe a cycle, so they need bs="cc".')
    if period and knots:
        raise request.error("give either period or knots.")

    def spline(expression: Expression, size: int, kind: str) -> Spline:
        axis = make_axis(expression, request.context.data)
        positions = axis.positions(request.context.data)
        low, high = float(positions.min()), float(positions.max())
        if kind == "cc" and knots and axis.dated:
            raise request.error("give a cycle of dates as period, in days.")
        if kind == "cc" and (knots or period):
            low, high = knots or (low, low + (period or 0))
        elif kind == "cc" and high > low:
            # The last value is a step short of the first, as December is of January.
            high += float(np.median(np.diff(np.unique(positions))))
        own = axis.positions(request.rows)
        between = (own.min(initial=np.inf) < own) & (own < own.max(initial=-np.inf))
        if not between.any() or (kind == "cc" and len(np.unique((own - low) % (high - low))) < 2):
            raise DataError(f"{request.label} needs at least 3 distinct values of {expression.text}.")
        return Spline(
            axis, low, high, size, kind == "cc", None if kind == "cc" else uneven_knots(positions, size)
        )

    return tuple(map(spline, request.call.arguments, sizes, kinds))


def _are_ends(value: Any) -> bool:
    pair = isinstance(value, tuple | list) and len(value) == 2
    return pair and all(map(is_number, value)) and value[0] < value[1]


def _penalise(
    request: Request, margins: Sequence[Spline]
) -> tuple[tuple[Sparse, ...], Floats, Sparse, float, Floats]:
    """Roots scaled to unit typical variance, their eigenvalues, constraints, obliqueness and free trends.

    The constraints leave the penalised part with no mean and no trend over the fitted rows.
    """
    points, shares = _representatives(request, margins)
    bases = [margin.at(positions) for margin, positions in zip(margins, points, strict=True)]
    basis = reduce(row_products, bases)
    null = reduce(np.kron, [margin.null for margin in margins])
    if np.linalg.matrix_rank(basis @ null, rtol=1e-8) < null.shape[1] or len(request.rows) <= null.shape[1]:
        raise DataError(f"{request.label} has too few distinct points, or they lie on one line.")
    constraints = np.linalg.qr(basis.T @ (shares[:, None] * (basis @ null))).Q.T

    spectra, vectors = zip(*map(_spectrum, margins), strict=True)
    # Each margin's smoothest curve gets the same penalty, whatever its number of basis functions.
    floors = np.array([spectrum[spectrum > 0][0] for spectrum in spectra])
    eigenvalues = np.reshape(np.meshgrid(*spectra, indexing="ij"), (len(margins), -1)) / floors[:, None]
    penalised = eigenvalues.any(axis=0)
    factor = reduce(np.kron, vectors)[:, penalised] / np.sqrt(eigenvalues[:, penalised].sum(axis=0))
    factor -= null @ np.linalg.solve(constraints @ null, constraints @ factor)
    chunks = (basis[start : start + _ROWS_AT_ONCE] for start in range(0, len(shares), _ROWS_AT_ONCE))
    variances = np.concatenate([np.sum((chunk @ factor) ** 2, axis=1) for chunk in chunks])
    # A lone row far from the rest can be fixed by the constraints, and must not set the scale.
    typical = np.exp(shares @ np.log(np.maximum(variances, 1e-3 * shares @ variances)))

    roots = tuple(
        sparse.csr_array(reduce(sparse.kron, [m.root if m is margin else identity(m.size) for m in margins]))
        * np.sqrt(typical / floor)
        for margin, floor in zip(margins, floors, strict=True)
    )
    lines = [
        np.column_stack([margin.null[:, 0], standardised(margin.null[:, 1:], own, shares)])
        for margin, own in zip(margins, bases, strict=True)
    ]
    # On uneven knots the free trend follows the values' ranks, so the straight line is a second one.
    straight = [
        reduce(np.kron, [m.line if m is margin else np.ones(m.size) for m in margins])
        for margin in margins
        if margin.knots is not None
    ]
    trends = standardised(np.column_stack([reduce(np.kron, lines)[:, 1:], *straight]), basis, shares)
    shift = obliqueness(null, constraints)
    return roots, typical * eigenvalues[:, penalised], sparse.csr_array(constraints), shift, trends


def _representatives(request: Request, margins: Sequence[Spline]) -> tuple[list[Floats], Floats]:
    """The rows' positions and shares; or for many rows, the centres of those in each cell of a fine grid."""
    rows, shares = request.rows, request.shares
    points = [margin.wrapped(margin.axis.positions(rows)) for margin in margins]
    least = isqrt(len(rows) // _ROWS_EACH)
    counts = [max(_CELLS_EACH[len(margins)] * margin.size, least) for margin in margins]
    if len(rows) <= 2 * prod(counts):
        return points, shares
    cells = np.ravel_multi_index(tuple(map(Spline.cells, margins, points, counts)), counts)
    totals = np.bincount(cells, shares)
    held = totals > 0
    return [np.bincount(cells, shares * along)[held] / totals[held] for along in points], totals[held]


def _spectrum(spline: Spline) -> tuple[Floats, Floats]:
    """The penalty's eigenvalues, rising from exact zeros, and eigenvectors."""
    # The root's singular values keep the accuracy of small eigenvalues.
    _, singular, vectors = np.linalg.svd(spline.root.toarray())
    rank = spline.size - spline.null.shape[1]
    return np.append(singular[:rank] ** 2, np.zeros(spline.size - rank))[::-1], vectors[::-1].T


def _grid(spline: Spline, points: int) -> tuple[pd.Index, Sparse]:
    positions = spline.grid(points)
    return spline.axis.index(positions), spline.at(positions)
