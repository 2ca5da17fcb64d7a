"""The ways in which people write numbers, dates, ids and missing values.

A *reading* is what a column of text means under one convention. Where two conventions give different
readings, the caller has to choose or refuse.
"""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from gcstan.arrays import Floats, Mask
from gcstan.errors import DataError

DASHES = ("-", "--", "–", "—")
# What programs write for a missing value. Among labels, these may also be codes.
MISSING_CODES = ("na", "n/a", "#n/a", "nan", "null", "<na>")
MISSING = frozenset({"", ".", "..", "?", "n.a.", "nat", "none", "missing", "\\n", *MISSING_CODES, *DASHES})


def _number_pattern(mark: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = f"(?:{NUMBERS['.']}|{NUMBERS[',']})"
AMOUNT = rf"(?:[$€£] ?)?{NUMBER}(?: ?[%$€£])?"

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+][0-9:]{2,5}))?"
_DAY = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}"
    r"|[0-9]{1,2}[- ]?[A-Za-z]{3,9}[- ]?(?:[0-9]{2}){1,2}|[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4}"
)
DATE = rf"(?:{_DAY})(?:[T ]{_CLOCK})?"
_CLEAR_FORMATS = (
    *("%Y-%m-%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%b-%d-%Y", "%B-%d-%Y", "%b-%Y", "%B-%Y"),
    *("%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%d%b%Y"),
)
_ORDERED_FORMATS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y")}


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


def plain_digits(text: pd.Series) -> pd.Series:
    """Replace typographic minus signs, no-break spaces and full-width digits."""
    if (text.str.isascii() | text.isna()).all():
        return text
    forms = {0x2212: "-", 0x2013: "-", 0xA0: " ", 0x202F: " ", 0x2009: " "}
    return text.str.translate(forms | {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)})


def number_readings(text: pd.Series) -> dict[str, Floats]:
    """The column under each decimal mark that reads all of it. Without any mark, both share one array."""
    # The first rows rule out most columns, and one of the marks for the rest.
    head = _present(text.iloc[:100])
    marks = [mark for mark, pattern in NUMBERS.items() if head.str.fullmatch(pattern, na=True).all()]
    if not marks:
        return {}
    present = _present(text)
    # Arrow reads plain numbers several times faster than the patterns can check them.
    with suppress(pa.ArrowInvalid):
        _floats(head)
        values = _floats(present)
        if "," not in marks:
            return {".": values}
        if not present.str.contains(".", regex=False).any():
            return dict.fromkeys(NUMBERS, values)
    if not present.str.contains("[.,]").any() and present.str.fullmatch(NUMBER, na=True).all():
        return dict.fromkeys(NUMBERS, _floats(_ungrouped(present, ".")))
    return {
        mark: _floats(_ungrouped(present, mark))
        for mark in marks
        if present.str.fullmatch(NUMBERS[mark], na=True).all()
    }


def _present(text: pd.Series) -> pd.Series:
    missing = is_missing(text)
    return plain_digits(text.mask(missing) if missing.any() else text)


def _ungrouped(text: pd.Series, mark: str) -> pd.Series:
    return text.str.replace("[, '’]" if mark == "." else "[. '’]", "", regex=True).str.replace(",", ".")


def _floats(text: pd.Series) -> Floats:
    return np.array(pa.array(text).cast(pa.float64()), dtype=float)


def are_months(text: pd.Series) -> bool:
    """Whether these are months such as 2024-03, and not seasons such as 2010-11 and 2011-12."""
    if not text.str.fullmatch("[12][0-9]{3}-(?:0[1-9]|1[0-2])").all():
        return False
    return any(int(month[5:]) != (int(month[:4]) + 1) % 100 for month in text)


def date_readings(text: pd.Series) -> dict[str, pd.Series]:
    """The column with the day first and with the month first; NaT where a cell is no such date."""
    codes, distinct = pd.factorize(text)
    parts = pd.Series(distinct).str.extract(rf"(?s)^(.*?)(?:[T ]({_CLOCK}))?$")
    # 24-01-31 may start with the year or end with it.
    days = parts[0].mask(parts[0].str.fullmatch(r"[0-9]{2}-[0-9]{2}-[0-9]{2}"))
    days = days.str.replace(r"[/, ]+", "-", regex=True)
    clocks = parts[1].fillna("0:00")
    # Midnights stay on their own dates, whatever the time zone; other times are compared in UTC.
    if clocks.str.fullmatch(r"0?0:00(?::00(?:\.0+)?)?(?: ?[-+ZU].*)?").all():
        clocks[:] = "0:00"
    moments = pd.to_datetime("2000-01-01 " + clocks, format="mixed", utc=True, errors="coerce")
    times = moments - pd.Timestamp("2000-01-01", tz="UTC")
    readings = {}
    for order, formats in _ORDERED_FORMATS.items():
        found = pd.Series(pd.NaT, days.index, dtype="datetime64[us]")
        for form in (*_CLEAR_FORMATS, *formats):
            found = found.fillna(pd.to_datetime(days[found.isna()], format=form, errors="coerce"))
        # A year written as 50 to 68 would land in this century, where nobody has data yet.
        found = found.mask((found.dt.year >= 2050) & ~days.str.contains("[0-9]{4}"))
        readings[order] = pd.Series((found + times).to_numpy()[codes], text.index, name=text.name)
    return readings
