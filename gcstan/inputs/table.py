"""Read a table from a DataFrame or a file. Its columns are checked later, and only if the model uses them."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gcstan.arrays import Floats
from gcstan.errors import DataError
from gcstan.inputs.cells import check_shape, read_cells
from gcstan.inputs.columns import dates, labels, numbers, require_column, settled, truth_values, typed
from gcstan.inputs.files import read_bytes
from gcstan.inputs.layout import find_table
from gcstan.inputs.origin import Origin, file_origin, origin_of, where
from gcstan.inputs.spelling import DASHES, clean_name, number_readings

__all__ = [
    "TableFile",
    "TableSource",
    "dates",
    "labels",
    "numbers",
    "read_table",
    "require_column",
    "typed",
    "where",
]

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
    """Read a DataFrame, or a CSV, TSV, Excel or Parquet file.

    Columns that plainly hold numbers become numbers. The others stay text, as written.

    Args:
        text: Columns of ids, which stay text even if they hold numbers.
        encoding: Needed only if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: "." or ",", where the file leaves open what 1,234 or 1.234 means.
        dates: "dmy" or "mdy", where it leaves open what 01/02/2024 means.
        sheet: The name of a workbook's sheet; by default the first that holds a table.
    """
    if isinstance(source, TableFile):
        return read_table(
            source.path,
            text=text,
            encoding=encoding or source.encoding,
            decimal=decimal or source.decimal,
            dates=dates or source.dates,
            sheet=sheet or source.sheet,
        )
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    if dates not in (None, "dmy", "mdy"):
        raise DataError(f"dates must be 'dmy' or 'mdy', not {dates!r}.")

    if isinstance(source, str | os.PathLike):
        ids = {clean_name(name) for name in ([text] if isinstance(text, str) else text)}
        data = _read_file(Path(source).expanduser(), ids, encoding, decimal, sheet)
    else:
        data = _as_frame(source)
    data = data.set_axis([clean_name(name) for name in data.columns], axis=1)
    if len(data) == 0:
        raise DataError("The table has no rows.")
    origin = origin_of(data).copy()
    if decimal:
        origin["decimal"] = decimal
    if dates:
        origin["dates"] = dates
    data.attrs = {"gcstan": origin} if origin else {}
    return data


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return pd.DataFrame(source) if "gcstan" not in source.attrs else source
    try:
        if isinstance(source, dict):
            return pd.DataFrame(source)
        if hasattr(source, "__arrow_c_stream__"):
            return pa.table(source).to_pandas()
    except (ValueError, TypeError) as error:
        raise DataError(f"The data do not form a table: {error}.") from None
    raise DataError(f"The data must be a DataFrame or the path of a file, not a {type(source).__name__}.")


def _read_file(
    path: Path, ids: set[str], encoding: str | None, decimal: str | None, sheet: str | None
) -> pd.DataFrame:
    content = read_bytes(path)
    if content.startswith(b"PAR1\x15"):
        return read_parquet(content, path)
    cells = read_cells(content, path, encoding=encoding, sheet=sheet, decimal=decimal)
    body = find_table(cells, path)
    origin: Origin = file_origin(path.name, cells.unit, body.index.to_numpy())
    columns = [column for _, column in body.reset_index(drop=True).items()]
    readings = {
        place: number_readings(column)
        for place, column in enumerate(columns)
        if clean_name(column.name) not in ids
    }
    if decimal := decimal or cells.decimal or _decimal_mark(list(readings.values()), cells.separator):
        origin["decimal"] = decimal
    for place, found in readings.items():
        columns[place] = _converted(columns[place], settled(found, columns[place], decimal))
    data = pd.concat(columns, axis=1)
    data.attrs["gcstan"] = origin
    return data


def read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
        data = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path.name} as Parquet: {error}") from None
    # pandas stores its index as a column, and other programs show it as one.
    named = [name for name in data.index.names if name is not None and name not in data.columns]
    return data.reset_index(named) if named else data


def _decimal_mark(readings: list[dict[str, Floats]], separator: str | None) -> str | None:
    """The mark that the file's clear columns agree on, as far as it tells anything about the others."""
    shown = {mark for found in readings if len(found) == 1 for mark in found}
    if separator is None:
        return None
    if shown == {"."}:
        return "."
    if separator == ",":
        return None
    if shown == {","}:
        return ","
    return "?" if shown or separator == ";" else None


def _converted(text: pd.Series, values: Floats | None) -> pd.Series:
    if values is None:
        truth = truth_values(text)
        return text if truth is None else truth
    missing = np.isnan(values)
    whole = np.all(missing | (values == np.trunc(values)))
    # Padded or very long codes would not survive as numbers, and a dash is reported when its column is used.
    if (whole and text.str.fullmatch("0[0-9]+|[0-9]{16,}").any()) or text[missing].isin(DASHES).any():
        return text
    exact = whole and np.all(np.abs(values) < 2**53)
    return pd.Series(values.astype(np.int64) if exact else values, name=text.name)
