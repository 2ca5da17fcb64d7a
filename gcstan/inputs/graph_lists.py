"""The neighbour lists of other programs: INLA's format, GAL, GWT and GeoBUGS."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan.errors import DataError
from gcstan.inputs.links import Links, UnequalWeights, check_count, from_edges, from_lists, mutual
from gcstan.inputs.numbering import counted, with_islands
from gcstan.inputs.origin import warn

BUGS_VECTOR = r"""(?i)(?<![\w.])["'`]?{}["'`]?\s*(?:=|<-)\s*(?:c\s*\(([^()]*)\)|([0-9:L]+))"""


def listed_links(text: str, path: Path, *, inla: bool) -> Links:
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
        raise DataError(f"{error}{suspect}") from None
    return Links(links.ids, links.pairs, numbered=inla and set(links.ids) == set(counted(0, promised)))


def gwt_links(text: str, path: Path, *, ids_follow: bool) -> Links:
    """The number of regions, then a line for each ordered pair, with a weight. Islands have no line."""
    (_, header), *lines = (
        (n, words) for n, line in enumerate(text.split("\n"), 1) if (words := line.split())
    )
    if len(header) > 1 or not re.fullmatch("[0-9]{1,15}", header[0]):
        raise DataError(f"{path.name} must start with the number of regions, as a GWT file does.")
    check_count(promised := int(header[0]))
    weights = np.array(pd.to_numeric([words[-1] for _, words in lines], errors="coerce"), dtype=float)
    for (number, words), weight in zip(lines, weights, strict=True):
        if len(words) != 3 or not np.isfinite(weight):
            raise DataError(
                f"Line {number} of {path.name} has {' '.join(words)[:60]!r} instead of two ids and a weight."
            )
    ends = pd.DataFrame([words[:2] for _, words in lines], columns=["from", "to"])
    try:
        links = from_edges(ends, weights)
    except UnequalWeights:
        # GeoDa writes distances here, and takes every listed pair as neighbours.
        warn(f"The distances or weights in {path.name} are not used: every pair in it counts alike.")
        links = from_edges(ends)
    links = mutual(links.ids, links.pairs, None)
    if len(links.ids) > promised:
        raise DataError(f"{path.name} announces {promised} regions but names {len(links.ids)}.")
    numbers = counted(0 if "0" in links.ids else 1, promised)
    if set(links.ids) <= set(numbers):
        if not {"0", str(promised)} & set(links.ids):
            warn(
                f"{path.name} names neither 0 nor {promised}, and was taken to count its regions from 1. "
                "If it counts from 0, add the line '0 0 0'."
            )
        return with_islands(links, numbers)
    if len(links.ids) < promised and not ids_follow:
        warn(
            f"{path.name} announces {promised} regions but names {len(links.ids)}. "
            "To keep those without neighbours, list all regions with id= (--id)."
        )
    return replace(links, complete=len(links.ids) == promised)


def is_bugs(text: str) -> bool:
    return any(re.search(BUGS_VECTOR.format(name), text) for name in ("num", "adj"))


def bugs_links(text: str, path: Path) -> Links:
    """``num`` counts the neighbours of regions 1, 2, ..., and ``adj`` lists them end to end."""
    counts, listed, weights, total = (
        _bugs_vector(text, name, path) for name in ("num", "adj", "weights", "sumNumNeigh")
    )
    if counts is None or listed is None:
        raise DataError(f"{path.name} needs both num = c(...) and adj = c(...), as a GeoBUGS list has.")
    if not all(count >= 0 and count.is_integer() for count in counts):
        raise DataError(f"num in {path.name} must hold the numbers of neighbours, which are whole.")
    for size, found in (
        (len(listed), "adj lists"),
        (len(weights or listed), "weights lists"),
        (sum(total or counts), "sumNumNeigh is"),
    ):
        if size != sum(counts):
            raise DataError(f"num in {path.name} adds up to {sum(counts):.0f}, but {found} {size:.0f}.")
    neighbours = [part.tolist() for part in np.split(np.array(listed), np.cumsum(counts, dtype=int))[:-1]]
    return from_lists(counted(1, len(counts)), neighbours, np.array(weights) if weights else None)


def _bugs_vector(text: str, name: str, path: Path) -> list[float] | None:
    found = re.findall(BUGS_VECTOR.format(name), text)
    if len(found) > 1:
        raise DataError(f"{path.name} defines {name} more than once. Keep one map in a file.")
    if not found:
        return None
    values: list[float] = []
    for word in "".join(found[0]).replace(",", " ").split():
        # R writes whole numbers as 7L, and a run of them as 1:7.
        if run := re.fullmatch("([0-9]{1,6})L?:([0-9]{1,6})L?", word):
            start, end = map(int, run.groups())
            values += np.linspace(start, end, abs(end - start) + 1).round().tolist()
        elif re.fullmatch(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?L?", word):
            values.append(float(word.removesuffix("L")))
        else:
            raise DataError(f"{name} in {path.name} has {word[:40]!r} where a number belongs.")
    return values
