"""Numbers or dates as positions on a line."""

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.formula.expression import Expression
from gcstan.record import Record

# As a day of the month, this stands for the last.
_MONTH_END = 31


class Axis(Record):
    """Dates count days from 1970, or calendar months if they all fall on ``day_of_month``."""

    expression: Expression
    dated: bool
    day_of_month: int | None = None

    def positions(self, data: pd.DataFrame) -> Floats:
        if self.day_of_month is None:
            return self.expression.numbers(data)
        dates = _dates(self.expression, data)
        days = dates.day - np.minimum(self.day_of_month, dates.days_in_month)
        return np.asarray(12 * (dates.year - 1970) + dates.month - 1 + days / dates.days_in_month)

    def index(self, positions: Floats) -> pd.Index:
        """Positions as the user's values. Monthly positions must be whole."""
        name = self.expression.name
        if not self.dated:
            # Steps of 0.1 should come back as 0.3, so that a user can look a row up.
            values = np.array([float(f"{position:.14g}") for position in positions])
            whole = np.all(values == np.round(values)) and np.all(np.abs(values) < 2**53)
            return pd.Index(values.astype(int) if whole else values, name=name)
        if self.day_of_month is None:
            return pd.Index(np.round(positions * 86400).astype(np.int64).astype("datetime64[s]"), name=name)
        months = pd.DatetimeIndex(np.round(positions).astype(np.int64).astype("datetime64[M]"))
        days = np.minimum(self.day_of_month, months.days_in_month) - 1
        return pd.Index(months + pd.to_timedelta(days, unit="D"), name=name)

    def show(self, position: float) -> str:
        value = self.index(np.array([position]))[0]
        return str(value).removesuffix(" 00:00:00") if self.dated else f"{value:.6g}"


def make_axis(expression: Expression, data: pd.DataFrame, *, calendar: bool = False) -> Axis:
    if not pd.api.types.is_datetime64_any_dtype(expression.values(data)):
        return Axis(expression, dated=False)
    dates = _dates(expression, data).unique()
    day = _MONTH_END if dates.is_month_end.all() else int(dates.day.max())
    monthly = np.all(dates.day == np.minimum(day, dates.days_in_month)) and dates.normalize().is_unique
    return Axis(expression, True, day if calendar and monthly else None)


def _dates(expression: Expression, data: pd.DataFrame) -> pd.DatetimeIndex:
    values = expression.values(data)
    if not pd.api.types.is_datetime64_any_dtype(values):
        raise DataError(f"{expression.text} must hold dates, as it did in the fit.")
    return pd.DatetimeIndex(values)
