"""Find the table in a grid of cells: its header, and what stands above, below and among its rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan.arrays import Mask
from gcstan.errors import DataError, some
from gcstan.inputs.cells import Cells
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import MISSING, NUMBER, TOTAL, read_numbers

NOTE = r"(?i:(?:sources?|notes?|fontes?|notas?|fuentes?|quellen?) ?:|---$|```$)"


def find_table(cells: Cells, path: Path) -> pd.DataFrame:
    """The data rows under their column names, as text, still indexed by line number."""
    top = _header_position(cells.grid.iloc[:50])
    header, width = list(cells.grid.iloc[top]), int(cells.fields.iloc[top])
    if all(re.fullmatch(NUMBER, name) for name in header if name):
        raise DataError(f"{path.name} has no header. Put the names of the columns in its first row.")
    body = cells.grid.iloc[top + 1 :]
    if _reach(header) > 1 and (notes := _note_starts(body.iloc[-500:], cells.fields.iloc[-500:])).size:
        warn(f"Left out the note that starts on {cells.unit} {notes[0]} of {path.name}.")
        body = body[body.index < notes[0]]
    if body.empty:
        raise DataError(f"{path.name} has a header but no rows.")
    # R's write.table gives the row names no place in the header. An unquoted comma would look the same.
    if cells.separator and width in body and (body[width] != "").all() and body[0].is_unique:
        counted = (body[0] == np.arange(1, len(body) + 1).astype(str)).all()
        if counted or cells.separator != ",":
            header, width = ["", *header[:width]], width + 1
        if not counted and cells.separator != ",":
            warn(f"The header of {path.name} is one name short. The first column was read as R's row names.")
    fields, named = cells.fields.iloc[top + 1 :].iloc[: len(body)], _reach(header)
    if (wrong := (fields < named) | (body.iloc[:, width:] != "").any(axis=1)).any():
        line = wrong.idxmax()
        fix = "Quote values that hold the separator" if fields[line] > named else "Complete or remove it"
        raise DataError(
            f"Line {line} of {path.name}, which starts with {body.at[line, 0][:40]!r}, has {fields[line]} "
            f"field{'s' * int(fields[line] != 1)} where the header has {named}. {fix}."
        )
    kept = [column for column, name in enumerate(header) if name or (body[column] != "").any()]
    body = body[kept].set_axis([header[column] or f"Unnamed: {column}" for column in kept], axis=1)
    return _without_totals(body, cells.unit, path)


def _reach(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _header_position(top: pd.DataFrame) -> int:
    """The row with the most words, down to the first full row that holds a number."""
    numbers = top.stack().str.fullmatch(NUMBER).groupby(level=0).sum().to_numpy()
    words = (~top.stack().str.lower().isin(MISSING)).groupby(level=0).sum().to_numpy() - numbers
    reach = np.array([_reach(row) for row in top.to_numpy()])
    usual = pd.Series(reach[numbers > 0] if numbers.any() else reach).mode().max()
    first_data = np.argmax((numbers > 0) & (reach >= usual)) if numbers.any() else len(top) - 1
    after_gap = (np.diff(top.index, prepend=top.index[0]) > 1) & (numbers == 0) & numbers.any()
    merits = list(zip(np.minimum(words, usual), np.minimum(reach, usual), after_gap, strict=True))
    return merits.index(max(merits[: first_data + 1]))


def _note_starts(tail: pd.DataFrame, fields: pd.Series) -> pd.Index:
    """Below the last number: a line that says it is a note, or lone texts that stand apart from the rows."""
    numeric = tail.stack().str.fullmatch(NUMBER).groupby(level=0).any()
    lone = ((tail != "").sum(axis=1) == 1)[::-1].cummin()[::-1]
    apart = (tail.index.to_series().diff() > 1) | (fields[tail.index] == 1)
    return tail.index[~numeric[::-1].cummax()[::-1] & (tail[0].str.match(NOTE) | (lone & apart))]


def _without_totals(body: pd.DataFrame, unit: str, path: Path) -> pd.DataFrame:
    """Leave out a row that is called the total, or all that a column of remarks calls so, if they add up."""
    for _, column in body.items():
        # A column of numbers has no cell that sorts after a letter, and is passed quickly.
        named = column.isin(filter(re.compile(TOTAL).fullmatch, column[column > "A"].unique())).to_numpy()
        if named.any() and (~named).sum() > 1 and (named.sum() == 1 or (column[~named] == "").all()):
            rows = f"{unit} {some(body.index[named])} of {path.name}"
            if any(_adds_up(text, named) for _, text in body.items()):
                warn(f"Left out the totals on {rows}.")
                return body[~named]
            # The Somme is also a French département.
            if (label := column[named].iloc[0]) != "Somme":
                raise DataError(f"{label!r} on {rows} looks like a row of totals. Remove it, or rename it.")
    return body


def _adds_up(text: pd.Series, named: Mask) -> bool:
    """Under either decimal mark. A total also includes what is suppressed in the other rows."""
    values = pd.DataFrame({mark: read_numbers(text, mark) for mark in ".,"})
    total, rest, gaps = values[named].max(), values[~named].sum(), values[~named].isna().any()
    return bool(((rest > 0) & (np.isclose(total, rest, rtol=1e-3) | (gaps & (total > rest)))).any())
