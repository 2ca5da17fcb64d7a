"""Messages that name a cell by its line in the file."""

import warnings

import numpy as np
import pandas as pd

from gcstan.arrays import Mask
from gcstan.errors import GcstanWarning, some


def origin_of(data: pd.DataFrame) -> dict[str, str]:
    """``file``, its ``unit`` (line or row), the lines ``skipped``, and options.

    All are text, because pandas copies ``attrs`` at every step and saves them as JSON.
    """
    return dict(data.attrs.get("gcstan", {}))


def as_given(data: pd.DataFrame) -> pd.DataFrame:
    """Mark rows that were made of an option's values, since their numbers would mean nothing to the user."""
    data.attrs = {"gcstan": {"made of": "the values given"}}
    return data


def where(data: pd.DataFrame, rows: Mask) -> str:
    """Name some rows for a message: by their lines in the file, or else by their index."""
    origin, found = origin_of(data), data.index[np.asarray(rows)]
    if "made of" in origin:
        return origin["made of"]
    plural = "s" * (len(found) > 1)
    if "file" not in origin or found.dtype.kind != "i":
        return f"row{plural} {some(found)}"
    skipped = np.array(origin["skipped"].split(), dtype=int)
    lines = found + 1 + np.searchsorted(skipped - np.arange(len(skipped)), found + 1, side="right")
    return f"{origin['unit']}{plural} {some(lines)} of {origin['file']}"


def holds(data: pd.DataFrame, text: pd.Series, rows: Mask) -> str:
    shown = some((value[:40] for value in text[rows].unique()), 3)
    return f"Column {text.name!r} holds {shown} in {where(data, rows)}"


def warn(message: str) -> None:
    warnings.warn(message, GcstanWarning, stacklevel=3)
