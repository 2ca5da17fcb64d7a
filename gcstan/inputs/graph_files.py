"""Graphs in files: INLA's format, GAL, and tables that hold an edge list or a matrix."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gcstan.errors import DataError, GcstanWarning
from gcstan.inputs.cells import WORKBOOK_SIGNATURES, read_cells, split_text
from gcstan.inputs.files import decode, read_bytes
from gcstan.inputs.graph_objects import frame_links
from gcstan.inputs.links import Links, check_count, from_lists, from_matrix
from gcstan.inputs.spelling import NUMBER, spell_ids
from gcstan.inputs.table import read_parquet

END_NAME = re.compile(
    r"(?i)(from|to|source|target|origin|destination|focal|neighbou?r|node|region|area|district|county|id)"
    r"[ _.]?(id|from|to|[12abij])?"
)


def file_links(path: Path, ids: Iterable[object] | None, encoding: str | None) -> Links:
    content = read_bytes(path)
    if content.startswith(b"PAR1\x15"):
        return frame_links(read_parquet(content, path), ids)
    if content.startswith(WORKBOOK_SIGNATURES):
        return _grid_links(read_cells(content, path).grid, path, ids)
    text = re.sub(r"(?m)^[ \t]*(#.*|```\w*)$|[ \t]#( .*)?$", "", decode(content, path, encoding))
    first = next((line.split() for line in text.split("\n") if line.strip()), None)
    if first is None:
        raise DataError(f"{path.name} is empty.")
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if (
        first[0] == "0"
        and len(first) > 2
        and first[1].isdecimal()
        and not first[2].replace(".", "").isdecimal()
    ):
        # GeoDa's header: 0, the number of regions, the layer and its key.
        return _listed_links(re.sub(r"0\s+(\d+).*", r"\1", text, count=1), path, inla=False)
    if ".gal" in suffixes:
        return _listed_links(re.sub(r"\A(\s*)0[ \t]+(\d+).*", r"\1\2", text), path, inla=False)
    if first[0].isdecimal() and (len(first) == 1 or ".graph" in suffixes):
        return _listed_links(text, path, inla=True)
    return _grid_links(split_text(text, path).grid, path, ids)


def _listed_links(text: str, path: Path, *, inla: bool) -> Links:
    """The number of regions, then for each its id, its number of neighbours and their ids.

    INLA's format and GAL differ only in where the lines break, and neither gives the breaks a meaning.
    """
    lines = [line.split() for line in text.split("\n")]
    words = [word for line in lines for word in line]
    line_of = [number for number, line in enumerate(lines, 1) for _ in line]

    def count_at(place: int, of: str) -> int:
        if not re.fullmatch(r"[0-9]{1,15}(\.0+)?", words[place]):
            raise DataError(
                f"Line {line_of[place]} of {path.name} has {words[place][:40]!r} "
                f"where the number of {of} belongs."
            )
        return int(float(words[place]))

    promised = count_at(0, "regions")
    check_count(promised)
    nodes, neighbours = [], []
    place, suspect = 1, ""
    while place < len(words):
        end = place + 2 + (count_at(place + 1, "neighbours") if place + 1 < len(words) else 0)
        # An entry that stops in mid-line is where a wrong count shows first.
        if not suspect and (end > len(words) or (end < len(words) and line_of[end] == line_of[end - 1])):
            suspect = f" Check the entry for {words[place]!r} on line {line_of[place]}."
        if end > len(words):
            raise DataError(f"{path.name} ends early, or an entry miscounts its neighbours.{suspect}")
        nodes.append(words[place])
        neighbours.append(words[place + 2 : end])
        place = end
    if len(nodes) != promised:
        raise DataError(f"{path.name} announces {promised} regions but lists {len(nodes)}.{suspect}")
    try:
        links = from_lists(nodes, neighbours)
    except DataError as error:
        raise DataError(f"{path.name}: {error}{suspect}") from None
    return Links(links.ids, links.pairs, numbered=inla and set(links.ids) == set(map(str, range(promised))))


def _grid_links(grid: pd.DataFrame, path: Path, ids: Iterable[object] | None) -> Links:
    grid = grid.loc[:, (grid != "").any()]
    filled = (grid != "").sum(axis=1)
    if filled.max() < 2:
        raise DataError(f"{path.name} is not an INLA graph, a GAL file, an edge list or an adjacency matrix.")
    while filled.iloc[0] == 1 and _is_title(grid):
        grid, filled = grid.iloc[1:], filled.iloc[1:]
    header, body = list(grid.iloc[0]), grid.iloc[1:]
    rows, width = grid.shape
    if width > 2 and rows == width:
        same_ids = sorted(spell_ids(header[1:])) == sorted(spell_ids(body.iloc[:, 0]))
        if same_ids or (not re.fullmatch(NUMBER, header[0]) and _has_zero_diagonal(body.iloc[:, 1:])):
            return frame_links(_labelled(body, header))
        if _has_zero_diagonal(grid):
            return from_matrix(grid.to_numpy(), ids)
    if width > 2 and rows == width + 1 and _has_zero_diagonal(body):
        # Without ids, R calls the columns V1, V2, ...
        unnamed = header == [f"V{place}" for place in range(1, width + 1)]
        return from_matrix(body.to_numpy(), ids if unnamed else header)
    if not header[0] and width > 2:
        return _grid_links(grid.iloc[:, 1:], path, ids)
    if _is_header(header, body, path):
        return frame_links(body.set_axis(header, axis=1))
    return frame_links(grid.set_axis(["from", "to", "weight"][:width] if width < 4 else range(width), axis=1))


def _is_title(grid: pd.DataFrame) -> bool:
    """Whether a lone cell in the first row is a title, by what follows it, or else an island."""
    return (
        grid.shape[1] > 2 or grid.index[1] > grid.index[0] + 1 or all(map(END_NAME.fullmatch, grid.iloc[1]))
    )


def _labelled(body: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    entries = body.iloc[:, 1:].replace("", "0")
    return pd.DataFrame(entries.to_numpy(), index=list(body.iloc[:, 0]), columns=header[1:])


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
    warnings.warn(
        f"{first[0]!r} and {first[1]!r}, in the first row of {path.name}, were read as a pair of regions. "
        "If they are a header, name the columns 'from' and 'to'.",
        GcstanWarning,
        stacklevel=2,
    )
    return False
