"""The manifest's arrays, end to end in one pool for each number type."""

import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

type Pools = Mapping[str, Any]


class PoolWriter:
    def __init__(self) -> None:
        self._parts: dict[str, list[Any]] = {}
        self._sizes: dict[str, int] = {}
        self._starts: dict[tuple[str, bytes], int] = {}

    def pools(self) -> Pools:
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}

    def add(self, array: Any) -> dict[str, Any]:
        """Keep an array, and return the manifest's reference to it."""
        dtype = array.dtype.name
        # Each pool costs a netCDF variable, and netCDF has no booleans, dates or complex numbers.
        pool = dtype if dtype in ("float64", "int64", "int32") else "uint8"
        flat = np.ascontiguousarray(array, dtype).ravel().view(pool)
        # Equal arrays, such as a graph that several terms hold, are stored once.
        key = (pool, blake2b(flat).digest())
        if key not in self._starts:
            self._starts[key] = self._sizes.get(pool, 0)
            self._sizes[pool] = self._starts[key] + flat.size
            self._parts.setdefault(pool, []).append(flat)
        return {
            "kind": "array",
            "pool": pool,
            "start": self._starts[key],
            "type": dtype,
            "shape": array.shape,
        }


def read_array(node: Mapping[str, Any], pools: Pools) -> Any:
    flat = np.frombuffer(pools[node["pool"]][node["start"] :], node["type"], math.prod(node["shape"]))
    # A copy, because equal arrays share their place and SciPy sorts indices in place.
    return flat.reshape(node["shape"]).copy()
