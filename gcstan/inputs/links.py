"""Who neighbours whom, checked: what every source of a graph is first turned into."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Floats, Ints
from gcstan.errors import DataError, some
from gcstan.inputs.ids import region_ids

MAX_REGIONS = 1_000_000


class UnequalWeights(DataError):
    """The neighbours of some region do not count alike."""


@dataclass(frozen=True)
class Links:
    """Pairs of positions in ``ids``, in any order and direction.

    ``numbered`` ids only count the regions from 0, where a table may count them from 1. An edge list is not
    ``complete``, since it may omit its islands.
    """

    ids: list[str]
    pairs: Ints
    numbered: bool = False
    complete: bool = True


def check_count(regions: int) -> None:
    if regions > MAX_REGIONS:
        raise DataError(f"The graph has {regions:,} regions; the limit is {MAX_REGIONS:,}.")


def distinct_ids(values: Iterable[object], advice: str = "") -> list[str]:
    given = list(values)
    check_count(len(given))
    ids = region_ids(given)
    if "" in ids or pd.Series(given, dtype=object).isna().any():
        raise DataError("A region of the map has no id.")
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise DataError(f"The map has more than one region with the id {some(repeated)}.{advice}")
    return ids


def from_lists(
    nodes: Sequence[object], neighbours: Sequence[Sequence[object]], weights: Floats | None = None
) -> Links:
    """Each node lists all of its neighbours. ``weights`` follow the lists, end to end."""
    ids = distinct_ids(nodes)
    sources = np.repeat(np.arange(len(ids)), [len(near) for near in neighbours])
    codes, named = pd.factorize(
        pd.Series([x for near in neighbours for x in near], dtype=object), use_na_sentinel=False
    )
    names = region_ids(named)
    targets = pd.Index(ids, dtype=object).get_indexer(names)[codes]
    if (unknown := np.flatnonzero(targets < 0)).size:
        raise DataError(
            f"Region {ids[sources[unknown[0]]]!r} has the neighbour {names[codes[unknown[0]]]!r}, "
            "which has no entry of its own in the graph."
        )
    return mutual(ids, np.column_stack([sources, targets]), weights)


def from_matrix(matrix: Any, names: Iterable[object] | None = None) -> Links:
    """Non-zero entries off the diagonal are neighbours, so a precision matrix serves too."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise DataError(f"An adjacency matrix must be square, and this one has the shape {matrix.shape}.")
    check_count(matrix.shape[0])
    ids = distinct_ids(range(matrix.shape[0]) if names is None else names)
    if len(ids) != matrix.shape[0]:
        raise DataError(f"There are {len(ids)} ids for the {matrix.shape[0]} rows of the adjacency matrix.")
    try:
        entries = sparse.coo_array(matrix.astype(float))
    except (TypeError, ValueError) as error:
        raise DataError(f"An adjacency matrix must hold numbers: {error}.") from None
    if not np.isfinite(entries.data).all():
        raise DataError("The adjacency matrix has missing or infinite entries. Write 0 for 'not neighbours'.")
    links = mutual(ids, np.column_stack(entries.coords), entries.data)
    return Links(ids, links.pairs, numbered=names is None)


def from_edges(ends: pd.DataFrame, weights: Floats | None = None) -> Links:
    """Two columns of ids, each pair in one direction or in both. An id without a partner is an island."""
    codes, named = pd.factorize(ends.astype(object).to_numpy().ravel())
    positions, ids = pd.factorize(pd.Series(region_ids(named), dtype=object).replace("", None))
    check_count(len(ids))
    pairs = np.append(positions, -1)[codes].reshape(-1, 2)
    paired = (pairs >= 0).all(axis=1)
    if len(ids) and not paired.any():
        raise DataError("No row of the edge list has two ids, so it has no neighbours. Is a column empty?")
    pairs = _unweighted(list(ids), pairs[paired], None if weights is None else weights[paired])
    # A list that gives most pairs both ways was meant to give them all.
    if (_one_way(pairs, len(ids)).sum() * 2) < len(pairs):
        pairs = mutual(list(ids), pairs, None).pairs
    return Links(list(ids), pairs, complete=False)


def _unweighted(ids: list[str], pairs: Ints, weights: Floats | None) -> Ints:
    """The pairs of distinct neighbours. Weights may only be equal within rows, as standardised ones are."""
    if weights is None:
        weights = np.ones(len(pairs))
    kept = (pairs[:, 0] != pairs[:, 1]) & (weights != 0)
    pairs, weights = pairs[kept], weights[kept]
    of_row = np.zeros(len(ids))
    of_row[pairs[:, 0]] = weights
    if (unequal := ~np.isclose(weights, of_row[pairs[:, 0]], atol=0)).any():
        raise UnequalWeights(
            f"The neighbours of region {ids[pairs[unequal][0, 0]]!r} have unequal weights, which mrf() "
            "does not use. Give a graph of zeros and ones."
        )
    return pairs


def _one_way(pairs: Ints, size: int) -> Any:
    first, second = pairs.astype(np.int64).T
    return ~pd.Index(second * size + first).isin(first * size + second)


def mutual(ids: list[str], pairs: Ints, weights: Floats | None) -> Links:
    pairs = _unweighted(ids, pairs, weights)
    if len(lone := pairs[_one_way(pairs, len(ids))]):
        first, second = (repr(ids[position]) for position in lone[0])
        more = f" ({len(lone)} such pairs)" if len(lone) > 1 else ""
        raise DataError(
            f"The graph is not symmetric: {first} has the neighbour {second}, but {second} does not have "
            f"{first}{more}. List every pair in both directions."
        )
    return Links(ids, pairs)
