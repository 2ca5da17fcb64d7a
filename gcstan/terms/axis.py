"""Numbers or dates as positions on a line."""

import numpy as np
import pandas as pd
import pyarrow as pa

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.expressions.expression import Expression
from gcstan.record import Record

# As a day of the month, this stands for the last.
_MONTH_END = 31


class Axis(Record):
    """Dates count days from 1970, or calendar months if they all fall on ``day_of_month``.

    In a ``zone`` they follow its clock, or else count the time ``elapsed``, as an hourly series must.
    """

    expression: Expression
    dated: bool
    day_of_month: int | None = None
    zone: str | None = None
    elapsed: bool = False

    def positions(self, data: pd.DataFrame) -> Floats:
        if self.elapsed:
            return _seconds(_dates(self.expression, data).tz_convert(None)) / 86400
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
            dates = pd.DatetimeIndex(np.round(positions * 86400).astype(np.int64).astype("datetime64[s]"))
        else:
            months = pd.DatetimeIndex(np.round(positions).astype(np.int64).astype("datetime64[M]"))
            dates = months + pd.to_timedelta(
                np.minimum(self.day_of_month, months.days_in_month) - 1, unit="D"
            )
        if self.elapsed:
            return dates.tz_localize("UTC").tz_convert(self.zone).rename(name)
        return dates.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward").rename(name)

    def show(self, position: float) -> str:
        value = self.index(np.array([position]))[0]
        return str(value.tz_localize(None)).removesuffix(" 00:00:00") if self.dated else f"{value:.6g}"


def make_axis(expression: Expression, data: pd.DataFrame, *, calendar: bool = False) -> Axis:
    """With ``calendar``, the axis is the one on which the times take the longest even steps."""
    if not pd.api.types.is_datetime64_any_dtype(expression.values(data)):
        return Axis(expression, dated=False)
    moments = _dates(expression, data).unique()
    dates, zone = moments.tz_localize(None), pa.array(moments[:1]).type.tz
    day = _MONTH_END if dates.is_month_end.all() else int(dates.day.max())
    monthly = np.all(dates.day == np.minimum(day, dates.days_in_month)) and dates.normalize().is_unique
    if calendar and zone and not monthly:
        by_clock, in_utc = _common_step(dates), _common_step(moments.tz_convert(None))
        return Axis(expression, True, None, zone, elapsed=in_utc > by_clock or in_utc == by_clock < 86400)
    return Axis(expression, True, day if calendar and monthly else None, zone)


def _seconds(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray((dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(seconds=1), dtype=float)


def _common_step(dates: pd.DatetimeIndex) -> int:
    return int(np.gcd.reduce(np.diff(np.round(_seconds(dates)).astype(np.int64))))


def _dates(expression: Expression, data: pd.DataFrame) -> pd.DatetimeIndex:
    values = expression.values(data)
    if not pd.api.types.is_datetime64_any_dtype(values):
        raise DataError(f"{expression.text} must hold dates, as it did in the fit.")
    return pd.DatetimeIndex(values)
