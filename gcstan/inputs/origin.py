"""What a table remembers of its file, so that a message can name the line."""

from typing import TypedDict

import numpy as np
import pandas as pd

from gcstan.arrays import Ints, Mask
from gcstan.errors import some

MAX_GAPS = 200


class Origin(TypedDict, total=False):
    """Kept in ``DataFrame.attrs``, hence plain data.

    From row ``starts[k]`` on, a row's line is its index plus ``shifts[k]``. ``decimal`` and ``dates`` settle
    what a column leaves open; a ``decimal`` of "?" says that even 1.234 may be a thousand.
    """

    file: str
    unit: str
    starts: list[int]
    shifts: list[int]
    decimal: str
    dates: str


def origin_of(data: pd.DataFrame) -> Origin:
    origin: Origin = data.attrs.get("gcstan", {})
    return origin


def file_origin(name: str, unit: str, lines: Ints) -> Origin:
    shifts = lines - np.arange(len(lines))
    starts = np.flatnonzero(np.diff(shifts, prepend=-1))
    # pandas copies attrs at every step, so a file full of gaps is reported by data row instead.
    if len(starts) > MAX_GAPS:
        return Origin(file=name, unit="data row", starts=[0], shifts=[1])
    return Origin(file=name, unit=unit, starts=starts.tolist(), shifts=shifts[starts].tolist())


def where(data: pd.DataFrame, rows: Mask) -> str:
    """Name some rows for a message: by their lines in the file, or else by their index."""
    origin = origin_of(data)
    found = data.index[np.asarray(rows)]
    plural = "s" * (len(found) > 1)
    if "file" not in origin or found.dtype.kind != "i":
        return f"row{plural} {some(found)}"
    lines = found + np.array(origin["shifts"])[np.searchsorted(origin["starts"], found, side="right") - 1]
    return f"{origin['unit']}{plural} {some(lines)} of {origin['file']}"
