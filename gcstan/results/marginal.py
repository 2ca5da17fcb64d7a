"""Average marginal effects on the exact mean."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import ModelError, some
from gcstan.formula.expression import Expression
from gcstan.formula.functions import function_name
from gcstan.results.rows import Rows
from gcstan.results.tables import table
from gcstan.specification import Specification
from gcstan.terms.basis import BasisTerm
from gcstan.terms.groups import GroupEffects
from gcstan.terms.smooth import Smooth, TensorSmooth

# Of a column's range. The error of a central difference is about its square.
_STEP = 1e-4
_JUMPING_FUNCTIONS = ("C", "sign", "floor", "ceil", "round")


def marginal_effects(rows: Rows, columns: Sequence[str] | None) -> pd.DataFrame:
    """A slope for each number that the model is smooth in, and contrasts for factors and indicators."""
    spec, data = rows.specification, rows.data
    expressions = _covariates(spec)
    factors = {e.column for e in expressions if e.function == "C"}
    jumping = {column for e in expressions if _jumps(e) for column in e.columns} | _ids_and_times(spec)
    contrasts = {}
    for column in (column for expression in expressions for column in expression.columns):
        distinct = data[column].nunique()
        if distinct > 1 and (distinct == 2 or column in factors or data[column].dtype.kind not in "iufM"):
            contrasts[column] = _between_levels
        elif distinct > 1 and column not in jumping:
            contrasts[column] = _slope
    if refused := [column for column in columns or () if column not in contrasts]:
        raise ModelError(
            f"There is no marginal effect of {some(refused)}. They exist for factors and for numbers that "
            f"enter smoothly: {some(contrasts, 20) or 'none here'}. For other changes, compare predictions."
        )
    if not contrasts:
        raise ModelError(
            "The model has no factor or smoothly entering number, so it has no marginal effects."
        )
    effects = {
        (column, contrast): values
        for column in columns or contrasts
        for contrast, values in contrasts[column](rows, column)
    }
    stacked = np.column_stack(list(effects.values()))
    index = pd.MultiIndex.from_tuples(list(effects), names=["column", "contrast"])
    return table(stacked, index).assign(p_positive=np.mean(stacked > 0, axis=0))


def _covariates(spec: Specification) -> list[Expression]:
    """What slopes and smooths are functions of. Exposures are not covariates."""
    linears = [p.linear for p in spec.predictors] + [
        t.slopes for t in spec.terms if isinstance(t, GroupEffects)
    ]
    found = [c.expression for linear in linears for product in linear.products for c in product.covariates]
    for term in spec.terms:
        if isinstance(term, Smooth | TensorSmooth):
            splines = (term.spline,) if isinstance(term, Smooth) else term.margins
            found += [spline.axis.expression for spline in splines]
        if isinstance(term, BasisTerm) and term.by is not None:
            found.append(term.by.expression)
    return found


def _ids_and_times(spec: Specification) -> set[str]:
    grouping = {column for term in spec.terms if isinstance(term, GroupEffects) for column in term.factors}
    stepping = [
        t for t in spec.terms if isinstance(t, BasisTerm) and not isinstance(t, Smooth | TensorSmooth)
    ]
    return grouping.union(*(term.own_columns for term in stepping))


def _jumps(expression: Expression) -> bool:
    return any(
        isinstance(node, ast.Compare | ast.FloorDiv | ast.Mod)
        or (isinstance(node, ast.Call) and function_name(node) in _JUMPING_FUNCTIONS)
        for node in ast.walk(expression.tree)
    )


def _slope(rows: Rows, column: str) -> Iterator[tuple[str, Floats]]:
    values = rows.data[column]
    if is_date := values.dtype.kind == "M":
        values, unit = values.dt.as_unit("us"), pd.Timedelta(days=1)
        step = _STEP * (values.max() - values.min())
    else:
        values, unit = values.astype(float), 1
        # Near zero a step has to be small beside the value too, for the sake of log(x) and its kin.
        step = _STEP * np.minimum(values.max() - values.min(), 10 * values.abs().replace(0, np.inf))
        step = np.maximum(step, _STEP**2 * (values.max() - values.min()))
    # Steps stay inside the fitted range, where every transform is defined.
    below, above = (values - step).clip(lower=values.min()), (values + step).clip(upper=values.max())
    weights = rows.likelihood.weights / np.asarray((above - below) / unit, dtype=float)
    change = _total(rows, column, above, weights) - _total(rows, column, below, weights)
    yield "per day" if is_date else "per unit", change


def _between_levels(rows: Rows, column: str) -> Iterator[tuple[str, Floats]]:
    levels, everywhere = rows.data[column].drop_duplicates().sort_values(), np.zeros(len(rows.data), int)
    first, *others = (
        _total(rows, column, levels.array.take(everywhere + i), rows.likelihood.weights)
        for i in range(len(levels))
    )
    for level, total in zip(levels.iloc[1:], others, strict=True):
        yield f"{level} - {levels.iloc[0]}", total - first


def _total(rows: Rows, column: str, values: object, weights: Floats) -> Floats:
    """Draws of the rows' means with the column replaced, weighted, summed and divided by the sample size."""
    data = rows.data.copy(deep=False)
    data[column] = values
    changed = Rows.of(rows.specification, rows.draws, data, rows.likelihood)
    positions, sets = changed.distinct
    shares = np.bincount(sets, weights) / rows.likelihood.weights.sum()
    chunks = changed.chunks(positions)
    return np.asarray(
        sum(likelihood.mean(parameters) @ shares[where] for where, likelihood, parameters in chunks)
    )
