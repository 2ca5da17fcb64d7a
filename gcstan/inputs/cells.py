"""Split delimited text or a worksheet into a grid of text cells."""

import csv
import io
import re
import warnings
import zipfile
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gcstan.errors import DataError, GcstanWarning, some
from gcstan.inputs.files import check_size, decode
from gcstan.inputs.spelling import NUMBERS, spell

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
# In order of preference: commas also occur inside the numbers and names of the other kinds of file.
SEPARATORS = "\t;|,"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Cells:
    """The rows that are not blank, stripped and indexed by line number.

    ``fields`` counts the fields of each line before it was padded. A worksheet has no ``separator``,
    and may fix the ``decimal`` mark.
    """

    grid: pd.DataFrame
    fields: pd.Series
    separator: str | None
    decimal: str | None = None

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"


def read_cells(
    content: bytes,
    path: Path,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Cells:
    if content.startswith(WORKBOOK_SIGNATURES):
        return _tidy(_as_text(_worksheet(content, path, sheet), decimal), path)
    return split_text(decode(content, path, encoding), path)


def split_text(text: str, path: Path) -> Cells:
    check_shape(path, text.count("\n") - 1, 0)
    try:
        return _tidy(_delimited(text, path), path)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise DataError(f"{path.name} is not a table, or has an unclosed quote: {error}.") from None


def check_shape(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise DataError(f"{path.name} is beyond the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns.")


def _tidy(cells: Cells, path: Path) -> Cells:
    grid = pd.DataFrame({place: column.str.strip() for place, column in cells.grid.items()})
    filled = (grid != "").any(axis=1)
    if not filled.any():
        raise DataError(f"{path.name} is empty.")
    return replace(cells, grid=grid[filled], fields=cells.fields[filled])


def _widths(text: str, separator: str) -> list[int]:
    """The number of fields in each of the first records that are not blank."""
    rows = csv.reader(io.StringIO(text[:1_000_000]), delimiter=separator, skipinitialspace=True)
    return list(islice((len(row) for row in rows if "".join(row).strip()), 100))


def _longest_run(widths: list[int]) -> tuple[int, int]:
    """The length and width of the longest stretch of records with equally many fields, two or more."""
    return max(((len(list(run)), width) for width, run in groupby(widths) if width > 1), default=(0, 1))


def _separator(text: str) -> str:
    widths = {separator: _widths(text, separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=lambda separator: _longest_run(widths[separator])[0])
    if sum(width > 1 for width in widths[best]) * 2 > len(widths[best]):
        return best
    # Spaces separate only where they split the first line too: one column of names has spaces as well.
    spaced = _widths(re.sub(r"(?m) +$", "", text[:1_000_000]), " ")
    if _longest_run(spaced)[0] * 2 >= len(spaced) > 0 and spaced[0] > 1:
        return " "
    return best if _longest_run(widths[best])[0] else ","


def _delimited(text: str, path: Path) -> Cells:
    if declared := re.match(r'"?sep=(.)"?\n', text):
        text, separator = text[declared.end() - 1 :], declared[1]
    else:
        separator = _separator(text)
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif f'{separator} "' in text and not _opens_quotes_directly(text, separator):
        text = re.sub(rf'({re.escape(separator)}) +"', r'\1"', text)
    width = _longest_run(_widths(text, separator))[1]
    check_shape(path, 0, width)

    grid, ragged = _parse(text, separator, width)
    fields = pd.Series(width, grid.index)
    if ragged:
        widest = max(1, *map(len, ragged.values()))
        check_shape(path, 0, widest)
        padded = [row + [""] * (widest - len(row)) for row in ragged.values()]
        others = pd.DataFrame(padded, index=list(ragged), dtype="str")
        grid = pd.concat([grid, others]).sort_index().fillna("").astype("str")
        fields = pd.concat([fields, pd.Series([len(row) for row in ragged.values()], others.index)])
    fields = fields.sort_index()
    if '"' in text and text.count("\n") >= len(grid) + text.endswith("\n"):
        grid.index = fields.index = _lines_after_breaks(grid, separator, path)
    return Cells(grid, fields, separator)


def _opens_quotes_directly(text: str, separator: str) -> bool:
    """Whether `, "` is the end of a quoted text, rather than a space before the start of one."""
    return (
        re.search(rf'(?m)(^|{re.escape(separator)})"[^"]*{re.escape(separator)} "', text[:100_000])
        is not None
    )


def _parse(text: str, separator: str, width: int) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """The records of the usual width, and the others, by record number."""
    unusual: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        unusual[row.number] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader((text if text.endswith("\n") else text + "\n").encode()),
        # Arrow numbers the records only when it reads on one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    grid = table.to_pandas().set_axis(range(width), axis=1)
    grid.index = np.delete(np.arange(1, len(grid) + len(unusual) + 1), np.fromiter(unusual, int) - 1)
    return grid, {
        number: next(csv.reader([record], delimiter=separator)) for number, record in unusual.items()
    }


def _lines_after_breaks(grid: pd.DataFrame, separator: str, path: Path) -> pd.Index:
    """Line numbers of records when cells hold line breaks. A cell that holds whole rows is a stray quote."""
    breaks = sum(column.str.count("\n") for _, column in grid.items())
    lines = grid.index + np.cumsum(breaks) - breaks
    whole_row = rf"\n(?:[^\n]*{re.escape(separator)}){{{min(grid.shape[1] - 1, 100)}}}[^\n]*\n"
    for _, column in grid.items():
        swallowed = column.str.contains(whole_row)
        if swallowed.any():
            raise DataError(f"A quote on line {lines[swallowed].iloc[0]} of {path.name} is not closed.")
    return pd.Index(lines)


def _worksheet(content: bytes, path: Path, sheet: str | None) -> list[list[Any]]:
    import python_calamine as calamine

    try:
        if content.startswith(b"PK"):
            check_size(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{path.name} has no sheet {sheet!r}. It has {some(book.sheet_names, 20)}.")
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = [sheet] if sheet is not None else visible
        pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path.name} as a workbook: {error}.") from None
    # A sheet of notes often comes before the table.
    used = sorted((page for page in pages if page.height), key=lambda page: min(page.height, page.width) < 2)
    if not used:
        raise DataError(f"{path.name} is empty.")
    if len(used) > 1:
        warnings.warn(
            f"{path.name} has the sheets {some(names)}; {used[0].name!r} was read. "
            "Choose with sheet= (--sheet).",
            GcstanWarning,
            stacklevel=2,
        )
    return used[0].to_python(skip_empty_area=False)


def _as_text(rows: list[list[Any]], decimal: str | None) -> Cells:
    """Write a worksheet's stored numbers with the same mark as the numbers typed as text beside them."""
    typed = {cell for row in rows for cell in row if isinstance(cell, str) and "," in cell}
    if any(re.fullmatch(NUMBERS[","], cell) and not re.fullmatch(NUMBERS["."], cell) for cell in typed):
        decimal = decimal or ","
    mark = decimal or "."
    text = [[spell(c).replace(".", mark) if isinstance(c, float) else spell(c) for c in row] for row in rows]
    grid = pd.DataFrame(text, index=range(1, len(rows) + 1), dtype="str")
    return Cells(grid, pd.Series(grid.shape[1], grid.index), None, decimal)
