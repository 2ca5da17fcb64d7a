"""Split delimited text or a worksheet into a grid of text cells."""

import csv
import io
import re
import zipfile
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import python_calamine as calamine
from pyarrow import csv as arrow_csv

from gcstan.errors import DataError, some
from gcstan.inputs.doubts import mark_formulas
from gcstan.inputs.files import check_shape, check_size, decode
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import NUMBERS, spell

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Cells(NamedTuple):
    """The rows that are not blank, by line number, and how many ``fields`` each had before it was padded."""

    grid: pd.DataFrame
    fields: pd.Series
    separator: str
    unit: str


def read_cells(
    content: bytes, path: Path, encoding: str | None = None, sheet: str | None = None, mark: str | None = None
) -> Cells:
    if content.startswith(WORKBOOK_SIGNATURES):
        return _cells(_frame(dict(enumerate(_worksheet(content, path, sheet, mark), 1)), path), path, "")
    return split_text(decode(content, path, encoding), path)


def split_text(text: str, path: Path) -> Cells:
    check_shape(path, (breaks := text.count("\n")) - 1, 0)
    declared = re.match(r'"?sep=(.)"?(?=\n)', text)
    text, separator = (text[declared.end() :], declared[1]) if declared else (text, _separator(text))
    mark, padding = re.escape(separator), " " if separator == " " else ' "'
    text = text.replace("\t", " ") if separator == " " else text
    # Arrow takes spaces that align columns for separators, and misses a quote that follows a space.
    if padding in text and (text.startswith(padding) or any(c + padding in text for c in f"{separator} \n")):
        text = re.sub(rf'(?<![^\n{mark}]) *((?:"[^"]*")*)', r"\1", text)
    try:
        raw = _records(text, separator, path)
    except (csv.Error, pa.ArrowInvalid):
        line = next((n for n, line in enumerate(text.split("\n"), 1) if line.count('"') % 2), 1)
        raise DataError(f"A quote on line {line} of {path.name} is not closed, or a cell is huge.") from None
    if len(raw) < breaks + (not text.endswith("\n")):
        raw.index = _lines_after_breaks(raw, separator, path)
    return _cells(raw, path, separator)


def _lines_after_breaks(raw: pd.DataFrame, separator: str, path: Path) -> pd.Index:
    """The line of each record, when cells hold line breaks. One that holds a whole row has swallowed it."""
    breaks = raw.apply(lambda column: column.str.count("\n")).sum(axis=1).astype(int)
    lines = raw.index + breaks.cumsum() - breaks
    widths = raw.count(axis=1).cummax().shift(fill_value=raw.shape[1])
    for record, row in raw[breaks > 1].fillna("").iterrows():
        if any(part.count(separator) >= widths[record] - 1 for part in "".join(row).split("\n")[1:-1]):
            raise DataError(f"A quote on line {lines[record]} of {path.name} is not closed.")
    return pd.Index(lines)


def _separator(text: str) -> str:
    lines = re.findall(r"(?m)^.*\w.*", re.sub(r'"[^"\n]*"|\0', "x", text[:200_000]))[:100]
    sample = "\n".join(lines)
    # Commas may be decimal marks only. Spaces come last, since titles, notes and names have them too.
    marks = "\t;|," if re.search(r"\D,|,\D", sample) else "\t;|"
    spaced = [" " in line.strip() for line in lines]
    last = " " if spaced[:1] == [True] and 2 * sum(spaced) > len(lines) else ","
    candidates = [mark for mark in marks if sum(mark in line for line in lines) > 1] or [last]
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, candidates)
    return (dialect.delimiter or ",") if dialect else candidates[0]


def _records(text: str, separator: str, path: Path) -> pd.DataFrame:
    """Arrow reads the records of the usual width. It sets the others aside, such as titles and notes."""
    # R's write.table puts a backslash before a quote in a text.
    escape = "\\" if separator in " \t" and re.search(r'\\"[^\s"]', text) else None
    split = partial(csv.reader, delimiter=separator, escapechar=escape)
    width = mode([len(row) for row in split(text[:100_000].split("\n")) if row] or [1])
    check_shape(path, 0, width)
    names = [str(place) for place in range(width)]
    aside: dict[int, str] = {}
    table = arrow_csv.read_csv(
        pa.BufferReader((text.removesuffix("\n") + "\n").encode()),
        # Arrow numbers the records only when it reads on one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            escape_char=escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: aside.update({row.number: row.text}) or "skip",
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    others = _frame({number: next(split([row + "\n"])) for number, row in aside.items()}, path)
    numbers = np.delete(np.arange(len(table) + len(others) + 1), [0, *aside])
    return pd.concat([table.to_pandas().rename(columns=int).set_axis(numbers), others]).sort_index()


def _frame(rows: dict[int, list[str]], path: Path) -> pd.DataFrame:
    check_shape(path, len(rows), max(map(len, rows.values()), default=0))
    return pd.DataFrame(dict(enumerate(zip_longest(*rows.values()))), pd.Index(rows, int), dtype="str")


def _cells(raw: pd.DataFrame, path: Path, separator: str) -> Cells:
    grid = raw.apply(lambda column: column.str.strip().fillna(""))
    if not (filled := (grid != "").any(axis=1)).any():
        raise DataError(f"{path.name} is empty.")
    return Cells(grid[filled], raw.count(axis=1)[filled], separator, "line" if separator else "row")


def _worksheet(content: bytes, path: Path, sheet: str | None, decimal: str | None) -> list[list[str]]:
    try:
        if zipped := content.startswith(b"PK"):
            check_size(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{path.name} has no sheet {sheet!r}. It has {some(book.sheet_names, 20)}.")
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = [sheet] if sheet else visible or book.sheet_names
        pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path.name} as a workbook: {error}.") from None
    # A sheet of notes often comes before the table.
    page = max(pages, key=lambda page: min(page.height, page.width, 2))
    if len(names := [page.name for page in pages if page.height]) > 1:
        warn(f"Of the sheets {some(names)} in {path.name}, {page.name!r} was read. See sheet= (--sheet).")
    rows: list[list[Any]] = page.to_python(skip_empty_area=False, preserve_errors=True)
    if zipped:
        mark_formulas(rows, content, book.sheet_names.index(page.name))
    # Stored numbers are written with the same mark as the numbers typed as text beside them.
    typed = {cell for row in rows for cell in row if isinstance(cell, str) and "," in cell}
    commas = any(re.fullmatch(NUMBERS[","], cell) and not re.fullmatch(NUMBERS["."], cell) for cell in typed)
    return [[_as_text(cell, decimal or ".,"[commas]) for cell in row] for row in rows]


def _as_text(cell: object, mark: str) -> str:
    if isinstance(cell, calamine.CellError):
        # Typed as text, #N/A is a way to write a missing value.
        return cell.value.replace("#N/A", "#N/A!")
    return spell(cell).replace(".", mark) if isinstance(cell, float) else spell(cell)
