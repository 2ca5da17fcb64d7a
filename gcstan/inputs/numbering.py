"""Give ids to the regions of a graph that only numbers them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from gcstan.errors import DataError, some
from gcstan.inputs.files import decode, read_bytes
from gcstan.inputs.links import Links, distinct_ids


def counted(first: int, size: int) -> list[str]:
    return [str(number) for number in range(first, first + size)]


def with_islands(links: Links, ids: list[str]) -> Links:
    """The same pairs among ``ids``, which hold all of the graph's own."""
    return Links(ids, np.asarray(pd.Index(ids, dtype=object).get_indexer(links.ids))[links.pairs])


def read_ids(path: Path, encoding: str | None) -> list[str]:
    """A file with an id on each line."""
    return decode(read_bytes(path), path, encoding).strip().splitlines()


def labelled(links: Links, labels: Iterable[object], first: int | None) -> Links:
    """The region with the k-th number gets the k-th label. A graph that has these ids already keeps them.

    ``first`` is where the numbers start, for an edge list that leaves it open by omitting its islands.
    """
    ids, own = distinct_ids(labels), set(links.ids)
    starts = [start for start in (0, 1) if own <= set(counted(start, len(ids)))]
    if links.complete and len(ids) != len(own):
        raise DataError(f"There are {len(ids)} ids for the {len(own)} regions of the graph.")
    if not starts:
        if not own <= set(ids):
            raise DataError(
                f"id= labels regions that are numbered up to {len(ids)}, but the graph has ids of its own "
                f"that are not among those given: {some(sorted(own - set(ids)))}."
            )
        return with_islands(links, ids)
    if len(own) < len(ids) and own <= set(ids) and first is None:
        if any(ids == counted(start, len(ids)) for start in starts):
            return with_islands(links, ids)
        raise DataError(
            "The graph's numbers may be ids, or places in the list of ids. If they are places, say where "
            "they start with first= (--first); if ids, give each island a row with an empty partner."
        )
    if len(starts) > 1 and first is None:
        raise DataError(
            f"The graph names neither 0 nor {len(ids)}, so it may count its regions from 0 or from 1. "
            "Say which with first= (--first)."
        )
    start = starts[0] if len(starts) == 1 or first is None else first
    return Links(ids, with_islands(links, counted(start, len(ids))).pairs)
