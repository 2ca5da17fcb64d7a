"""Graphs in the cells of a table file: an edge list or an adjacency matrix."""

import re
from pathlib import Path

import pandas as pd

from gcstan.errors import DataError, some
from gcstan.inputs.graph_objects import frame_links
from gcstan.inputs.ids import folded, region_ids
from gcstan.inputs.links import Links, from_matrix
from gcstan.inputs.origin import warn
from gcstan.inputs.spelling import NUMBER

END_NAME = re.compile(
    r"(?i)(from|to|source|target|origin|destination|focal|neighbou?r|node|region|area|district|county|id)"
    r"[ _.]?(id|from|to|[12abij])?"
)
SHEET_ERROR = r"#(?:N/A|NAME\?|[A-Z/0]+!)"
TOTAL = r"(?i:(grand )?totals?:?)"
NO_REGION = re.compile(rf"{SHEET_ERROR}|[-–—.?]+|{TOTAL}")
NO_NUMBER = re.compile(r"(?i)n/?a|nan|null|none|-?inf|sum|\(.*\)|\[.*\]")
GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'’\s][0-9]{3})+")
ROUNDED = re.compile(r"\d(\.\d+)?E\+[01]\d")


def grid_links(grid: pd.DataFrame, path: Path, *, ids_follow: bool) -> Links:
    """``ids_follow`` if the user lists the regions, so that a stray id will show."""
    grid = grid.loc[:, (grid != "").any()]
    filled = (grid != "").sum(axis=1)
    if filled.max() < 2:
        raise DataError(f"{path.name} is not an INLA graph, a GAL file, an edge list or an adjacency matrix.")
    while filled.iloc[0] == 1 and _is_title(grid):
        grid, filled = grid.iloc[1:], filled.iloc[1:]
    header, body = list(grid.iloc[0]), grid.iloc[1:]
    rows, width = grid.shape
    if width > 2 and rows == width:
        # Without ids, the first row of a symmetric matrix equals its first column too.
        if _has_zero_diagonal(grid) and (len(set(header[1:])) < width - 1 or set(header) == {"0", "1"}):
            return from_matrix(grid.to_numpy())
        # Nor can zeros and ones be so many ids, so a cell on the diagonal is at fault, and is named.
        if width > 3 and set(header[1:]) <= {"0", "1"}:
            return from_matrix(grid.to_numpy())
        labels = sorted(region_ids(body.iloc[:, 0]))
        # R's write.table gives the row names no place in the header.
        if not header[-1] and sorted(region_ids(header[:-1])) == labels:
            header = ["", *header[:-1]]
        same_ids = sorted(region_ids(header[1:])) == labels
        if same_ids or (not re.fullmatch(NUMBER, header[0]) and _has_zero_diagonal(body.iloc[:, 1:])):
            if any(re.fullmatch(TOTAL, label) for label in labels):
                raise DataError(f"The matrix in {path.name} has a row and a column of totals. Remove them.")
            entries = body.iloc[:, 1:].replace("", "0").to_numpy()
            return frame_links(pd.DataFrame(entries, index=list(body.iloc[:, 0]), columns=header[1:]))
        if _has_zero_diagonal(grid):
            return from_matrix(grid.to_numpy())
    if width > 2 and rows == width + 1 and _has_zero_diagonal(body):
        # Without ids, R calls the columns V1, V2, ...
        unnamed = header == [f"V{place}" for place in range(1, width + 1)]
        return from_matrix(body.to_numpy(), None if unnamed else header)
    if not header[0] and width > 2:
        return grid_links(grid.iloc[:, 1:], path, ids_follow=ids_follow)
    if _is_header(header, body, path):
        links = frame_links(body.set_axis(header, axis=1))
    else:
        names = ["from", "to", "weight"][:width] if width < 4 else range(width)
        links = frame_links(grid.set_axis(names, axis=1))
    # In an edge list, any slip of the pen would make a region.
    if not ids_follow and not links.complete:
        _refuse_strays(links.ids, path)
    return links


def _refuse_strays(ids: list[str], path: Path) -> None:
    way_out = "Correct the file or, if it is right, list all regions with id= (--id)."
    words = [name for name in ids if not name.isdecimal()]
    strays = [name for name in words if NO_REGION.fullmatch(name)]
    # Among names, NA may be Namibia.
    if not strays and len(words) < len(ids) and all(map(NO_NUMBER.fullmatch, words)):
        strays = words
    if strays:
        raise DataError(
            f"{path.name} has {some(strays)} among its ids, which looks like a missing value, an error, "
            f"a unit or a total. An island's partner is an empty cell. {way_out}"
        )
    if cut := list(filter(ROUNDED.fullmatch, words)):
        raise DataError(f"{path.name} has {some(cut)}, as a spreadsheet rounds long ids. Save them as text.")
    if words and all(map(GROUPED.fullmatch, words)):
        raise DataError(f"The ids {some(words)} in {path.name} seem to have thousands separators. {way_out}")
    first: dict[str, str] = {}
    for name in ids:
        if (other := first.setdefault(folded(name), name)) != name:
            raise DataError(
                f"{path.name} has both {other!r} and {name!r}, which differ only in case, spaces or the "
                f"form of a character. {way_out}"
            )


def _is_title(grid: pd.DataFrame) -> bool:
    """Whether a lone cell in the first row is a title, by what follows it, or else an island."""
    return (
        grid.shape[1] > 2 or grid.index[1] > grid.index[0] + 1 or all(map(END_NAME.fullmatch, grid.iloc[1]))
    )


def _has_zero_diagonal(square: pd.DataFrame) -> bool:
    return bool((pd.to_numeric(square.to_numpy().diagonal(), errors="coerce") == 0).all())


def _is_header(first: list[str], rest: pd.DataFrame, path: Path) -> bool:
    """Whether an edge list's first row names its columns, or is a pair of neighbours."""
    others = pd.Series(rest.iloc[:, :2].to_numpy().ravel(), dtype="str").drop_duplicates()
    others = others[others != ""]
    if others.empty:
        return all(map(END_NAME.fullmatch, first))
    if others.isin(first[:2]).any() or any(re.fullmatch(NUMBER, cell) for cell in first):
        return False
    if len(first) > 2 or others.str.fullmatch(NUMBER).all():
        return True
    if any(map(END_NAME.fullmatch, first)) and not others.str.match(re.escape(first[0][:-1]) + r"\d").any():
        return True
    warn(
        f"{first[0]!r} and {first[1]!r}, in the first row of {path.name}, were read as a pair of regions. "
        "If they are a header, name the columns 'from' and 'to'."
    )
    return False
