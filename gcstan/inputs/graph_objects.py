"""Graphs held in Python objects. libpysal and networkx are recognised by their attributes, not imported."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gcstan.errors import DataError, some
from gcstan.inputs.columns import numbers
from gcstan.inputs.ids import region_ids
from gcstan.inputs.links import Links, distinct_ids, from_edges, from_lists, from_matrix

# Names of the two ends of an edge in networkx, libpysal and spdep.
END_NAMES = (("source", "target"), ("focal", "neighbor"), ("from", "to"))


def is_neighbour_dict(mapping: Mapping[Any, Any]) -> bool:
    """Whether a dict is one graph, rather than a graph for each of several columns."""
    return mapping.get("type") == "FeatureCollection" or all(map(_lists_ids, mapping.values()))


def _lists_ids(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(weight, int | float | np.number) for weight in value.values())
    collections = list | tuple | set | frozenset | range | np.ndarray | pd.Index | pd.Series
    return isinstance(value, collections) and all(map(np.isscalar, value))


def object_links(source: Any) -> Links:
    if sparse.issparse(source):
        return from_matrix(source)
    if isinstance(source, pd.DataFrame):
        return frame_links(source)
    if isinstance(source, Mapping):
        return _dict_links(source)
    if hasattr(source, "adj") and hasattr(source, "nodes"):
        return _dict_links(
            {
                node: {other: edge.get("weight", 1) for other, edge in near.items()}
                for node, near in source.adj.items()
            }
        )
    if hasattr(source, "neighbors") and hasattr(source, "weights"):
        weights = source.weights
        return _dict_links(
            {node: dict(zip(near, weights[node], strict=True)) for node, near in source.neighbors.items()}
        )
    if isinstance(source, np.ndarray | list | tuple | set):
        return _array_links(source)
    raise DataError(
        f"A {type(source).__name__} is not a graph. Give a file, a dict of neighbours, a list of pairs, "
        "a matrix, polygons, or a libpysal or networkx object."
    )


def _dict_links(neighbours: Mapping[Any, Any]) -> Links:
    weights: list[float] = []
    for node, near in neighbours.items():
        if isinstance(near, str) or not isinstance(near, Iterable):
            raise DataError(f"The neighbours of region {node!r} must be a list, not {near!r}.")
        weights += near.values() if isinstance(near, Mapping) else [1] * len(list(near))
    try:
        return from_lists(
            list(neighbours), [list(near) for near in neighbours.values()], np.array(weights, float)
        )
    except TypeError:
        raise DataError("A dict of neighbours must map each id to a list of ids.") from None


def _array_links(source: Any) -> Links:
    array = np.asarray(source if isinstance(source, np.ndarray) else np.array(list(source), dtype=object))
    if array.ndim == 2 and array.shape[1] == 2 and array.tolist() not in ([[0, 1], [1, 0]], [[0, 0], [0, 0]]):
        return from_edges(pd.DataFrame(array))
    if array.ndim != 2:
        raise DataError("A graph given as a list must hold pairs of ids, or the rows of a square matrix.")
    return from_matrix(array)


def frame_links(frame: pd.DataFrame) -> Links:
    """A labelled adjacency matrix, or an edge list."""
    rows, columns = region_ids(frame.index), region_ids(frame.columns)
    counted = isinstance(frame.index, pd.RangeIndex)
    if counted and isinstance(frame.columns, pd.RangeIndex):
        return _array_links(frame.to_numpy())
    if sorted(rows) == sorted(columns):
        return from_matrix(frame.to_numpy()[:, pd.Index(distinct_ids(columns)).get_indexer(rows)], rows)
    if sorted(region_ids(frame.iloc[:, :1].to_numpy().ravel())) == sorted(columns[1:]) and len(rows) > 1:
        return frame_links(frame.set_index(frame.columns[0]))
    if len(rows) == len(columns) > 2 and frame.isin([0, 1, "0", "1"]).all(axis=None):
        if counted:
            return from_matrix(frame.to_numpy(), columns)
        raise DataError(
            "The matrix's rows and columns must have the same ids, but "
            f"{some(sorted(set(rows) - set(columns))) or 'none'} name only rows and "
            f"{some(sorted(set(columns) - set(rows))) or 'none'} only columns."
        )
    return _edge_links(frame.set_axis([name.lower() for name in columns], axis=1))


def _edge_links(frame: pd.DataFrame) -> Links:
    weights = numbers(frame, "weight") if "weight" in frame else None
    ends = next((frame[list(names)] for names in END_NAMES if set(names) <= set(frame)), None)
    if ends is None:
        ends = frame.drop(columns="weight", errors="ignore")
    if ends.shape[1] != 2:
        raise DataError(
            f"A table of {frame.shape[0]} rows and {frame.shape[1]} columns is neither a square matrix with "
            "the same ids on both sides nor an edge list. "
            "An edge list has two columns, or two named 'from' and 'to'."
        )
    return from_edges(ends, weights)
