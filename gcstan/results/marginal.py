"""Average marginal effects on the exact mean."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import ModelError, some
from gcstan.expressions.expression import Expression
from gcstan.expressions.functions import function_name
from gcstan.inputs.origin import warn
from gcstan.results.covariates import covariates
from gcstan.results.estimate import POSITIVE, Estimate
from gcstan.results.rows import RowDraws
from gcstan.results.settings import levels_of, totals_at
from gcstan.results.subgroups import subgroups
from gcstan.results.totals import Weighted, totals
from gcstan.specification import Specification
from gcstan.terms.basis import BasisTerm
from gcstan.terms.groups import GroupEffects
from gcstan.terms.smooth import Smooth, TensorSmooth
from gcstan.threads import in_threads

# A difference moves no standardised column of the design by more than about this, which bounds its error.
_STEP = 1e-5
_MOST_SHORTENINGS = 12
_JUMPING_FUNCTIONS = ("C", "sign", "floor", "ceil", "round")


def marginal_effects(rows: RowDraws, columns: Sequence[str] | None) -> Estimate:
    """A slope for each number that the model is smooth in, and contrasts for factors and indicators."""
    spec, data = rows.specification, rows.data
    expressions = covariates(spec)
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
    chosen = list(columns or contrasts)
    found = in_threads(lambda column: dict(contrasts[column](rows, column)), chosen, rows=len(data))
    effects = {
        (column, contrast): values
        for column, own in zip(chosen, found, strict=True)
        for contrast, values in own.items()
    }
    if not effects:
        raise ModelError("The model has no factor or smoothly entering number whose effect can be estimated.")
    averages = np.column_stack(list(effects.values())) / rows.likelihood.weights.sum()
    index = pd.MultiIndex.from_tuples(list(effects), names=["column", "contrast"])
    return Estimate.of(averages, index, chance=POSITIVE)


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


def _slope(rows: RowDraws, column: str) -> Iterator[tuple[str, Floats]]:
    values = rows.data[column]
    is_date = values.dtype.kind == "M"
    values, unit = (values.dt.as_unit("us"), pd.Timedelta(days=1)) if is_date else (values.astype(float), 1)
    low, high, shares = values.min(), values.max(), np.full(len(values), _STEP / 10)
    for _ in range(_MOST_SHORTENINGS):
        # Steps stay inside the fitted range, where every transform is defined.
        steps = pd.Series(shares, values.index) * (high - low)
        below, above = (values - steps).clip(lower=low), (values + steps).clip(upper=high)
        before, after = rows.changed({column: below.array}), rows.changed({column: above.array})
        # Near zero, log(x) and its kin need steps that are small beside the value too.
        excess = _largest_moves(before, after) / _STEP
        if excess.max() < 5:
            break
        shares = shares / np.where(excess > 2, excess, 1)
    weights = rows.likelihood.weights / np.asarray((above - below) / unit, dtype=float)
    change = totals([Weighted(after, weights), Weighted(before, -weights)], subgroups(rows.data, None))
    yield "per day" if is_date else "per unit", change[:, 0]


def _largest_moves(before: RowDraws, after: RowDraws) -> Floats:
    moves = [
        abs(after.designs[name] - design).max(axis=1).toarray() for name, design in before.designs.items()
    ]
    moves += [np.abs(after.offsets[name] - offset) for name, offset in before.offsets.items()]
    return np.asarray(np.max(moves, axis=0))


def _between_levels(rows: RowDraws, column: str) -> Iterator[tuple[str, Floats]]:
    levels = levels_of(rows, column)
    first, *others = totals_at(rows, levels.to_frame(), subgroups(rows.data, None))[:, 0].T
    for level, total in zip(levels.iloc[1:], others, strict=True):
        label = f"{level} - {levels.iloc[0]}"
        if np.isnan(total[0] - first[0]):
            warn(f"The contrast {label} of {column!r} needs cells that the fit did not see.")
        else:
            yield label, total - first
