"""Find the table in a grid of cells: its header, and what stands above and below its rows."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs.cells import Cells
from gcstan.inputs.spelling import MISSING, NUMBER, number_readings

TOTAL = re.compile(r"(?i)((grand )?total(s|e|es)?|totaal|sum|summe|suma|somme|(ins)?gesamt):?")


def find_table(cells: Cells, path: Path) -> pd.DataFrame:
    """The data rows under their column names, as text, still indexed by line number."""
    top = _header_position(cells.grid.iloc[:50])
    header = list(cells.grid.iloc[top])
    if all(re.fullmatch(NUMBER, name) for name in header if name):
        raise DataError(f"{path.name} has no header. Put the names of the columns in its first row.")
    body = _without_notes(cells.grid.iloc[top + 1 :], _reach(header), cells, path)
    if body.empty:
        raise DataError(f"{path.name} has a header but no rows.")
    width = int(cells.fields.iloc[top])
    if _has_row_numbers(body, width):
        header, width = ["", *header[:-1]], width + 1
    _check_widths(body, cells.fields.loc[body.index], _reach(header), width, path)
    kept = [place for place, name in enumerate(header) if name or (body[place] != "").any()]
    body = body[kept].set_axis([header[place] or f"Unnamed: {place}" for place in kept], axis=1)
    return _without_total(body, cells, path)


def _reach(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _header_position(top: pd.DataFrame) -> int:
    """The row with the most words, down to the first full row that holds a number."""
    rows = top.to_numpy().tolist()
    usual = max((count, reach) for reach, count in Counter(map(_reach, rows)).items())[1]
    numeric = [sum(re.fullmatch(NUMBER, cell) is not None for cell in row) for row in rows]
    first_data = next((i for i, row in enumerate(rows) if numeric[i] and _reach(row) >= usual), None)

    def merit(i: int) -> tuple[int, int, bool]:
        words = sum(cell.lower() not in MISSING for cell in rows[i]) - numeric[i]
        after_gap = first_data is not None and 0 < i < first_data and top.index[i] > top.index[i - 1] + 1
        return min(words, usual), min(_reach(rows[i]), usual), after_gap

    return max(range(len(rows) if first_data is None else first_data + 1), key=merit)


def _without_notes(body: pd.DataFrame, columns: int, cells: Cells, path: Path) -> pd.DataFrame:
    """Leave out lone texts that a blank line parts from the end of the table, and a closing code fence."""
    end = len(body)
    while (
        end
        and columns > 1
        and _reach(row := list(body.iloc[end - 1])) == 1
        and not re.fullmatch(NUMBER, row[0])
    ):
        end -= 1
        if row[0] == "```":
            return body.iloc[:end]
        if end and body.index[end] > body.index[end - 1] + 1 and _reach(list(body.iloc[end - 1])) > 1:
            _announce(f"the note that starts on {cells.unit} {body.index[end]} of {path.name}")
            return body.iloc[:end]
    return body


def _has_row_numbers(body: pd.DataFrame, width: int) -> bool:
    """R's write.table numbers the rows, and gives those numbers no place in the header."""
    return bool(
        body.shape[1] == width + 1
        and (body[width] != "").all()
        and (body[0] == np.arange(1, len(body) + 1).astype(str)).all()
    )


def _check_widths(body: pd.DataFrame, fields: pd.Series, named: int, width: int, path: Path) -> None:
    """A row with a field too few or too many would put its values under the wrong names."""
    wrong = (fields < named) | (body.iloc[:, width:] != "").any(axis=1)
    if wrong.any():
        line = wrong.idxmax()
        fix = "Quote values that hold the separator" if fields[line] > named else "Complete or remove it"
        raise DataError(
            f"Line {line} of {path.name}, which starts with {body.at[line, 0][:40]!r}, has {fields[line]} "
            f"field{'s' * int(fields[line] != 1)} where the header has {named}. {fix}."
        )


def _without_total(body: pd.DataFrame, cells: Cells, path: Path) -> pd.DataFrame:
    last = list(body.iloc[-1])
    place = next((place for place, cell in enumerate(last) if TOTAL.fullmatch(cell)), None)
    if place is None or len(body) < 3 or (body.iloc[:-1, place] == last[place]).any():
        return body
    row = f"{cells.unit} {body.index[-1]} of {path.name}"
    for _, column in body.items():
        for values in number_readings(column).values():
            if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3):
                _announce(f"the totals on {row}")
                return body.iloc[:-1]
    raise DataError(f"{last[place]!r} on {row} looks like a row of totals. Remove it, or rename the label.")


def _announce(omission: str) -> None:
    warnings.warn(f"Left out {omission}.", GcstanWarning, stacklevel=2)
