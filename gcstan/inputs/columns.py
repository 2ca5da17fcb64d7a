"""Take a column that the model uses as numbers, dates or labels, or say why it cannot be."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError, some, suggestion
from gcstan.inputs import spelling
from gcstan.inputs.origin import holds, origin_of, warn, where

MAX_LABEL = 250


def require_column(data: pd.DataFrame, name: str) -> pd.Series:
    if name not in data.columns:
        advice = suggestion(name, data.columns) or f" It has {some(data.columns, 12)}."
        raise DataError(f"{origin_of(data).get('file', 'The table')} has no column {name!r}.{advice}")
    if isinstance(column := data[name], pd.DataFrame):
        raise DataError(f"The table has {column.shape[1]} columns named {name!r}. Rename all but one.")
    return column


def typed(data: pd.DataFrame, column: str) -> pd.Series:
    """The column as numbers, truth values, dates or labels, whichever most of it is. Gaps stay missing."""
    values = require_column(data, column).infer_objects()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if values.dtype.kind in "iub" and not values.hasnans:
        return values.astype(bool if values.dtype.kind == "b" else np.int64)
    if values.dtype.kind in "iubfcm":
        return pd.Series(numbers(data, column), data.index, name=column)
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return dates(data, column)
    text = as_text(values)
    rows = text[~spelling.is_missing(text)].value_counts()
    present = spelling.plain_digits(rows.index.to_series())
    as_labels = f" If these are labels, write C({column if column.isidentifier() else f'`{column}`'})."
    if rows[present.str.fullmatch(spelling.AMOUNT)].sum() * 2 >= rows.sum():
        parsed = numbers(data, column, as_labels)
        by_choice = values.dtype == "str" and "file" not in origin_of(data)
        if len(present) and present.str.isdigit().all() and (by_choice or present.str.match("0.").any()):
            warn(f"Column {column!r} is text, and was read as numbers.{as_labels}")
        return pd.Series(parsed, data.index, name=column)
    dated = rows[present.str.fullmatch(spelling.DATE)]
    if dated.sum() * 2 >= rows.sum() and not spelling.are_seasons(present):
        return dates(data, column, as_labels)
    if (truth := spelling.truth_values(text)) is not None:
        return truth
    if (doubtful := _doubtful(data, text)).any():
        raise DataError(
            f"{holds(data, text, doubtful)}, which may mean a missing value. Fill it in.{as_labels}"
        )
    return pd.Series(_spell_labels(text, column), data.index, name=column, dtype="str").mask(text == "")


def numbers(data: pd.DataFrame, column: str, advice: str = "") -> Floats:
    """The column as floats, with NaN for a missing value. ``advice`` ends the message about a stray word."""
    values = require_column(data, column)
    if values.dtype.kind in "iubf":
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
    text = as_text(values)
    if (truth := spelling.truth_values(text)) is not None:
        return np.asarray(truth, dtype=float)
    if not (readings := spelling.number_readings(text)):
        strays = [np.isnan(spelling.read_numbers(text, mark)) & ~spelling.is_missing(text) for mark in ".,"]
        if (words := strays[0] & strays[1]).any():
            raise DataError(f"{holds(data, text, words)}, where a number belongs. Correct it.{advice}")
        fewest = min(strays, key=np.count_nonzero)
        raise DataError(f"{holds(data, text, fewest)}, whose decimal mark differs from the others'.{advice}")
    if (found := spelling.settled(readings, text, origin_of(data).get("decimal"))) is None:
        unclear = np.abs(readings["."] - readings[","]) > 0
        point, comma = (readings[mark][unclear][0] for mark in ".,")
        fix = "Name the decimal mark: decimal='.' or decimal=',' in read_table (--decimal)."
        raise DataError(f"{holds(data, text, unclear)}, and the first may be {point:g} or {comma:g}. {fix}")
    if (dashes := text.isin(spelling.DASHES)).any():
        warn(f"{holds(data, text, dashes)}, which was read as missing. If it means 0, write 0.")
    return found


def dates(data: pd.DataFrame, column: str, advice: str = "") -> pd.Series:
    """The column as dates, in its time zone if it has one, with NaT for a missing value."""
    values = require_column(data, column)
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if values.dtype.kind == "M" and not isinstance(values.dtype, pd.ArrowDtype):
        return values
    text, order = as_text(values), origin_of(data).get("dates")
    readings = [spelling.read_dates(text, each) for each in ([order] if order else ["dmy", "mdy"])]
    strays = [found.isna() & ~spelling.is_missing(text) for found in readings]
    if not (whole := [found for found, stray in zip(readings, strays, strict=True) if not stray.any()]):
        cells = holds(data, text, min(strays, key=np.count_nonzero))
        raise DataError(f"{cells}, where a date belongs. Write dates like 2024-01-31.{advice}")
    if (unclear := (whole[0] != whole[-1]) & whole[0].notna()).any():
        fix = "Name the order: dates='dmy' or dates='mdy' in read_table (--dates)."
        raise DataError(f"{holds(data, text, unclear)}, with either the day or the month first. {fix}")
    return whole[0]


def labels(data: pd.DataFrame, column: str) -> NDArray[np.str_]:
    """The column as ids: 1, 1.0 and "1" all give "1", and "01001" stays. None may be missing."""
    values = require_column(data, column)
    found = _spell_labels(values, column)
    if (missing := found == "").any():
        hint = "" if "file" in origin_of(data) else " If the id is NA, give pandas keep_default_na=False."
        raise DataError(f"Column {column!r} is missing in {where(data, missing)}.{hint}")
    if values.dtype == "str" and (doubtful := _doubtful(data, values)).any():
        warn(f"{holds(data, values, doubtful)}, which was kept as a label. If it is missing, fill it in.")
    return found


def as_text(values: pd.Series) -> pd.Series:
    return values.astype("str").fillna("").str.strip()


def _spell_labels(values: pd.Series, column: str) -> NDArray[np.str_]:
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {column!r} holds collections, not single values.") from None
    names = spelling.spell_ids(distinct)
    if max(map(len, names), default=0) > MAX_LABEL:
        raise DataError(f"Column {column!r} holds a label of more than {MAX_LABEL} characters.")
    # A missing value has the code -1.
    return np.asarray(np.array([*names, ""], dtype=str)[codes])


def _doubtful(data: pd.DataFrame, text: pd.Series) -> Mask:
    """Where a file's label may be a missing value. Beside EU, NA is Namibia, and beside +, - is a result."""
    if "file" not in origin_of(data):
        return np.zeros(len(text), dtype=bool)
    signed = text.isin(spelling.DASHES) & (text == "+").any()
    doubtful = text.str.lower().isin(spelling.MISSING_CODES) & ~signed
    coded = doubtful.any() and text[~doubtful].str.fullmatch("[A-Z][A-Z0-9]{0,3}|").all()
    return np.asarray(doubtful & (text != "NA") if coded else doubtful)
