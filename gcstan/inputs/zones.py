"""Time zones: finding the one that a file's offsets show, and bringing new times into a fitted one."""

import datetime
import zoneinfo

import pandas as pd

from gcstan.inputs.origin import warn


def with_zone(local: pd.Series, written: pd.Series) -> pd.Series:
    """Clock times, each with an offset such as +01:00 or Z. A time without one becomes NaT."""
    starts = pd.to_datetime("1970-01-01 0:00 " + written, format="mixed", errors="coerce", utc=True)
    offsets = (pd.Timestamp("1970-01-01", tz="UTC") - starts).dt.as_unit("us")
    moments = (local - offsets).dt.tz_localize("UTC")
    known = pd.DataFrame({"moment": moments, "local": local}).dropna()
    sample = known[:: len(known) // 100 + 1]
    # Offsets that change with the seasons belong to a zone, and any that gives the written times will do.
    zones: list[datetime.tzinfo | str] = [datetime.timezone(offset) for offset in offsets.dropna().iloc[:1]]
    for zone in zones + sorted(zoneinfo.available_timezones()):
        if all(_clock(rows["moment"], zone).equals(rows["local"]) for rows in (sample, known)):
            return moments.dt.tz_convert(zone)
    warn(f"The offsets in column {local.name!r} fit no one time zone, so its dates and hours are UTC's.")
    return moments


def in_zone_of(fitted: pd.Series, new: pd.Series) -> pd.Series:
    """New times as the fitted column would hold them. Times without a zone are local."""
    if fitted.dt.tz is not None and new.dt.tz is not None:
        return new.dt.tz_convert(fitted.dt.tz)
    if fitted.dt.tz is not None:
        # An hour that the clocks repeat is the first of the two, and one that they skip is the next.
        return new.dt.tz_localize(fitted.dt.tz, ambiguous=[True] * len(new), nonexistent="shift_forward")
    if new.dt.tz is None:
        return new
    local = new.dt.tz_localize(None)
    # Among fitted dates, a midnight is its own date.
    timed = (local > local.dt.normalize()) | ((fitted > fitted.dt.normalize()).any() & new.notna())
    if timed.any() and str(new.dt.tz) != "UTC":
        warn(f"Column {new.name!r} was fitted without a time zone, so the new times were taken in UTC.")
    return local.mask(timed, _clock(new, datetime.UTC))


def _clock(moments: pd.Series, zone: datetime.tzinfo | str) -> pd.Series:
    return moments.dt.tz_convert(zone).dt.tz_localize(None)
