"""Totals of the expected counts when some columns are set to chosen values in every row."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from gcstan import limits
from gcstan.arrays import Floats, Ints
from gcstan.errors import DataError, ModelError, some, suggestion
from gcstan.formula.columns import table_like
from gcstan.inputs.origin import as_given
from gcstan.results.covariates import linear_variables, partners, predictor_columns
from gcstan.results.quantities import all_draws, is_log_linear, predicted
from gcstan.results.rows import RowDraws
from gcstan.results.subgroups import Subgroups, combinations_of, ranked
from gcstan.results.totals import Weighted, added_up, memberships, totals
from gcstan.specification import Specification
from gcstan.terms.groups import GroupEffects
from gcstan.terms.linear import NotEstimable
from gcstan.threads import in_threads

# Rows whose designs are built in one go, and draws × cells that are held at once.
_ROWS_AT_ONCE, _MOST_CELL_VALUES = 100_000, 20_000_000


def require_predictors(spec: Specification, columns: Collection[str]) -> None:
    known = predictor_columns(spec)
    for column in (column for column in columns if column not in known):
        advice = suggestion(str(column), known) or f" They read {some(known, 20) or 'none'}."
        raise ModelError(f"The predictors read no column {column!r}.{advice}")


def typed_values(spec: Specification, column: str, values: object) -> pd.Series:
    """One value or several for a column, typed as its fitted ones are, also if they come as text."""
    require_predictors(spec, [column])
    given = list(values) if pd.api.types.is_list_like(values) else [values]  # type: ignore[call-overload]
    if not given or any(map(pd.api.types.is_list_like, given)) or pd.isna(given).any() or "" in given:
        raise DataError(f"Give {column!r} one value or a list of them, with none missing; got {values!r}.")
    groups = {t.factors for t in spec.terms if isinstance(t, GroupEffects) and t.factors == (column,)}
    fitted = spec.data[column]
    typed = table_like(fitted.to_frame(), as_given(pd.DataFrame({column: given})), [column], groups)[column]
    if fitted.dtype.kind in "bi" and np.isfinite(typed).all() and (typed.astype(fitted.dtype) == typed).all():
        return typed.astype(fitted.dtype)
    return typed


def levels_of(rows: RowDraws, column: str) -> pd.Series:
    """The column's distinct values in order. A factor's order is the model's, with its reference first."""
    levels = ranked(rows.data[column])[1].to_series(name=column).reset_index(drop=True)
    for variable in linear_variables(rows.specification):
        if variable.levels is not None and variable.expression.column == column:
            places = variable.columns(levels.to_frame(), False).argmax(axis=0)
            return levels.iloc[np.argsort(places, kind="stable")]
    return levels


def totals_at(rows: RowDraws, grid: pd.DataFrame, groups: Subgroups) -> Floats:
    """Draws × subgroups × rows of the grid; NaN where that needs a cell that the fit did not see."""
    count, size = len(rows.coefficients), len(groups.labels)
    limits.require_draws(count, size * len(grid), "means", "Ask for fewer subgroups or values.")
    with suppress(NotEstimable):
        keys = [rows.data[column] for column in partners(rows.specification, grid.columns)]
        firsts, cells = combinations_of([groups.codes, *keys], len(rows.data))
        few = len(firsts) <= min(len(cells) / 2, _MOST_CELL_VALUES / count)
        if is_log_linear(rows, "mean") and len(grid) > 1 and few:
            return _factorised(rows, grid, groups, firsts, cells)
        return _crossed(rows, grid, groups)
    result = np.full((count, size, len(grid)), np.nan)
    for group, point in np.ndindex(size, len(grid)):
        own = groups.codes == group
        alone = Subgroups(groups.labels[[group]], np.zeros(own.sum(), int))
        with suppress(NotEstimable):
            result[:, group, point] = _crossed(rows.take(own), grid.iloc[[point]], alone)[:, 0, 0]
    return result


def _crossed(rows: RowDraws, grid: pd.DataFrame, groups: Subgroups) -> Floats:
    batches = _batches(grid, len(rows.data))

    def summed(points: pd.DataFrame) -> Floats:
        copies, own = _copies(rows, points, groups)
        return totals([Weighted(copies, copies.likelihood.weights)], own, calls=len(batches))

    return _by_point(in_threads(summed, batches, rows=len(rows.data) * len(grid)), groups)


def _factorised(rows: RowDraws, grid: pd.DataFrame, groups: Subgroups, firsts: Ints, cells: Ints) -> Floats:
    """The columns multiply the means of all the rows in a cell alike, so one pass over the rows will do."""
    start = _set(rows, grid.iloc[np.zeros(len(cells), int)])
    in_cells = totals(
        [Weighted(start, rows.likelihood.weights)], Subgroups(pd.RangeIndex(len(firsts)), cells)
    )
    multiples = in_cells / all_draws(start, "mean", firsts)
    parts = []
    for points in _batches(grid, len(firsts)):
        copies, own = _copies(rows.take(firsts), points, groups.of_rows(firsts))
        positions = np.arange(len(copies.data))
        blocks = (
            (where, means * multiples[:, positions[where] % len(firsts)])
            for where, means in predicted(copies, "mean", positions)
        )
        members = memberships(np.ones(len(positions)), positions, own, len(positions))
        parts.append(added_up(blocks, members, len(multiples)))
    return _by_point(parts, groups)


def _batches(grid: pd.DataFrame, rows: int) -> list[pd.DataFrame]:
    step = max(1, _ROWS_AT_ONCE // max(rows, 1))
    return [grid.iloc[start : start + step] for start in range(0, len(grid), step)]


def _copies(rows: RowDraws, points: pd.DataFrame, groups: Subgroups) -> tuple[RowDraws, Subgroups]:
    """The rows once for each point, with subgroups of their own for each."""
    size = len(groups.labels)
    point, row = np.indices((len(points), len(rows.data))).reshape(2, -1)
    own = Subgroups(pd.RangeIndex(len(points) * size), point * size + groups.codes[row])
    return _set(rows.take(row) if len(points) > 1 else rows, points.iloc[point]), own


def _set(rows: RowDraws, values: pd.DataFrame) -> RowDraws:
    return rows.changed({column: values[column].array for column in values})


def _by_point(parts: list[Floats], groups: Subgroups) -> Floats:
    return np.hstack(parts).reshape(len(parts[0]), -1, len(groups.labels)).swapaxes(1, 2)
