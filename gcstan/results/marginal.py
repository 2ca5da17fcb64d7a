"""Average marginal effects on the exact mean."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError, ModelError, some
from gcstan.results.rows import Rows
from gcstan.results.tables import table

# Of a column's range. The error of a central difference is about its square.
_STEP = 1e-4


def marginal_effects(rows: Rows, columns: Sequence[str] | None) -> pd.DataFrame:
    known = _covariates(rows)
    if not known:
        raise ModelError("The model has no covariates, so it has no marginal effects.")
    if unknown := [column for column in columns or () if column not in known]:
        raise ModelError(f"{some(unknown)} is not a covariate of the model, which has {some(known, 20)}.")
    effects = {
        (column, contrast): values
        for column in columns or known
        for contrast, values in _contrasts(rows, column)
    }
    stacked = np.column_stack(list(effects.values()))
    index = pd.MultiIndex.from_tuples(list(effects), names=["column", "contrast"])
    return table(stacked, index).assign(p_positive=np.mean(stacked > 0, axis=0))


def _covariates(rows: Rows) -> list[str]:
    """The columns that move a linear design or a smooth. Exposures and ids are not covariates."""
    spec, data = rows.specification, rows.data
    names = [name for p in spec.predictors for name in p.linear.columns if _moves(rows, name)]
    names += [name for term in spec.terms if term.layout in ("curve", "surface") for name in term.columns]
    return [name for name in dict.fromkeys(names) if data[name].nunique() > 1]


def _moves(rows: Rows, column: str) -> bool:
    data = rows.data
    rolled = _with(data, column, data[column].array.take(np.roll(np.arange(len(data)), 1)))
    linears = [predictor.linear for predictor in rows.specification.predictors]
    return any(not np.array_equal(linear.design(data), linear.design(rolled)) for linear in linears)


def _contrasts(rows: Rows, column: str) -> Iterator[tuple[str, Floats]]:
    values = rows.data[column]
    levels = values.drop_duplicates().sort_values()
    is_date = pd.api.types.is_datetime64_any_dtype(values)
    if len(levels) > 2 and (is_date or pd.api.types.is_numeric_dtype(values)):
        low, high = values.min(), values.max()
        unit = pd.Timedelta(days=1) if is_date else 1
        # Steps stay inside the fitted range, where every transform is defined.
        step = _STEP * (high - low)
        below, above = (values - step).clip(lower=low), (values + step).clip(upper=high)
        try:
            ends = [_changed(rows, column, end) for end in (above, below)]
        except DataError:
            pass  # The model treats these numbers as levels.
        else:
            weights = rows.likelihood.weights / np.asarray((above - below) / unit, dtype=float)
            yield "per day" if is_date else "per unit", _total(ends[0], weights) - _total(ends[1], weights)
            return
    everywhere = np.zeros(len(values), int)
    totals = [
        _total(_changed(rows, column, levels.array.take(everywhere + i)), rows.likelihood.weights)
        for i in range(len(levels))
    ]
    for level, total in zip(levels.iloc[1:], totals[1:], strict=True):
        yield f"{level} - {levels.iloc[0]}", total - totals[0]


def _with(data: pd.DataFrame, column: str, values: object) -> pd.DataFrame:
    changed = data.copy(deep=False)
    changed[column] = values
    return changed


def _changed(rows: Rows, column: str, values: object) -> Rows:
    return Rows.of(rows.specification, rows.draws, _with(rows.data, column, values), rows.likelihood)


def _total(rows: Rows, weights: Floats) -> Floats:
    """Draws of the weighted sum of the rows' means, over the number of observations."""
    positions, sets = rows.distinct
    shares = np.bincount(sets, weights) / rows.likelihood.weights.sum()
    parts = (
        likelihood.mean(parameters) @ shares[where]
        for where, likelihood, parameters in rows.chunks(positions)
    )
    return np.asarray(sum(parts))
