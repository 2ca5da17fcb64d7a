"""Take a column that the model uses as numbers, dates or labels, or say why it cannot be."""

import warnings
from difflib import get_close_matches
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError, GcstanWarning, some
from gcstan.inputs import spelling
from gcstan.inputs.origin import origin_of, where

MAX_LABEL = 250


def require_column(data: pd.DataFrame, name: str) -> pd.Series:
    if name not in data.columns:
        names = {str(column).casefold(): column for column in data.columns}
        near = [names[match] for match in get_close_matches(name.casefold(), names)]
        advice = (
            f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {some(data.columns, 12)}."
        )
        raise DataError(f"{origin_of(data).get('file', 'The table')} has no column {name!r}. {advice}")
    column = data[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"The table has {column.shape[1]} columns named {name!r}. Rename all but one.")
    return column


def typed(data: pd.DataFrame, column: str) -> pd.Series:
    """The column as numbers, truth values, dates or labels, whichever it holds; missing values stay missing.

    Text that is mostly numbers or dates is never taken for labels.
    """
    values = require_column(data, column).infer_objects()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if values.dtype.kind in "iub" and not values.hasnans:
        return values.astype(bool if values.dtype.kind == "b" else np.int64)
    if values.dtype.kind in "iubfcm":
        return pd.Series(numbers(data, column), data.index, name=column)
    if values.dtype.kind == "M":
        return dates(data, column)

    text = _text(values)
    counts = text.value_counts(sort=False)
    written = counts.index.to_series()
    present = spelling.plain_digits(written[~spelling.is_missing(written)])

    def mostly(pattern: str) -> bool:
        return bool(np.dot(counts[present.index], present.str.fullmatch(pattern) - 0.5) >= 0)

    as_labels = f" If these are labels, write C({column if column.isidentifier() else f'`{column}`'})."
    if mostly(spelling.AMOUNT):
        parsed = _parse_numbers(data, column, text, as_labels)
        if _look_like_codes(present, values, "file" in origin_of(data)):
            _warn(f"Column {column!r} is text, and was read as numbers.{as_labels}")
        return pd.Series(parsed, data.index, name=column)
    if mostly(spelling.DATE) or spelling.are_months(present):
        return _parse_dates(data, column, text, as_labels)
    if (truth := truth_values(text)) is not None:
        return truth
    if (doubtful := _doubtful_codes(data, text)).any():
        _refuse(data, column, text, doubtful, f"which may mean a missing value. Fill it in.{as_labels}")
    return pd.Series(_spell_labels(text, column), data.index, name=column, dtype="str").mask(text == "")


def numbers(data: pd.DataFrame, column: str) -> Floats:
    """The column as floats, with NaN for a missing value."""
    values = require_column(data, column)
    if values.dtype.kind in "iubf":
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
    text = _text(values)
    truth = truth_values(text)
    return _parse_numbers(data, column, text) if truth is None else np.asarray(truth, dtype=float)


def dates(data: pd.DataFrame, column: str) -> pd.Series:
    """The column as dates without a time zone, with NaT for a missing value."""
    values = require_column(data, column)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "M":
        return values
    return _parse_dates(data, column, _text(values))


def labels(data: pd.DataFrame, column: str) -> NDArray[np.str_]:
    """The column as ids: 1, 1.0 and "1" all give "1", and "01001" stays. None may be missing."""
    values = require_column(data, column)
    found = _spell_labels(values, column)
    if (missing := found == "").any():
        hint = "" if "file" in origin_of(data) else " If the id is NA, give pandas keep_default_na=False."
        raise DataError(f"Column {column!r} is missing in {where(data, missing)}.{hint}")
    if values.dtype == "str" and (doubtful := _doubtful_codes(data, values)).any():
        _warn(
            f"{values[doubtful].iloc[0]!r} in column {column!r} ({where(data, doubtful)}) was kept as a "
            "label. If it means a missing value, fill it in or remove those rows."
        )
    return found


def truth_values(text: pd.Series) -> pd.Series | None:
    if not text.iloc[:1].str.lower().isin(["true", "false"]).all():
        return None
    lower = text.str.lower()
    return lower == "true" if lower.isin(["true", "false"]).all() else None


def settled(readings: dict[str, Floats], text: pd.Series, decimal: str | None) -> Floats | None:
    """The one reading that a column has, if its own values or the table's ``decimal`` decide it."""
    if len(readings) == 1 or (readings and readings["."] is readings[","]):
        return next(iter(readings.values()))
    if decimal is None and readings and not text.str.contains(",", regex=False).any():
        return readings["."]
    return readings.get(decimal or "?")


def _text(values: pd.Series) -> pd.Series:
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


def _look_like_codes(present: pd.Series, values: pd.Series, from_file: bool) -> bool:
    if present.empty or not present.str.isdigit().all():
        return False
    return bool(present.str.match("0.").any() or (values.dtype == "str" and not from_file))


def _doubtful_codes(data: pd.DataFrame, text: pd.Series) -> Mask:
    """Where a file has NA among labels that are not short capital codes, as they are beside Namibia's."""
    if "file" not in origin_of(data):
        return np.zeros(len(text), dtype=bool)
    doubtful = np.asarray(text.str.lower().isin(spelling.MISSING_CODES))
    if doubtful.any() and text[~doubtful].str.fullmatch("[A-Z][A-Z0-9]{0,3}|").all():
        return np.asarray(doubtful & (text != "NA"))
    return doubtful


def _parse_numbers(data: pd.DataFrame, column: str, text: pd.Series, advice: str = "") -> Floats:
    readings = spelling.number_readings(text)
    if not readings:
        digits, missing = spelling.plain_digits(text), spelling.is_missing(text)
        strays = [~(missing | np.asarray(digits.str.fullmatch(form))) for form in spelling.NUMBERS.values()]
        stray = min(strays, key=np.count_nonzero)
        other_mark = digits[stray].str.fullmatch(spelling.NUMBER).all()
        cause = "whose decimal mark differs from the others'" if other_mark else "where a number belongs"
        _refuse(
            data, column, text, stray, f"{cause}. Correct it, or leave it empty if it is missing.{advice}"
        )
    values = settled(readings, text, origin_of(data).get("decimal"))
    if values is None:
        open_rows = np.abs(readings["."] - readings[","]) > 0
        point, comma = (f"{readings[mark][open_rows][0]:g}" for mark in ".,")
        fix = "Name the decimal mark: decimal='.' or decimal=',' in read_table (--decimal)."
        _refuse(data, column, text, open_rows, f"and the first may be {point} or {comma}. {fix}")
    if (dashes := np.asarray(text.isin(spelling.DASHES))).any():
        _warn(
            f"The dash in column {column!r} ({where(data, dashes)}) was read as missing. "
            "If it means 0, write 0."
        )
    return values


def _parse_dates(data: pd.DataFrame, column: str, text: pd.Series, advice: str = "") -> pd.Series:
    readings = spelling.date_readings(text)
    if order := origin_of(data).get("dates"):
        readings = {order: readings[order]}
    missing = spelling.is_missing(text)
    strays = {order: np.asarray(found.isna()) & ~missing for order, found in readings.items()}
    whole = [readings[order] for order, stray in strays.items() if not stray.any()]
    if not whole:
        stray = min(strays.values(), key=np.count_nonzero)
        _refuse(data, column, text, stray, f"where a date belongs. Write dates like 2024-01-31.{advice}")
    if (open_rows := np.asarray(whole[0] != whole[-1]) & ~missing).any():
        fix = "Name the order: dates='dmy' or dates='mdy' in read_table (--dates)."
        _refuse(data, column, text, open_rows, f"with either the day or the month first. {fix}")
    return whole[0]


def _refuse(data: pd.DataFrame, column: str, text: pd.Series, rows: Mask, why: str) -> NoReturn:
    shown = some((value[:40] for value in text[rows].unique()), 3)
    raise DataError(f"Column {column!r} holds {shown} in {where(data, rows)}, {why}")


def _warn(message: str) -> None:
    warnings.warn(message, GcstanWarning, stacklevel=2)
