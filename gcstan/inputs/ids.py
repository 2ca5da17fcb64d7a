"""Order region ids, and match a table's ids to a map's."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gcstan.arrays import Ints
from gcstan.errors import DataError, some
from gcstan.inputs.spelling import MISSING, spell_ids

type Labels = Sequence[str] | NDArray[Any]


def region_ids(values: Iterable[object]) -> list[str]:
    return [_plain_spaces(name) for name in spell_ids(values)]


def _plain_spaces(name: str) -> str:
    """Names copied from a web page bring no-break spaces, which nobody can see."""
    return name.replace("\xa0", " ").replace("\u202f", " ")


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sorts 2 before 10, and r2 before r10."""
    parts = re.split(r"([0-9]{1,100})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def match_ids(ids: Sequence[str], labels: Labels, column: str) -> Ints:
    """The position in ``ids`` of each label."""
    codes, distinct = pd.factorize(np.asarray(labels, dtype=object), use_na_sentinel=False)
    known = pd.Index(ids, dtype=object)
    found = known.get_indexer(distinct)
    found[found < 0] = known.get_indexer([_plain_spaces(str(label)) for label in distinct[found < 0]])
    if (found < 0).any():
        used = set(map(str, distinct))
        unknown = [str(label) for label in distinct[found < 0]]
        unused = [name for name in ids if name not in used]
        beside = f" The map's ids without data: {some(unused)}." if unused else ""
        raise DataError(
            f"Column {column!r} has ids that are not on the map: {some(unknown)}.{beside} "
            + _likely_cause(unknown, used, ids)
        )
    return np.asarray(found[codes])


def folded(name: str) -> str:
    """What is left of an id without its case, its invisible characters and a closing full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", name).split())
    return "".join(filter(str.isprintable, plain)).strip().rstrip(".").casefold()


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name)))


_SLIPS: tuple[tuple[Callable[[str], str], str], ...] = (
    (lambda name: name.lstrip("0"), "by leading zeros, which are lost when ids are read or saved as numbers"),
    (str.casefold, "in upper and lower case"),
    (lambda name: _letters(name).casefold(), "in accents, spaces or punctuation"),
    (lambda name: re.sub(r"^\D*0*(?=\d)", "", name), "by a prefix"),
)


def _likely_cause(unknown: list[str], used: set[str], ids: Sequence[str]) -> str:
    for simplify, difference in _SLIPS:
        known = {simplify(name): name for name in ids}
        alike = [label for label in unknown if simplify(label) in known]
        if len(alike) * 2 >= len(unknown):
            return f"They differ {difference}: {alike[0]!r} here, {known[simplify(alike[0])]!r} on the map."
    if all(label.lower() in MISSING for label in unknown):
        return "That may be a missing value; every row needs a region."
    if len(unknown) == 1 and all(re.fullmatch("[0-9]{1,15}", name) for name in (*used, *ids)):
        table, graph = set(map(int, used)), set(map(int, ids))
        for start in (0, 1):
            if (
                min(graph) == start
                and min(table) == 1 - start
                and {n + 2 * start - 1 for n in table} <= graph
            ):
                return (
                    f"The map counts from {start} and the table perhaps from {1 - start}; if so, "
                    f"use gcstan.read_graph(..., first={1 - start}) (--first {1 - start})."
                )
    if len(unknown) * 2 > len(used):
        return (
            "The table and the map seem to use different kinds of id, such as names and codes. "
            "Choose or give the map's with gcstan.read_graph(..., id=) (--id)."
        )
    return "Check their spelling, or add them to the map; a region without neighbours needs an entry too."
