"""Split delimited text or a worksheet into a grid of text cells."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import python_calamine as calamine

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

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"


def read_cells(
    content: bytes, path: Path, encoding: str | None = None, sheet: str | None = None, mark: str | None = None
) -> Cells:
    if content.startswith(WORKBOOK_SIGNATURES):
        return _cells(enumerate(_worksheet(content, path, sheet, mark), 1), path, "")
    return split_text(decode(content, path, encoding), path)


def split_text(text: str, path: Path) -> Cells:
    check_shape(path, text.count("\n") - 1, 0)
    declared = re.match(r'"?sep=(.)"?(?=\n)', text)
    text, separator = (text[declared.end() :], declared[1]) if declared else (text, _separator(text))
    lines = io.StringIO(text.replace("\t", " ") if separator == " " else text)
    # R's write.table puts a backslash before a quote in a text.
    escape = "\\" if separator in " \t" and re.search(r'\\"[^\s"]', text) else None
    reader = csv.reader(lines, delimiter=separator, escapechar=escape, skipinitialspace=True)
    return _cells(_records(reader, path), path, separator)


def _separator(text: str) -> str:
    import clevercsv

    lines = re.findall(r"(?m)^.*\w.*", re.sub(r'"[^"\n]*"|\0', "x", text[:1_000_000]))[:100]
    sample = "\n".join(lines)
    # Commas may be decimal marks only. Spaces come last, since titles, notes and names have them too.
    marks = "\t;|," if re.search(r"\D,|,\D", sample) else "\t;|"
    shared = [mark for mark in marks if sum(mark in line for line in lines) > 1]
    spaced = [" " in line.strip() for line in lines]
    candidates = shared or [" " if spaced[:1] == [True] and 2 * sum(spaced) > len(lines) else ","]
    dialect = clevercsv.Sniffer().sniff(sample, candidates)
    return (dialect.delimiter or ",") if dialect else candidates[0]


def _records(reader: Any, path: Path) -> Iterator[tuple[int, Sequence[str]]]:
    line, width = 1, 0
    try:
        for row in reader:
            # A cell that holds a whole row has swallowed it.
            inner = "".join(row).split("\n")[1:-1] if reader.line_num > line else ()
            if inner and any(part.count(reader.dialect.delimiter) >= width - 1 for part in inner):
                raise csv.Error
            yield line, tuple(row)
            line, width = reader.line_num + 1, max(width, len(row))
    except csv.Error:
        raise DataError(f"A quote on line {line} of {path.name} is not closed, or a cell is huge.") from None


def _cells(records: Iterable[tuple[int, Sequence[str]]], path: Path, separator: str) -> Cells:
    parts = [pd.DataFrame()]
    # In batches, because Python's strings take ten times the memory of a column's.
    for batch in map(dict, batched(records, 10_000)):
        check_shape(path, 0, max(map(len, batch.values())))
        parts.append(pd.DataFrame(dict(enumerate(zip_longest(*batch.values()))), list(batch), dtype="str"))
    raw = pd.concat(parts)
    grid = raw.astype("str").fillna("").apply(lambda column: column.str.strip())
    if not (filled := (grid != "").any(axis=1)).any():
        raise DataError(f"{path.name} is empty.")
    return Cells(grid[filled], raw.count(axis=1)[filled], separator)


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
