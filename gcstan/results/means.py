"""Expected counts at chosen values of some columns, averaged over the rows; and contrasts among them."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from gcstan import limits
from gcstan.arrays import Floats
from gcstan.errors import ModelError, some
from gcstan.inputs.origin import warn
from gcstan.results.covariates import linear_variables, predictor_columns
from gcstan.results.estimate import ABOVE_ONE, POSITIVE, Estimate
from gcstan.results.rows import RowDraws
from gcstan.results.settings import levels_of, require_predictors, totals_at, typed_values
from gcstan.results.subgroups import By, Subgroups, listed, names_in, subgroups
from gcstan.results.tables import number

type At = Mapping[str, object]

# A number with more values than this is shown at these quantiles, unless its values are given.
_MOST_VALUES, _QUANTILES = 12, (0.1, 0.25, 0.5, 0.75, 0.9)
# Fractions with more values than this make no subgroups.
_MOST_SUBGROUPS = 50


def means(
    rows: RowDraws, columns: str | Sequence[str], by: By | None, at: At | None, per: object
) -> Estimate:
    values, labels = _means(rows, listed(columns), by, at, per)
    return _estimate(values, labels)


def contrasts(
    rows: RowDraws, column: str, by: By | None, at: At | None, kind: str, scale: str, per: object
) -> Estimate:
    if kind not in ("reference", "pairwise"):
        raise ModelError(f"Unknown kind of contrast {kind!r}. The kinds are reference, pairwise.")
    if scale not in ("ratio", "difference"):
        raise ModelError(f"Unknown scale {scale!r}. The scales are ratio, difference.")
    if not isinstance(column, str):
        raise ModelError(f"Contrasts are of one column, not {column!r}. Put the others in by or at.")
    values, labels = _means(rows, [column], by, at, per)
    levels = labels.pop(column).unique()
    if (size := len(levels)) < 2:
        raise ModelError(f"Contrasts need at least two values of {column!r}.")
    outer = len(labels) // size
    each = size * (size - 1) // 2 if kind == "pairwise" else size - 1
    limits.require_draws(len(values), outer * each, "contrasts", "Choose some of the values with at=.")
    pairs = list(combinations(range(size), 2)) if kind == "pairwise" else [(0, j) for j in range(1, size)]
    first, second = (
        values.reshape(len(values), outer, size)[..., list(side)] for side in zip(*pairs, strict=True)
    )
    sign, found, chance = (
        ("/", second / first, ABOVE_ONE) if scale == "ratio" else ("-", second - first, POSITIVE)
    )
    labels = labels.iloc[np.repeat(np.arange(outer) * size, each)]
    names = [f"{_spelt(levels[j])} {sign} {_spelt(levels[i])}" for i, j in pairs]
    labels.insert(labels.shape[1], "contrast", names * outer, allow_duplicates=True)
    return _estimate(found.reshape(len(values), -1), labels, chance=chance)


def _means(
    rows: RowDraws, columns: list[str], by: By | None, at: At | None, per: object
) -> tuple[Floats, pd.DataFrame]:
    """Draws × means, and the columns that label them: the subgroup's, then those that are set."""
    spec, at = rows.specification, {} if at is None else at
    if not isinstance(at, Mapping):
        raise ModelError(f"at must be a dict of values by column, such as {{'dose': [0, 1]}}, not {at!r}.")
    require_predictors(spec, [*columns, *at])
    if len({*columns, *names_in(by)}) < len([*columns, *names_in(by)]):
        raise ModelError(f"A column is named twice among {some([*columns, *names_in(by)])}.")
    outer = [name for name in names_in(by) if name in at or _is_continuous(rows, name)]
    dividing = [item for item in listed(by) if not (isinstance(item, str) and item in outer)]
    groups, rows = subgroups(rows.data, dividing).of_rows(~rows.empty), rows.exposed()
    named = [*outer, *columns]
    order = [*outer, *(column for column in at if column not in named), *columns]
    values = [typed_values(spec, c, at[c]).drop_duplicates() if c in at else _usual(rows, c) for c in order]
    size = len(groups.labels) * int(np.prod([len(own) for own in values], dtype=object))
    limits.require_draws(len(rows.coefficients), size, "means", "Ask for fewer subgroups or values.")
    grid = pd.MultiIndex.from_product(values).to_frame(index=False) if values else pd.DataFrame(index=[0])
    found = totals_at(rows, grid, groups) / _divisors(rows, groups, order, per)[:, None]

    group, point = np.indices((len(groups.labels), len(grid))).reshape(2, -1)
    shown = [column for column in order if column in named or pd.api.types.is_list_like(at[column])]
    parts = [groups.labels[group].to_frame(index=False)] if dividing else []
    labels = pd.concat([*parts, grid[shown].iloc[point].reset_index(drop=True)], axis=1)
    return found.reshape(len(found), -1), labels


def _divisors(rows: RowDraws, groups: Subgroups, columns: list[str], per: object) -> Floats:
    if per is None:
        return groups.divisors(rows.likelihood.weights)
    exposures = {c for offset in rows.specification.predictors[0].linear.offsets for c in offset.columns}
    if both := exposures.intersection(columns):
        raise ModelError(f"per divides by the rows' own exposure, so {some(both)} cannot be set as well.")
    exposure = groups.divisors(rows.likelihood.weights * np.exp(rows.offsets["mean"]))
    return exposure / number("per", per, positive=True)


def _is_continuous(rows: RowDraws, column: str) -> bool:
    if column not in predictor_columns(rows.specification) or (values := rows.data[column]).dtype.kind != "f":
        return False
    return bool((values % 1 != 0).any() and values.nunique() > _MOST_SUBGROUPS)


def _usual(rows: RowDraws, column: str) -> pd.Series:
    """All the levels, or for a number with many values, some of its quantiles."""
    values, variables = rows.data[column], linear_variables(rows.specification)
    is_factor = any(v.levels is not None and v.expression.column == column for v in variables)
    if values.dtype.kind not in "iufM" or is_factor or values.nunique() <= _MOST_VALUES:
        return levels_of(rows, column)
    order = np.argsort(values.array)
    shares = np.cumsum(rows.likelihood.weights[order]) / rows.likelihood.weights.sum()
    return values.iloc[order[np.searchsorted(shares, np.array(_QUANTILES) - 1e-12)]].drop_duplicates()


def _spelt(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _estimate(values: Floats, labels: pd.DataFrame, **fields: object) -> Estimate:
    if labels.shape[1] > 1:
        # Levels in the order of their appearance keep the index sorted, and so open to slicing.
        codes, levels = zip(*(pd.factorize(own) for _, own in labels.items()), strict=True)
        index = pd.MultiIndex(levels, codes, names=labels.columns)
    else:
        index = pd.Index(labels.iloc[:, 0] if labels.shape[1] else ["all"])
    if (unknown := np.isnan(values[0])).any():
        warn(f"There is no estimate for {some(index[unknown])}, for which the fit saw no such rows.")
    return Estimate.of(values, index, **fields)
