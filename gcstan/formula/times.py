"""Numbers that stand for dates, such as 202401, and would put a time's steps in the wrong places."""

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.expressions.syntax import quote
from gcstan.inputs import table
from gcstan.inputs.origin import warn

_YEAR = r"(?:19|20)\d\d"
_MONTH = "(?:0[1-9]|1[0-2])"
# These jump at every new year.
_CODES = {
    "weeks": (rf"{_YEAR}(?:0[1-9]|[1-4]\d|5[0-3])", "each week's first day, like 2024-01-29"),
    "quarters": (rf"{_YEAR}(?:[1-4]|\.[1-4]0)", "them like 2024Q1"),
    "months": (rf"{_YEAR}\.{_MONTH}", "them like 2024-01"),
}
# A spreadsheet's days from 1954 to 2064.
_SERIALS = (20_000, 60_000)


def as_time(source: pd.DataFrame, values: pd.Series, *, steps: bool, computed: bool) -> pd.Series:
    """A numeric covariate, as dates if it plainly holds them.

    ``steps``: a term takes it as its time. ``computed``: the formula also calculates with it.
    """
    if values.min() < 1900 or values.max() > 21_000_000:
        return values
    name, distinct = str(values.name), np.unique(values.dropna().to_numpy(dtype=float))
    if not 3 <= len(distinct) <= 50_000:
        return values
    written = pd.Series([f"{value:.2f}".removesuffix(".00") for value in distinct])
    start, as_numbers = f"Column {name!r} holds", f"If they are plain numbers, write I({quote(name)})."
    if (np.round(distinct, 2) == distinct).all():
        for kind, code in (("months", _MONTH), ("dates", rf"{_MONTH}(?:0[1-9]|[12]\d|3[01])")):
            if written.str.fullmatch(_YEAR + code).all():
                if computed:
                    raise DataError(
                        f"{start} {kind} such as {written[0]}. Write them with dashes. {as_numbers}"
                    )
                warn(f"{start} numbers such as {written[0]}, which were read as {kind}. {as_numbers}")
                return table.dates(source.assign(**{name: values.astype("Int64")}), name)
        for kind, (code, remedy) in _CODES.items():
            if written.str.fullmatch(code).all() and 1 < written.str[:4].nunique() <= len(written) / 2:
                raise DataError(f"{start} {kind} such as {written[0]}. Write {remedy}. {as_numbers}")
    if steps and _SERIALS[0] <= distinct[0] and distinct[-1] <= _SERIALS[1]:
        serials = f"{start} numbers such as {written[0]}, which look like a spreadsheet's serial dates"
        if _are_months_apart(distinct):
            raise DataError(f"{serials}, whole months apart. Save them as dates. {as_numbers}")
        warn(f"{serials}. They count as numbers, and period= is in their units. {as_numbers}")
    return values


def _are_months_apart(serials: Floats) -> bool:
    days = pd.to_datetime(serials, unit="D", origin="1899-12-30")
    return bool(np.diff(serials).min() >= 28 and (days.day.nunique() == 1 or days.is_month_end.all()))
