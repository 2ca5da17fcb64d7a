"""The neighbourhood graph of a map, from any of its sources."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.arrays import Ints, Sparse
from gcstan.errors import DataError, some
from gcstan.inputs.graph_files import file_links
from gcstan.inputs.graph_objects import is_neighbour_dict, object_links
from gcstan.inputs.ids import Labels, match_ids, natural_key
from gcstan.inputs.links import Links
from gcstan.inputs.outlines import Outlines
from gcstan.record import Record

__all__ = ["Graph", "GraphFile", "Outlines", "is_neighbour_dict", "match_ids", "read_graph", "read_outlines"]

POLYGON_SUFFIXES = (".geojson", ".json", ".shp", ".gpkg", ".fgb", ".zip")


class Graph(Record):
    """Regions and their neighbours.

    ``ids`` are in natural order and ``edges`` are sorted pairs of positions i < j, so a map gives the same
    graph however its source was arranged. ``numbered`` ids count from 0 until `for_regions` has seen a table.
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
        """The number of each region's connected component."""
        return np.asarray(sparse.csgraph.connected_components(self.adjacency, directed=False)[1])

    def positions(self, labels: Labels, column: str) -> Ints:
        return match_ids(self.ids, labels, column)

    def for_regions(self, labels: Labels, column: str) -> "Graph":
        """A numbered graph, counted as the table counts. R-INLA starts at 1 even if the file starts at 0."""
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
        """One line on the regions, components and islands, and on the regions that no row lies in."""
        ids = np.array(self.ids, dtype=object)
        sizes = np.bincount(self.components)
        parts = [_count(len(ids), "region"), _count(len(self.edges), "edge"), _count(len(sizes), "component")]
        if len(sizes) > 1:
            parts[-1] += f" (sizes {some(sorted(sizes, reverse=True))})"
        if len(islands := ids[sizes[self.components] == 1]):
            parts.append(f"{_count(len(islands), 'island')} ({some(islands)})")
        if observed_positions is not None and len(empty := np.delete(ids, observed_positions)):
            parts.append(f"{_count(len(empty), 'region')} without data ({some(empty)})")
        return ", ".join(parts)

    def _counted_from(self, first: int) -> "Graph":
        counts = [tuple(map(str, range(start, start + len(self.ids)))) for start in (0, 1)]
        if first not in (0, 1) or self.ids not in counts:
            raise DataError(
                "first= is 0 or 1, and applies to a graph whose ids count its regions from 0 or 1."
            )
        outlines = self.outlines
        if outlines is not None:
            renamed = dict(zip(self.ids, counts[first], strict=True))
            outlines = replace(outlines, ids=tuple(renamed[name] for name in outlines.ids))
        return Graph(counts[first], self.edges, outlines)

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
    id: str | Iterable[object] | None = None,
    contiguity: str = "queen",
    first: int | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    hint: str | None = None,
) -> Graph:
    """Read a graph from a file, a dict, an edge list, a matrix, polygons, or a libpysal or networkx object.

    Args:
        id: The polygons' column of ids; or the ids themselves, for polygons or an unlabelled matrix.
        contiguity: Polygons are neighbours if they share a point ("queen") or a border ("rook").
        first: Renumber regions that are counted from 0 or from 1, to start at this number.
        layer: The layer of a file that has several.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        hint: The column to take when ``id`` is not given. Other sources than polygons ignore it.
    """
    if isinstance(source, GraphFile):
        return read_graph(source.path, hint=hint, **source.options)
    if contiguity not in ("queen", "rook"):
        raise DataError(f"contiguity must be 'queen' or 'rook', not {contiguity!r}.")
    source = _located(source)
    if isinstance(source, Graph):
        graph = source
    elif _is_polygons(source):
        from gcstan.inputs.polygons import read_polygons

        polygons = read_polygons(source, id, hint, layer)
        graph = _canonical(polygons.links(contiguity), polygons.outlines())
    else:
        ids = None if isinstance(id, str) else id
        links = file_links(source, ids, encoding) if isinstance(source, Path) else object_links(source, ids)
        graph = _canonical(links, None)
    return graph if first is None else graph._counted_from(first)


def read_outlines(
    source: Any, *, id: str | None = None, layer: str | None = None, hint: str | None = None
) -> Outlines:
    """The shapes of polygons, to draw a fit whose graph came without any. The options are `read_graph`'s."""
    source = _located(source.outlines if isinstance(source, Graph) else source)
    if isinstance(source, Outlines):
        return source
    if not _is_polygons(source):
        raise DataError("A map is drawn from polygons: GeoJSON, a shapefile, a GeoPackage or a GeoDataFrame.")
    from gcstan.inputs.polygons import read_polygons

    return read_polygons(source, id, hint, layer).outlines()


def _located(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _is_polygons(source: Any) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() in POLYGON_SUFFIXES or source.is_dir()
    if isinstance(source, Mapping):
        return source.get("type") == "FeatureCollection"
    return hasattr(type(source), "__geo_interface__")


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
