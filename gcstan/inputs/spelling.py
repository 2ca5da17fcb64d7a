"""The ways in which people write numbers, dates, ids and missing values."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError
from gcstan.inputs.zones import with_zone

DASHES = ("-", "--", "–", "—")
# What programs write for a missing value. Among labels, these may also be codes.
MISSING_CODES = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".", "..", "?", "n.a.", "\\n", *DASHES)
MISSING = frozenset({"", "nat", "none", "missing", *MISSING_CODES})


def _number_pattern(mark: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = f"(?:{NUMBERS['.']}|{NUMBERS[',']})"
AMOUNT = rf"\(?(?:[$€£] ?)?{NUMBER}(?: ?[%$€£])?\)?|[0-9]+[.,][0-9]+-"
TOTAL = r"(?i:(?:grand |sub-?)?total(?:s|es?| geral| general)?|totaal|sum|summe|suma|somme|(?:ins)?gesamt):?"

_YEAR = "[12][0-9]{3}"
_NAME = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_DAY = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}"
    r"|[0-9]{1,2}[- ]?[A-Za-z]{3,9}[- ]?(?:[0-9]{2}){1,2}|[A-Za-z]{3,9}[- ][0-9]{1,2},?[- ][0-9]{4}"
    rf"|{_YEAR}(?:[-/]|[- ]?[Mm])(?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}"
    rf"|{_NAME}[-/. ]*{_YEAR}|{_YEAR}[-/ ]?{_NAME}|{_YEAR}[-/ ]?[Qq][1-4]|[Qq][1-4][-/ ]?{_YEAR}"
)
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?"
_TIME = rf"(?:[T ]({_CLOCK}) ?(Z|UTC|[-+][0-9:]{{2,5}})?)?"
DATE = rf"(?:{_DAY}){_TIME}"


def spell(value: object) -> str:
    """One value as text, the same whichever type it was stored in."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", spell(name)).strip()


def spell_ids(values: Iterable[object]) -> list[str]:
    """Ids as text. Whole numbers lose what a float column added: pandas writes 7.0, and R 1e+05."""
    if isinstance(values, pd.Index) and values.dtype == np.int64:
        return list(map(str, values.tolist()))
    written = [clean_name(value) for value in values]
    floated = re.compile(r"-?(0|[1-9][0-9]*)\.0+|[1-9](\.[0-9]+)?e\+[01][0-9]")
    plain = [str(int(Decimal(text))) if floated.fullmatch(text) else text for text in written]
    # Among decimal codes, 250 and 250.0 are two things.
    if any("." in text for text in plain) and len(set(plain)) < len(set(written)):
        first = dict(zip(plain, written, strict=True))
        one, other = next((a, first[b]) for a, b in zip(written, plain, strict=True) if a != first[b])
        raise DataError(f"The ids {one!r} and {other!r} are the same number. Put a letter before such codes.")
    return plain


def is_missing(text: pd.Series) -> Mask:
    return np.asarray(text.str.lower().isin(MISSING))


def truth_values(text: pd.Series) -> pd.Series | None:
    both = all(word.lower() in ("true", "false") for word in text)
    return text.str.lower() == "true" if both else None


def plain_digits(text: pd.Series) -> pd.Series:
    """Replace typographic minus signs, no-break spaces and full-width digits."""
    forms = {0x2212: "-", 0x2013: "-", 0xA0: " ", 0x202F: " ", 0x2009: " "}
    wide = {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)}
    return text if text.str.isascii().all() else text.str.translate(forms | wide)


def read_numbers(text: pd.Series, mark: str) -> Floats:
    """NaN where a cell is no number with this decimal mark."""
    digits = plain_digits(text)
    digits = digits.where(digits.str.fullmatch(NUMBERS[mark]))
    bare = digits.str.replace(rf"[^\w{mark}+-]", "", regex=True).str.replace(",", ".")
    return np.array(pa.array(bare).cast(pa.float64()), dtype=float)


def number_readings(text: pd.Series) -> dict[str, Floats]:
    """The column under each decimal mark that reads all of it."""
    codes, distinct = pd.factorize(text)
    missing = is_missing(distinct)
    readings = {mark: read_numbers(pd.Series(distinct), mark) for mark in NUMBERS}
    return {mark: values[codes] for mark, values in readings.items() if (np.isnan(values) == missing).all()}


def settled(readings: dict[str, Floats], text: pd.Series, decimal: str | None) -> Floats | None:
    """The reading that the values or ``decimal`` decide on. With "?", even 1.234 may be a thousand."""
    if len(readings) == 2 and not np.array_equal(readings["."], readings[","], equal_nan=True):
        return readings.get(decimal or ("?" if text.str.contains(",").any() else "."))
    return next(iter(readings.values()), None)


def are_seasons(text: pd.Series) -> bool:
    """Whether these are seasons such as 2010-11 and 2011-12, rather than months."""
    return all(re.fullmatch(rf"{_YEAR}[-/]\d\d", s) and (int(s[:4]) + 1) % 100 == int(s[5:]) for s in text)


def _spelt_out(day: str, order: str) -> str:
    """A date in a form that leaves pandas nothing to guess, or else an empty text."""
    # 24-01-31 may start with the year or end with it, and a year of 50 to 68 may be in either century.
    if not re.fullmatch(rf"(?!\d\d-\d\d-\d\d$|.*\D(?:5\d|6[0-8])$)(?:{_DAY}|{_YEAR}(?:\d\d){{1,2}})", day):
        return ""
    if not re.search(r"\d{4}", day):
        day = f"{day[:-2]}{19 if day[-2:] > '50' else 20}{day[-2:]}"
    if quarter := re.search(r"[Qq]([1-4])", day):
        return f"{day.replace(quarter[0], '').strip('-/ ')}-{3 * int(quarter[1]) - 2}"
    day = re.sub(r"^(\d{4})(?:[- ]?[Mm]|(?=\d\d$))(\d+)$", r"\1-\2", day)
    year_first = r"\3-\2-\1" if order == "dmy" or "." in day else r"\3-\1-\2"
    return re.sub(r"^(\d\d?)\D(\d\d?)\D(\d{4})$", year_first, day)


def read_dates(text: pd.Series, order: str) -> pd.Series:
    """With the day or the month first, as ``order`` says; NaT where a cell is no such date."""
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    days, clocks, offsets = (part for _, part in distinct.str.extract(rf"(?s)^(.*?){_TIME}$").items())
    days = days.map({day: _spelt_out(day, order) for day in days.unique()})
    parts = days, "1970-01-01 " + clocks.fillna("")
    day, time = (pd.to_datetime(part, format="mixed", errors="coerce").dt.as_unit("us") for part in parts)
    local = (day + (time - pd.Timestamp("1970-01-01"))).rename(text.name)
    return (with_zone(local, offsets) if offsets.notna().any() else local).take(codes).set_axis(text.index)
