"""Results go to standard output, and everything else to standard error."""

import datetime
import json
import math
import re
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Where a spreadsheet would find a formula. Many split a line at semicolons or tabs, whatever the file uses.
# A negative number is not run, nor is a sign alone.
_SPREADSHEET_FORMULA = re.compile(
    r"""(?: \A | (?<=[;\t\r\n]) )
        (?! -(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? \Z )
        (?= [\s"]* [-+=@－＋＝＠] . )""",
    re.DOTALL | re.VERBOSE,
)


def note(text: object) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def show(text: object) -> None:
    print(_printable(text), flush=True)


def print_table(table: "pd.DataFrame | pd.Series", form: str) -> None:
    """Print what the library returned, index first: rounded for reading, or in full as CSV or JSON."""
    frame = table.to_frame(table.name or "value") if table.ndim == 1 else table
    if frame.columns.name:
        note(f"Note: {frame.columns.name}.")
        frame = frame.rename_axis(columns=None)
    if form == "csv":
        _inert(frame).to_csv(sys.stdout, lineterminator="\n")
    elif form == "json":
        content = (
            {str(key): _plain(value) for key, value in table.items()} if table.ndim == 1 else _records(frame)
        )
        print(json.dumps(content, indent=1, allow_nan=False))
    else:
        show(frame.to_string(float_format=_rounded, na_rep="", sparsify=False))
    sys.stdout.flush()


def _printable(text: object) -> str:
    """Names from a file must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def _rounded(number: float) -> str:
    if 100 <= abs(number) < 1e12:
        return f"{number:.0f}" if number == round(number) else f"{number:.1f}"
    return f"{number:.4g}"


def _inert(frame: "pd.DataFrame") -> "pd.DataFrame":
    def as_text(value: Any) -> Any:
        return _SPREADSHEET_FORMULA.sub("'", value) if isinstance(value, str) else value

    safe = frame.copy()
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OU":
            safe.isetitem(place, column.astype(object).map(as_text))
    if frame.index.dtype.kind in "OU":
        safe = safe.rename(index=as_text)
    return safe.rename(columns=as_text).rename_axis([as_text(name) for name in frame.index.names])


def _records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    keys = [f"index:{name}" if name in frame else str(name or "index") for name in frame.index.names]
    keys += map(str, frame.columns)
    rows = frame.reset_index(allow_duplicates=True).itertuples(index=False, name=None)
    return [dict(zip(keys, map(_plain, row), strict=True)) for row in rows]


def _plain(value: Any) -> Any:
    """A value that JSON can hold. It has no NaN and no infinity."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(value, "item"):
        return _plain(value.item())
    return value if isinstance(value, int | str | None) else str(value)
