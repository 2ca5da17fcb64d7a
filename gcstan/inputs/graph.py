"""The neighbourhood graph of a map, from any of its sources."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Ints, Sparse
from gcstan.errors import DataError, some
from gcstan.inputs.contact import touching_pairs
from gcstan.inputs.graph_files import file_links
from gcstan.inputs.graph_objects import is_neighbour_dict, object_links
from gcstan.inputs.ids import Labels, match_ids, natural_key
from gcstan.inputs.layers import is_polygons
from gcstan.inputs.links import Links
from gcstan.inputs.numbering import counted, labelled, read_ids
from gcstan.inputs.origin import warn
from gcstan.inputs.polygons import Outlines, read_polygons
from gcstan.record import Record

__all__ = ["Graph", "GraphFile", "Outlines", "is_neighbour_dict", "match_ids", "read_graph", "read_outlines"]


class Graph(Record):
    """Regions and their neighbours.

    ``ids`` are in natural order and ``edges`` are sorted pairs of positions i < j, so a map gives the same
    graph however its source was arranged. ``numbered`` ids count from 0 until `for_regions` has seen a table.

    >>> graph = gcstan.read_graph({"a": ["b"], "b": ["a"], "c": []})
    >>> graph.ids, graph.edges.tolist()
    (('a', 'b', 'c'), [[0, 1]])
    """

    ids: tuple[str, ...]
    edges: Ints
    outlines: Outlines | None = None
    numbered: bool = False

    @cached_property
    def adjacency(self) -> Sparse:
        ends = np.concatenate([self.edges, self.edges[:, ::-1]]).T
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self.ids),) * 2)

    @cached_property
    def components(self) -> Ints:
        """The number of each region's connected component.

        >>> gcstan.read_graph({"a": ["b"], "b": ["a"], "c": []}).components.tolist()
        [0, 0, 1]
        """
        return np.asarray(sparse.csgraph.connected_components(self.adjacency, directed=False)[1])

    @cached_property
    def islands(self) -> tuple[str, ...]:
        """The regions without a neighbour.

        >>> gcstan.read_graph({"a": ["b"], "b": ["a"], "c": []}).islands
        ('c',)
        """
        return tuple(np.delete(np.array(self.ids, dtype=object), self.edges.ravel()))

    def positions(self, labels: Labels, column: str) -> Ints:
        return match_ids(self.ids, labels, column)

    def for_regions(self, labels: Labels, column: str) -> "Graph":
        """A numbered graph, counted as the table counts. R-INLA starts at 1 even if the file starts at 0.

        >>> gcstan.read_graph(np.array([[0, 1], [1, 0]])).for_regions(["1", "2"], "region").ids
        ('1', '2')
        """
        if not self.numbered:
            return self
        used, size = set(pd.unique(np.asarray(labels, dtype=object))), len(self.ids)
        if "0" not in used and used <= set(self.ids):
            raise DataError(
                f"Column {column!r} holds neither 0 nor {size}, so it may count the graph's regions from 0 "
                "or from 1. Say which with gcstan.read_graph(..., first=) (--first)."
            )
        return self._counted_from(0 if "0" in used else 1)

    def describe(self, observed_positions: Ints | None = None) -> str:
        """One line on the regions, components and islands, and on the regions that no row lies in.

        >>> gcstan.read_graph("examples/data/districts.graph").describe()
        '100 regions...'
        """
        ids = np.array(self.ids, dtype=object)
        sizes = np.bincount(self.components)
        parts = [_count(len(ids), "region"), _count(len(self.edges), "edge"), _count(len(sizes), "component")]
        if len(sizes) > 1:
            parts[-1] += f" (sizes {some(sorted(sizes, reverse=True))})"
        if islands := self.islands:
            parts.append(f"{_count(len(islands), 'island')} ({some(islands)})")
        if observed_positions is not None and len(empty := np.delete(ids, observed_positions)):
            parts.append(f"{_count(len(empty), 'region')} without data ({some(empty)})")
        return ", ".join(parts)

    def _is_counted(self) -> bool:
        return any(list(self.ids) == counted(start, len(self.ids)) for start in (0, 1))

    def _counted_from(self, first: int) -> "Graph":
        if not self._is_counted():
            raise DataError("first= applies to a graph whose ids count its regions from 0 or 1.")
        ids, outlines = tuple(counted(int(first), len(self.ids))), self.outlines
        if outlines is not None:
            renamed = dict(zip(self.ids, ids, strict=True))
            outlines = replace(outlines, ids=tuple(renamed[name] for name in outlines.ids))
        return Graph(ids, self.edges, outlines)

    def __repr__(self) -> str:
        return f"<Graph: {self.describe()}>"


@dataclass(frozen=True)
class GraphFile:
    """A path with options of `read_graph`, for when the formula has yet to name the region column."""

    path: str
    options: Mapping[str, Any]


def read_graph(
    source: Any,
    *,
    id: str | os.PathLike[str] | Iterable[object] | None = None,
    contiguity: str = "queen",
    snap: float | None = None,
    first: int | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    hint: str | None = None,
) -> Graph:
    """Read a graph from a file, a dict, an edge list, a matrix, polygons, or a libpysal or networkx object.

    Args:
        id: The polygons' column of ids. Or the ids themselves, in the order of the polygons or of the
            source's numbers, as a list or as a file with one on each line.
        contiguity: Polygons are neighbours if they share a point ("queen") or a border ("rook").
        snap: The widest gap between polygons that counts as contact, in the map's units.
            By default, 1/2000 of the median region's width.
        first: Renumber regions that are counted from 0 or from 1, to start at this number.
            If ``id`` labels them, the number that the source starts at.
        layer: The layer of a file that has several.
        encoding: That of a text file or a shapefile, if its ids come out garbled.
        hint: The column to take when ``id`` is not given. Other sources than polygons ignore it.

    >>> graph = gcstan.read_graph("examples/data/districts.geojson", id="region")
    >>> len(graph.ids), graph.islands
    (100, ())
    """
    if isinstance(source, GraphFile):
        return read_graph(source.path, hint=hint, **source.options)
    source = _located(source)
    _check_options(contiguity, snap, first, is_polygons(source))
    if is_polygons(source):
        ids = read_ids(Path(id), encoding) if isinstance(id, os.PathLike) else id
        shapes, outlines = read_polygons(source, ids, hint, layer, encoding)
        graph = _canonical(Links(list(outlines.ids), touching_pairs(shapes, contiguity, snap)), outlines)
    elif (ids := _given_ids(id, encoding)) is None:
        graph = source if isinstance(source, Graph) else _canonical(_links(source, encoding, False), None)
        if isinstance(id, str) and graph.outlines is None and graph._is_counted():
            warn(f"id={id!r} is no file of ids, and only polygons have columns: regions keep their numbers.")
    elif isinstance(source, Graph) and source.outlines is not None:
        raise DataError("A graph made from polygons has its ids. Give id= when reading the polygons.")
    else:
        links = _links(source, encoding, True)
        graph = _canonical(labelled(links, ids, first), None)
        if not links.complete or not graph._is_counted():
            return graph
    return graph if first is None else graph._counted_from(first)


def read_outlines(
    source: Any,
    *,
    id: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    hint: str | None = None,
) -> Outlines:
    """The shapes of polygons, to draw a fit whose graph came without any. The options are `read_graph`'s."""
    source = _located(source.outlines if isinstance(source, Graph) else source)
    if isinstance(source, Outlines):
        return source
    if not is_polygons(source):
        raise DataError("A map is drawn from polygons: GeoJSON, a shapefile, a GeoPackage or a GeoDataFrame.")
    return read_polygons(source, id, hint, layer, encoding)[1]


def _check_options(contiguity: str, snap: object, first: object, polygons: bool) -> None:
    if contiguity not in ("queen", "rook"):
        raise DataError(f"contiguity must be 'queen' or 'rook', not {contiguity!r}.")
    if first not in (None, 0, 1):
        raise DataError(f"first= is 0 or 1, not {first!r}.")
    if snap is None:
        return
    if isinstance(snap, bool) or not isinstance(snap, Real) or not 0 <= float(snap) < np.inf:
        raise DataError(f"snap must be a distance of 0 or more, in the map's units, not {snap!r}.")
    if not polygons:
        raise DataError("snap= applies to polygons, and this graph lists its neighbours already.")


def _located(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _given_ids(id: Any, encoding: str | None) -> Any:
    """The ids that ``id=`` lists, if it does more than name a column."""
    if isinstance(id, str) and not _located(id).is_file():
        return None
    return read_ids(_located(id), encoding) if isinstance(id, str | os.PathLike) else id


def _links(source: Any, encoding: str | None, ids_follow: bool) -> Links:
    if isinstance(source, Graph):
        return Links(list(source.ids), source.edges)
    if isinstance(source, Path):
        try:
            return file_links(source, encoding, ids_follow=ids_follow)
        except DataError as error:
            raise DataError(str(error) if source.name in str(error) else f"{source.name}: {error}") from None
    return object_links(source)


def _canonical(links: Links, outlines: Outlines | None) -> Graph:
    size = len(links.ids)
    if not size:
        raise DataError("The graph has no regions.")
    order = sorted(range(size), key=lambda position: natural_key(links.ids[position]))
    pairs = np.sort(np.argsort(order)[links.pairs], axis=1)
    edges = np.column_stack(np.divmod(np.unique(pairs[:, 0] * size + pairs[:, 1]), size))
    return Graph(tuple(links.ids[position] for position in order), edges, outlines, links.numbered)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
