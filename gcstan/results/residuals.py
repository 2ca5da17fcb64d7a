"""Randomised quantile residuals (Dunn and Smyth 1996), and the columns that they are set against."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, ndtri_exp

from gcstan.arrays import Floats, Ints
from gcstan.engines.draws import Pointwise
from gcstan.errors import DataError, some, suggestion
from gcstan.formula.reader import read_formula
from gcstan.inputs import table
from gcstan.results.criteria import randomised_pit
from gcstan.results.gaussian import at_medians
from gcstan.results.rows import RowDraws
from gcstan.specification import Specification

# The name of a column, or one value for each fitted row.
type Column = str | ArrayLike

# The PIT is computed to six digits, so it says nothing of how far beyond this a count lies.
_FARTHEST_PIT = 1e-6
# A share of a fitted value that is too small to see.
_NO_LEVERAGE = 0.005


def residuals(spec: Specification, pointwise: Pointwise, seed: int) -> pd.Series:
    """The normal scores of the leave-one-out PIT, whose bounds ``pointwise`` must hold."""
    found = by_position(spec, pointwise, seed)
    return found.set_axis(spec.data.index[found.index])


def by_position(spec: Specification, pointwise: Pointwise, seed: int) -> pd.Series:
    """The same, indexed by the position of each observation's row."""
    pit = randomised_pit(replace(spec, data=spec.data.reset_index(drop=True)), pointwise, seed)
    values, rows = pit.to_numpy(), pit.index.to_numpy()
    scores, far = ndtri(values), np.minimum(values, 1 - values) < _FARTHEST_PIT
    # So far out, a count's own probability is of the order of its tail's.
    log_tail = np.clip(pointwise.log_cpo[rows[far]], np.log(np.finfo(float).tiny), np.log(_FARTHEST_PIT))
    scores[far] = np.sign(0.5 - values[far]) * ndtri_exp(log_tail)
    found = pd.Series(scores, pit.index, name="residual")
    found.attrs = pit.attrs
    return found


def left_out_means(rows: RowDraws, positions: Ints) -> Floats:
    """About what each of these observed rows would be expected to count, had the fit not seen it.

    A fitted value follows its own count, so beside effects for few rows each, residuals would rise with it.
    """
    spec, likelihood = rows.specification, rows.likelihood.take(positions)
    if spec.size < _NO_LEVERAGE * rows.likelihood.observed.sum():
        links = {name: link[positions] for name, link in rows.mean_links.items()}
        return likelihood.mean(spec.parameters(links, np.median(rows.values, axis=0)))
    latent, values, mode, precision = at_medians(spec, rows.draws)
    links = {name: (design @ mode + rows.offsets[name])[positions] for name, design in rows.designs.items()}
    merged = latent.merged_into[np.cumsum(rows.likelihood.observed)[positions] - 1]
    share = np.minimum(likelihood.weights, 1) * latent.pattern.row_variances(precision.covariance())[merged]
    _, slope, curvature = likelihood.derivatives(spec.parameters(links, values))
    links["mean"] -= share * slope / np.maximum(1 - share * np.abs(curvature), _NO_LEVERAGE)
    return likelihood.mean(spec.parameters(links, values))


def some_observations(weights: Floats, most: int, rng: np.random.Generator) -> Ints:
    """The rows of about ``most`` observations at most, in order. A row may appear as often as it weighs."""
    if np.any(weights != np.round(weights)):
        # Such a row is one observation, whatever its weight, so it may be drawn only once.
        weights = weights / weights.max()
    weights = weights * (most / max(float(weights.sum()), most))
    return np.repeat(np.arange(len(weights)), np.floor(weights + rng.uniform(size=len(weights))).astype(int))


def transforms(rows: RowDraws, positions: Ints, rng: np.random.Generator) -> Floats:
    """Draws × observations of the randomised PIT under each draw.

    Within one draw they are independent and uniform if the model is right (Johnson 2007).
    """
    distinct, repeated = np.unique(positions, return_inverse=True)
    bounds = rows.likelihood.take(distinct).cdf_bounds(rows.parameters(distinct))
    low, high = (end[:, repeated] for end in bounds)
    return np.asarray(low + rng.random(low.shape) * (high - low))


def normal_scores(uniform: Floats) -> Floats:
    return np.asarray(ndtri(np.clip(uniform, 1e-10, 1 - 1e-10)))


def row_values(
    spec: Specification, column: Column, data: table.TableSource | None, *, name: str, ids: bool = False
) -> pd.Series:
    """One value for each fitted row: a column of the model or of ``data``, or the values themselves.

    ``name`` is the option that gave it. With ``ids`` the values are labels, kept as they were written.
    """
    if not isinstance(column, str):
        source = _given(spec, column, name).to_frame()
        column = str(source.columns[0])
    elif column in spec.data:
        source = spec.data
    elif data is not None:
        source = _same_rows(spec, table.read_table(data, text=[column] * ids))
    else:
        raise DataError(
            f"The fit keeps only the columns that its model reads, {some(spec.data.columns, 12)}, and "
            f"{column!r} is not among them.{suggestion(column, spec.data.columns)} "
            "Pass the fitted table as data= (--data)."
        )
    if ids:
        return pd.Series(table.labels(source, column), name=column, dtype="str")
    values = source[column] if source is spec.data else table.typed(source, column)
    return values.reset_index(drop=True).rename(column)


def _given(spec: Specification, values: ArrayLike, name: str) -> pd.Series:
    if np.shape(values) != (len(spec.data),):
        raise DataError(f"{name}= takes a column's name, or a value for each of the {len(spec.data):,} rows.")
    own = getattr(values, "name", None)
    series = pd.Series(values, name=name if own is None else str(own))
    index = spec.data.index
    # A Series that was sorted since the fit is put back in order.
    if isinstance(values, pd.Series) and index.is_unique and index.isin(series.index).all():
        return series.reindex(index)
    return series


def _same_rows(spec: Specification, source: pd.DataFrame) -> pd.DataFrame:
    """Refuse a table that is not the fitted one, as far as its length and its counts can tell."""
    if len(source) != len(spec.data):
        raise DataError(
            f"data= has {len(source):,} rows, and the fit {len(spec.data):,}. Pass the fitted table."
        )
    response = read_formula(spec.formulas["mean"])[0].counts.column
    # Counts among words were read by the fit in its own way, so they are not compared.
    if (
        response is not None
        and response in source
        and table.require_column(source, response).dtype.kind != "O"
    ):
        differs = np.abs(table.numbers(source, response) - table.numbers(spec.data, response)) > 0
        if differs.any():
            raise DataError(
                f"Column {response!r} of data= differs from the fit's in {table.where(source, differs)}. "
                "Pass the fitted table, with its rows in the same order."
            )
    return source
