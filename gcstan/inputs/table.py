"""Read a table from a DataFrame or a file. Its columns are checked later, and only if the model uses them."""

import os
from collections.abc import Collection
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.inputs.cells import read_cells
from gcstan.inputs.columns import dates, labels, numbers, require_column, typed
from gcstan.inputs.files import PARQUET, STATISTICAL, read_bytes, read_parquet, read_statistical
from gcstan.inputs.layout import find_table
from gcstan.inputs.origin import origin_of, where
from gcstan.inputs.spelling import DASHES, clean_name, number_readings, settled, truth_values
from gcstan.output import Readers

__all__ = ["dates", "labels", "numbers", "read_table", "require_column", "typed", "where"]

type TableSource = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class TableFile:
    """A path with the options of `read_table`, for when the formula has yet to say which columns are ids."""

    path: str | os.PathLike[str]
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def read_table(
    source: TableSource,
    *,
    text: Collection[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a DataFrame, or a text, Excel, Parquet, Stata, SPSS or SAS file.

    Columns that plainly hold numbers become numbers. The others stay text, as written.

    Args:
        text: Columns of ids, which stay text even if they hold numbers.
        encoding: Needed only if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: "." or ",", where the file leaves open what 1,234 or 1.234 means.
        dates: "dmy" or "mdy", where it leaves open what 01/02/2024 means.
        sheet: The name of a workbook's sheet; by default the first that holds a table.

    >>> gcstan.read_table("examples/data/districts.csv", text=["region"]).head(1)
      region  cases  expected  pollution
    0      1     14     11.91       48.0
    """
    if isinstance(source, TableFile):
        source, encoding, decimal, dates, sheet = astuple(source)
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    if dates not in (None, "dmy", "mdy"):
        raise DataError(f"dates must be 'dmy' or 'mdy', not {dates!r}.")
    if isinstance(source, str | os.PathLike):
        ids = {clean_name(name) for name in ([text] if isinstance(text, str) else text)}
        data = _read_file(Path(source).expanduser(), ids, encoding, decimal, sheet)
        data.attrs["gcstan"] = origin_of(data) | Readers.of(source).origin
    else:
        data = _as_frame(source)
    data = data.set_axis([clean_name(name) for name in data.columns], axis=1)
    if len(data) == 0:
        raise DataError("The table has no rows.")
    options = {"decimal": decimal, "dates": dates}
    origin = origin_of(data) | {name: value for name, value in options.items() if value}
    data.attrs = {"gcstan": origin} if origin else {}
    return data


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return pd.DataFrame(source) if "gcstan" not in source.attrs else source
    try:
        if isinstance(source, dict):
            return pd.DataFrame(source)
        if hasattr(source, "__arrow_c_stream__"):
            return pd.DataFrame.from_arrow(source)
    except (ValueError, TypeError) as error:
        raise DataError(f"The data do not form a table: {error}.") from None
    raise DataError(f"The data must be a DataFrame or the path of a file, not a {type(source).__name__}.")


def _read_file(
    path: Path, ids: set[str], encoding: str | None, decimal: str | None, sheet: str | None
) -> pd.DataFrame:
    content = read_bytes(path)
    if content.startswith(PARQUET):
        return read_parquet(content, path)
    if kind := STATISTICAL.match(content):
        return read_statistical(content, path, str(kind.lastgroup), encoding)
    cells = read_cells(content, path, encoding, sheet, decimal)
    body = find_table(cells, path)
    columns = [column for _, column in body.reset_index(drop=True).items()]
    readings = [{} if clean_name(column.name) in ids else number_readings(column) for column in columns]
    decimal = decimal or _decimal_mark(readings, cells.separator)
    data = pd.concat([_converted(*pair, decimal) for pair in zip(columns, readings, strict=True)], axis=1)
    skipped = " ".join(map(str, np.flatnonzero(np.bincount(body.index) == 0)[1:]))
    data.attrs["gcstan"] = {"file": path.name, "unit": cells.unit, "skipped": skipped, "decimal": decimal}
    return data


def _decimal_mark(readings: list[dict[str, Floats]], separator: str) -> str:
    """The mark that the file's clear columns agree on, as far as it tells anything about the others."""
    shown = {mark for found in readings if len(found) == 1 for mark in found}
    # Between commas a comma shows little, and a workbook's stored numbers show nothing.
    if (separator == "," and shown != {"."}) or (not separator and shown != {","}):
        return ""
    return shown.pop() if len(shown) == 1 else "?" * (bool(shown) or separator == ";")


def _converted(text: pd.Series, readings: dict[str, Floats], decimal: str) -> pd.Series:
    if (values := settled(readings, text, decimal)) is None:
        truth = truth_values(text)
        return text if truth is None else truth
    missing = np.isnan(values)
    whole = np.all(missing | (values == np.trunc(values)))
    # Padded or very long codes would not survive as numbers, and a dash is reported when its column is used.
    codes = whole and text.drop_duplicates().str.fullmatch("0[0-9]+|[0-9]{16,}").any()
    if codes or text[missing].isin(DASHES).any():
        return text
    exact = whole and np.all(np.abs(values) < 2**53)
    return pd.Series(values.astype(np.int64) if exact else values, name=text.name)
