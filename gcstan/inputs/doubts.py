"""Cells that would change an answer if they were taken as they stand."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gcstan.arrays import Floats, Ints, Mask
from gcstan.errors import DataError
from gcstan.inputs.ids import folded
from gcstan.inputs.origin import holds, origin_of, warn, where
from gcstan.inputs.spelling import TOTAL

# Spreadsheets write their errors in the user's language.
_ERROR = r"#¡?[A-ZÀ-Ý/0]+[!?]|#(?:NV|N/D|N/B|#+)|Err:[0-9]{3}"
_FORMULA = r"=[-+(]*[A-Za-z$'].*|=[0-9.]+[-+*/^].+"
_ALL = rf"(?i:.*\b(?:{TOTAL}|(?-i:[Aa]ll)|both|overall)(?:\W.*)?)"


def _matching(text: pd.Series, pattern: str) -> Mask:
    distinct = text.drop_duplicates()
    return np.asarray(text.isin(distinct[distinct.str.fullmatch(pattern)]))


def mark_formulas(rows: list[list[Any]], workbook: bytes, sheet: int) -> None:
    """Programs that write formulas store no result, or a 0 and a request to calculate on opening."""
    archive, part = zipfile.ZipFile(io.BytesIO(workbook)), f"xl/worksheets/sheet{sheet + 1}.xml"
    if part not in archive.namelist():
        return
    zero = "0?" if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else ""
    cell = rf'<c r="([A-Z]+)(\d+)"(?![^>]*"str")[^>]*><f[^>]*>(?:([^<]*)</f>)?(?:<v ?/>|<v>{zero}</v>)?</c>'
    width = len(rows[0]) if rows else 0
    for letters, row, formula in re.findall(cell, archive.read(part).decode(errors="replace")):
        column = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
        # Such cells may lie beyond all that hold a value.
        rows.extend([""] * width for _ in range(int(row) - len(rows)))
        if column > width:
            rows[:] = [cells + [""] * (column - width) for cells in rows]
            width = column
        rows[int(row) - 1][column - 1] = f"={formula or 'formula'}"


def without_errors(data: pd.DataFrame, column: str, *, response: bool) -> pd.DataFrame:
    """Refuse what a spreadsheet failed to compute. Only a workbook's response can do without it."""
    if data[column].dtype.kind != "O" or not _factorize(data[column])[1].str.match("[=#]|Err:").any():
        return data
    text = data[column].astype("str")
    if (rows := _matching(text, _FORMULA)).any() and "file" in origin_of(data):
        fix = "Open the file in a spreadsheet, and save it again."
        raise DataError(f"{holds(data, text, rows)}, a formula that was never calculated. {fix}")
    if not (rows := _matching(text, _ERROR)).any():
        return data
    if not response or origin_of(data).get("unit") != "row":
        raise DataError(f"{holds(data, text, rows)}, a spreadsheet's error. Mend it, or remove the row.")
    warn(f"{holds(data, text, rows)}, a spreadsheet's error, which was read as missing.")
    data = data.copy(deep=False)
    data[column] = text.mask(rows, "")
    return data


def likeness(label: str) -> str:
    """What a label shares with its slips of case, width, spacing, invisible characters and leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", folded(label))


def check_levels(data: pd.DataFrame, labels: pd.Series, *, declared: bool) -> None:
    """Levels that look alike. They may be meant, as genotypes are, where they were ``declared`` labels."""
    seen: dict[str, str] = {}
    for label in map(str, labels.value_counts().loc[lambda rows: rows > 0].index):
        if (usual := seen.setdefault(likeness(label), label)) != label:
            cells = holds(data, labels.astype("str"), (labels == label).to_numpy())
            slip = "case, spacing, leading zeros, a final point or invisible characters"
            advice = "They are two levels." if declared else f"If they are two, write C({labels.name})."
            message = f"{cells}, which differs from {usual!r} only in {slip}. Spell them alike. {advice}"
            _object(data, message, sure=not declared)
            return


def check_totals(data: pd.DataFrame, name: str, counts: Floats) -> None:
    """Rows whose counts are the sum of the others', under any label and in any place."""
    for rows, sure in _totals(data, np.nan_to_num(counts, posinf=0, neginf=0)):
        message = (
            f"{name!r} in {where(data, rows)} is as much as in all other rows together, so that looks like "
            "a total. Remove it."
        )
        escape = " If it is none, read the file with pandas and pass the DataFrame." * sure
        _object(data, message + escape * ("file" in origin_of(data)), sure=sure)
        return


def _totals(data: pd.DataFrame, counts: Floats) -> Iterator[tuple[Mask, bool]]:
    """Each set of such rows, and whether chance is ruled out: a few small counts add up easily."""
    half, cases = counts.sum() / 2, np.count_nonzero(counts)
    if half < 10 or cases < 3:
        return
    if counts.max() == half:
        yield counts == half, bool(cases > 3 and cases * half >= 200)
    for _, column in data.select_dtypes(["str", "object", "category"]).items():
        codes, levels = _factorize(column)
        sums, sizes = np.bincount(codes, counts), np.bincount(codes)
        # A total's rows are at most a third of all, and hold at least half of the cases.
        if not np.any(3 * half * sizes <= sums * len(codes)):
            continue
        called = np.asarray(levels.str.fullmatch(_ALL))
        # A total may include suppressed counts. With subtotals, each case is in it up to three times.
        if sums[called].sum() >= half and 2 * sizes[called].sum() <= sizes[~called].sum():
            yield called[codes], sums[called].sum() in sums[~called].sum() * np.arange(1, 4)
        if half >= 100 and (whole := (sums == half) & (3 * sizes <= len(codes))).any():
            yield whole[codes], False


def _factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """As text. Only a categorical's levels are spelt out, and not each of its cells."""
    text = column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype("str")
    codes, levels = pd.factorize(text, use_na_sentinel=False)
    return codes, levels.astype("str").fillna("")


def _object(data: pd.DataFrame, message: str, *, sure: bool) -> None:
    """A file's reader is stopped. Whoever built a DataFrame has seen it, and is warned."""
    if sure and "file" in origin_of(data):
        raise DataError(message)
    warn(message)
