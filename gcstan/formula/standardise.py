"""Build a linear part: code its columns, check that the data identify them, and set the default priors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import hypot, prod

import numpy as np
import pandas as pd
from scipy import linalg

from gcstan.arrays import Floats, Ints
from gcstan.errors import DataError, some
from gcstan.expressions.coding import Product, full_rank_products, learn_variable, model_matrix
from gcstan.expressions.expression import Expression
from gcstan.formula.aliases import find_aliases
from gcstan.formula.pilot import Pilot
from gcstan.inputs.origin import warn
from gcstan.priors.base import Density
from gcstan.priors.coefficients import Normal
from gcstan.priors.shrinkage import Shrinkage
from gcstan.terms.linear import Linear

# A default prior's sd is at least this many times what the data clearly show its coefficient to be.
_ROOM = 2
MAX_COLUMNS = 10_000
# A fit peaks at about 60 bytes a cell, so this many take under 3 GB.
MAX_CELLS = 40_000_000
# A column that differs from a combination of the others by less than this share of its spread is collinear.
# The engines work with cross-products, in which the share is squared.
_COLLINEAR, _CLEARLY_APART = 1e-6, 1e-3


@dataclass(frozen=True)
class FittedRows:
    """The fitted rows, with their frequency weights."""

    data: pd.DataFrame
    weights: Floats
    # Zero where the response is missing, so that rows added for prediction change no prior.
    observed_weights: Floats

    def learn(self, expression: Expression) -> Expression:
        return expression.learn(self.data, self.weights)


def code_terms(terms: Sequence[Sequence[Expression]], rows: FittedRows) -> tuple[Product, ...]:
    """Learn every covariate once and code the terms, within the limits on size."""
    expressions = {expression.text: expression for term in terms for expression in term}
    variables = {text: learn_variable(rows.learn(each), rows.data) for text, each in expressions.items()}
    products = full_rank_products([[variables[expression.text] for expression in term] for term in terms])
    widths = [prod(map(len, product.parts)) for product in products]
    if sum(widths) > MAX_COLUMNS or sum(widths) * len(rows.data) > MAX_CELLS:
        widest = ":".join(c.expression.text for c in products[int(np.argmax(widths))].variables)
        raise DataError(
            f"The linear terms make {sum(widths):,} columns of {len(rows.data):,} rows ({widest} makes "
            f"{max(widths):,}). The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
            "For a factor with many levels, write (1|g)."
        )
    return products


def standardise(
    products: tuple[Product, ...],
    rows: FittedRows,
    *,
    offsets: tuple[Expression, ...] = (),
    prefix: str = "",
    reserved: Collection[str] = (),
    centre: bool = True,
    alias: bool = False,
    level: float = 0.0,
    intercept_sd: float = 1.0,
    slope_sd: float = 1.0,
    pilot: Pilot | None = None,
    shrinkage: Shrinkage | None = None,
) -> Linear:
    """A linear part with its default priors.

    The intercept's prior is centred on ``level``. A slope's has standard deviation ``slope_sd`` for a step
    of one spread in its column, times the square root of its variance inflation factor. That factor keeps
    the prior as weak for ``year + I(year^2)`` or ``g*year`` as it is for uncorrelated columns.
    Priors are then widened wherever the ``pilot`` regression clearly finds more than they allow.
    A slope whose name is ``reserved`` is labelled in backticks. With ``alias``, the columns that
    nested factors and empty cells make redundant are left out.
    """
    names = [
        prefix + (f"`{name}`" if product.variables and name in ("Intercept", *reserved) else name)
        for product in products
        for name in product.names
    ]
    counted = rows.observed_weights > 0
    shares = rows.observed_weights[counted] / rows.observed_weights.sum()
    matrix = model_matrix(products, rows.data)
    aliased, relations = find_aliases(products, matrix) if alias else (np.arange(0), None)
    kept = np.delete(np.arange(len(names)), aliased)
    labels = [names[j] for j in kept]
    if len(aliased) or not counted.all():
        matrix = np.asfortranarray(matrix[np.ix_(counted, kept)])
    intercepts = np.flatnonzero(np.isin(kept, _intercepts(products)))
    slopes = np.ones(len(labels), dtype=bool)
    slopes[intercepts] = False

    low, high = matrix.min(axis=0), matrix.max(axis=0)
    largest = np.maximum(-low, high)
    constant = (largest == 0) | (slopes & (len(intercepts) > 0) & (high - low <= 1e-13 * largest))
    # Among all the interactions of some factors, empty cells are to be expected. Shrinkage can keep them.
    crossed = np.array([len(p.variables) > 1 for p in products for _ in p.names], dtype=bool)[kept]
    empty = (largest == 0) & crossed & slopes & (shrinkage is not None)
    if len(refused := np.flatnonzero(constant & ~empty)):
        raise _constant_error([labels[j] for j in refused], low[refused[0]], bool(counted.all()))
    largest[empty] = high[empty] = 1
    two_valued = ((matrix == low) | (matrix == high)).all(axis=0)

    centred = centre and len(intercepts) > 0
    centres = np.where(slopes & centred, shares @ matrix, 0.0)
    # Dividing by the largest value first keeps the squares in range.
    matrix -= centres
    matrix /= largest
    matrix *= np.sqrt(shares)[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix)) + empty
    matrix /= norms
    scales = np.where(slopes, norms * largest, 1.0)

    free = np.arange(len(labels)) if shrinkage is None else intercepts
    inflation = _inflation(matrix if shrinkage is None else matrix[:, free], [labels[j] for j in free])
    # A rare level has a tiny standard deviation, but its effect is no larger for that.
    sds = slope_sd * np.where(two_valued & centred, 2 * scales / np.where(slopes, high - low, 1), 1.0)
    if not len(intercepts):
        # The slopes have to carry the level as well.
        sds[:] = hypot(intercept_sd, level)
    sds[intercepts] = intercept_sd
    sds[free] *= inflation
    means = np.where(slopes, 0.0, level)
    if pilot is not None and not two_valued[free].all():
        # In place, and without the first matrix, to hold as few copies as possible.
        del matrix
        design = model_matrix(products, rows.data)[:, kept if len(aliased) else slice(None)]
        design -= centres
        design /= scales
        # The step between two values is on the predictor's own scale, where the default is wide already.
        sds = np.maximum(sds, _ROOM * pilot.clear_changes(design, means) * ~(two_valued & slopes))
    priors: list[Density | None] = [None] * len(labels)
    for j in free:
        priors[j] = Normal(means[j], sds[j])
    stated = np.zeros(len(labels), dtype=bool)
    shrinkage = shrinkage if slopes.any() else None
    linear = Linear(
        tuple(labels), products, offsets, centres, scales, intercepts, tuple(priors), stated, shrinkage
    )
    if not len(aliased):
        return linear
    dropped = tuple(names[j] for j in aliased)
    warn(f"Nested factors or empty cells leave no effect for {some(dropped)}, which the model omits.")
    return replace(linear, left_out=tuple(aliased.tolist()), aliased=dropped, relations=relations)


def without_intercept(linear: Linear) -> Linear:
    """The same centred slopes, for a predictor whose level is a hyperparameter."""
    by_column = ("labels", "centres", "scales", "intercepts", "priors", "stated")
    slopes = {name: getattr(linear, name)[1:] for name in by_column}
    return replace(linear, left_out=(0, *linear.left_out), **slopes)


def _intercepts(products: Sequence[Product]) -> Ints:
    start = 0
    for product in products:
        if product.partitions:
            return np.arange(start, start + len(product.names))
        start += len(product.names)
    return np.arange(0)


def _constant_error(labels: list[str], value: float, complete: bool) -> DataError:
    others = f" So {'is' if len(labels) == 2 else 'are'} {some(labels[1:])}." if labels[1:] else ""
    remedy = "Remove it, or merge levels so that each has data." if "[" in labels[0] else "Remove it."
    return DataError(
        f"{labels[0]!r} is constant: it is {value:g} in every row{'' if complete else ' with a response'}, "
        f"so its effect cannot be estimated.{others} {remedy}"
    )


def _inflation(unit_columns: Floats, labels: list[str]) -> Floats:
    """Square roots of the variance inflation factors. Refuses collinear columns, and names them."""
    rows, size = unit_columns.shape
    if size > rows:
        raise DataError(
            f"The linear terms make {size} columns, but only {rows} rows have a response, so the columns "
            "are collinear. Remove terms, or give the slopes a shrinkage prior: priors={'slopes': 'NCG()'}."
        )
    if size == 0:
        return np.ones(0)
    triangle, failed = linalg.lapack.dpotrf(unit_columns.T @ unit_columns)
    # Cross-products are several times quicker, but lose the digits that tell nearly collinear columns apart.
    if failed or triangle.diagonal().min() < _CLEARLY_APART:
        triangle = linalg.qr(unit_columns, mode="raw", overwrite_a=True, check_finite=False)[1]
    dependent = np.flatnonzero(np.abs(triangle.diagonal()) < _COLLINEAR)
    if len(dependent):
        j = dependent[0]
        weights = np.abs(linalg.solve_triangular(triangle[:j, :j], triangle[:j, j]))
        partners = [labels[i] for i in np.flatnonzero(weights > 1e-4 * weights.max())]
        exact = abs(triangle[j, j]) < 1e-13
        raise DataError(
            f"{labels[j]!r} is {'' if exact else 'almost exactly '}collinear with {some(partners)}, so their "
            f"effects cannot be told apart. Remove one of them{'' if exact else ', or centre the covariate'}."
        )
    return np.asarray(np.linalg.norm(linalg.lapack.dtrtri(triangle)[0], axis=1))
