"""Read a table, and take its columns as numbers, dates or labels."""

import os
from collections.abc import Collection, Hashable
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError, some

type TableSource = pd.DataFrame | str | os.PathLike[str]


def read_table(source: TableSource, *, text: Collection[str] = ()) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.rename(columns=lambda name: str(name).strip())
    return pd.read_csv(source, converters=dict.fromkeys(text, str))


def require_column(data: pd.DataFrame, name: str) -> pd.Series:
    if name not in data.columns:
        near = get_close_matches(name, list(data.columns))
        raise DataError(f"The table has no column {name!r}. It has {some(near or data.columns)}.")
    return data[name]


def where(data: pd.DataFrame, rows: Mask) -> str:
    found: list[Hashable] = list(data.index[rows])
    return f"row{'s' * (len(found) > 1)} {some(found)}"


def numbers(data: pd.DataFrame, column: str) -> Floats:
    values = require_column(data, column)
    parsed = pd.to_numeric(values, errors="coerce")
    stray = (parsed.isna() & values.notna()).to_numpy()
    if stray.any():
        raise DataError(f"Column {column!r} holds {some(values[stray])} in {where(data, stray)}.")
    return np.asarray(parsed, dtype=float)


def labels(data: pd.DataFrame, column: str) -> NDArray[np.str_]:
    values = require_column(data, column)
    if values.isna().any():
        raise DataError(f"Column {column!r} is missing in {where(data, values.isna().to_numpy())}.")
    return np.array([int(v) if isinstance(v, float) and v.is_integer() else v for v in values], dtype=str)


def dates(data: pd.DataFrame, column: str) -> pd.Series:
    return pd.to_datetime(require_column(data, column), format="ISO8601")


def typed(data: pd.DataFrame, column: str) -> pd.Series:
    return require_column(data, column)
