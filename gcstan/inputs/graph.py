"""The neighbourhood graph of a map."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gcstan.arrays import Floats, Ints, Sparse
from gcstan.errors import DataError, some
from gcstan.record import Record


class Outlines(Record):
    """Polygon rings. Ring r is ``points[starts[r]:starts[r + 1]]`` and belongs to ``ids[regions[r]]``."""

    ids: tuple[str, ...]
    points: Floats
    starts: Ints
    regions: Ints
    geographic: bool


class Graph(Record):
    ids: tuple[str, ...]
    edges: Ints
    outlines: Outlines | None = None

    @cached_property
    def adjacency(self) -> Sparse:
        ends = np.concatenate([self.edges, self.edges[:, ::-1]]).T
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self.ids),) * 2)

    @cached_property
    def components(self) -> Ints:
        return np.asarray(sparse.csgraph.connected_components(self.adjacency, directed=False)[1])

    def positions(self, labels: Sequence[str] | NDArray[Any], column: str) -> Ints:
        found: Ints = pd.Index(self.ids).get_indexer(labels)
        if (found < 0).any():
            raise DataError(
                f"Column {column!r} holds {some(np.asarray(labels)[found < 0])}, not in the graph."
            )
        return found


def read_graph(
    source: Any, *, id: str | None = None, contiguity: str = "queen", hint: str | None = None
) -> Graph:
    if isinstance(source, Graph):
        return source
    if isinstance(source, dict):
        near = {str(node): [str(other) for other in others] for node, others in source.items()}
    else:
        lines = [line.split() for line in Path(source).read_text().splitlines()[1:] if line.strip()]
        near = {line[0]: line[2:] for line in lines}
    place = {node: i for i, node in enumerate(near)}
    edges = sorted((place[a], place[b]) for a in near for b in near[a] if place[a] < place[b])
    return Graph(tuple(near), np.array(edges, dtype=int).reshape(-1, 2))
